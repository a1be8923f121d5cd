#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/column_order.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// The numbers in each column of a table's first rows.
using ColumnValues = std::vector<std::vector<double>>;

/// As --inputs takes them.
std::string numbers_for_flag(const Columns& columns) {
  constexpr std::size_t max_shown = 32;
  Columns shown(columns.begin(), columns.begin() + static_cast<std::ptrdiff_t>(std::min(columns.size(), max_shown)));
  for (std::int32_t& column : shown) ++column;
  return fmt::format("{}{}", fmt::join(shown, ","), shown.size() < columns.size() ? ",..." : "");
}

Columns columns_from(std::int32_t first, std::size_t count) {
  Columns columns(count);
  std::iota(columns.begin(), columns.end(), first);
  return columns;
}

ColumnValues read_first_values(const io::FileRange& file, const Table& table, char decimal_mark) {
  ColumnValues values(table.width);
  std::int64_t rows_left = std::clamp((1 << 20) / table.width, 4, 1000);
  for_each_sample(file, table, [&](const io::CsvReader& row) {
    for (std::int32_t column = 0; column < table.width; ++column) {
      // "1.999" may be either, which is decided later.
      const std::optional<double> value = value_of_cell(row.cell(column), decimal_mark);
      const std::optional<double> other = decimal_mark == 0 ? value_of_cell(row.cell(column), ',') : value;
      if (value) values[column].push_back(*value);
      if (other && other != value) values[column].push_back(*other);
    }
    return --rows_left > 0;
  });
  return values;
}

/// The first input for which all values in `columns` are far from training's, if the weights have its statistics.
std::optional<std::size_t> find_far_input(const InputSpec& weights, const ColumnValues& values,
                                          const Columns& columns) {
  if (!weights.normalization || weights.normalization->mean.size() != columns.size() ||
      weights.values != DataOptions::Values::plain)
    return std::nullopt;
  const auto& [means, deviations] = *weights.normalization;
  std::optional<std::size_t> found;
  double reach = 0;
  for (std::size_t input = 0; input < columns.size(); ++input) {
    const double mean = means[input];
    const std::vector<double>& column = values[columns[input]];
    // A few rows may all be rare ones.
    const double limit = (column.size() < 4 ? 20 : 10) * deviations[input];
    if (!found && !column.empty() && std::ranges::all_of(column, [&](double x) { return std::abs(x - mean) > limit; }))
      found = input;
    reach = std::max(reach, std::abs(mean) + limit);
  }
  // A --mean and --std that did not fit the training data say nothing about this.
  return weights.largest <= reach ? found : std::nullopt;
}

bool counts_up(const std::vector<double>& values) {
  const auto skips = [](double value, double next) { return next != value + 1 || value != std::floor(value); };
  return values.size() >= 3 && std::ranges::adjacent_find(values, skips) == values.end();
}

/// For a model with one input, "420,5" is a number, or an input and a target.
void require_stated_comma(const OpenContext& context, const io::FileRange& file, const Table& table) {
  if (context.options.decimal_mark != 0 || table.delimiter != ',' || table.width != 2 || table.features.size() != 1)
    return;
  DataOptions with_commas = context.options;
  with_commas.decimal_mark = ',';
  if (!read_single_column(file, with_commas)) return;
  io::reject(file.name,
             "has one comma in each row, which could be a decimal mark or divide two columns. Pass --decimal comma for "
             "one column, or --decimal point for two");
}

}  // namespace

void require_one_order(const std::string& file, const ColumnSpec& trained, const std::string& origin) {
  if (std::ranges::is_sorted(trained.feature_places)) return;
  Columns sorted = trained.feature_places;
  std::ranges::sort(sorted);
  Columns in_table;
  for (const std::int32_t place : trained.feature_places)
    in_table.push_back(static_cast<std::int32_t>(std::ranges::lower_bound(sorted, place) - sorted.begin()));
  io::reject(file,
             fmt::format("has no names to match, and {} reads its inputs in another order than its table had them. "
                         "Pass --inputs {} if the columns are in that table's order, or --inputs {} if they are in "
                         "the model's",
                         origin, numbers_for_flag(in_table), numbers_for_flag(columns_from(0, sorted.size()))));
}

bool order_array_columns(const OpenContext& context, Samples& samples) {
  const std::optional<ColumnSpec>& trained = context.weights_spec.columns;
  if (!trained || !samples.are_features) return false;
  const std::vector<std::string>& stated = context.options.input_columns;
  const std::int64_t width = samples.shape[2];
  if (stated.empty() || std::ranges::is_permutation(stated, trained->features)) {
    if (width == trained->count) require_one_order(context.options.path, *trained, context.weights_spec.origin);
    return !stated.empty();
  }
  Columns columns;
  for (const std::string& each : stated) {
    const double number = io::to_number(each).value_or(0);
    if (number < 1 || number > static_cast<double>(width) || number != std::floor(number) ||
        std::ssize(stated) != trained->count) {
      io::reject(context.options.path,
                 fmt::format(
                     "is an array, so --inputs takes a number from 1 to {} for each of the {} inputs of {}. Correct it",
                     width, trained->count, context.weights_spec.origin));
    }
    columns.push_back(static_cast<std::int32_t>(number) - 1);
  }
  const std::size_t bytes = samples.storage == Samples::Storage::doubles ? sizeof(double) : 1;
  samples.shape[2] = trained->count;
  samples.read = [read = std::move(samples.read), columns, bytes](std::int64_t sample, Buffer& scratch) {
    const std::span<const std::uint8_t> stored = read(sample, scratch);
    const Buffer row(stored.begin(), stored.end());
    scratch.resize(columns.size() * bytes);
    for (std::size_t each = 0; each < columns.size(); ++each)
      std::memcpy(&scratch[each * bytes], &row[columns[each] * bytes], bytes);
    return std::span<const std::uint8_t>(scratch);
  };
  return true;
}

bool is_read_by_position(const OpenContext& context, const Table& table) {
  const InputSpec& weights = context.weights_spec;
  if (weights.source != InputSpec::Source::current || weights.is_resumed || weights.size != image::Size{1, 1})
    return false;
  const std::vector<std::string> none;
  const std::vector<std::string>& names = weights.columns ? weights.columns->features : none;
  return (names.empty() || table.names.empty()) &&
         std::ranges::is_permutation(context.options.input_columns.empty() ? names : context.options.input_columns,
                                     names);
}

void require_plausible_positions(const OpenContext& context, const io::FileRange& file, const Table& table) {
  const DataOptions& options = context.options;
  const InputSpec& weights = context.weights_spec;
  if (options.is_for_training || table.width == 1) return;
  const bool may_have_ids =
      options.is_for_prediction && table.names.empty() && table.width > std::ssize(table.features);
  if (may_have_ids) require_stated_comma(context, file, table);
  if (options.values == DataOptions::Values::plain) return;
  const ColumnValues values = read_first_values(file, table, options.decimal_mark);
  const std::string remedy = fmt::format(
      "{}ive the inputs in the model's order with --inputs, or pass --values plain if they are the columns {}",
      may_have_ids ? "Leave an id out with --ignore-columns 1, g" : "G", numbers_for_flag(table.features));
  if (const std::optional<std::size_t> input = find_far_input(weights, values, table.features)) {
    const std::int32_t column = table.features[*input];
    const auto [least, most] = std::ranges::minmax(values[column]);
    const bool has_name = weights.columns && !weights.columns->features.empty();
    io::reject(
        file.name,
        fmt::format("is read by position, but {} has values from {:g} to {:g}, where the input {} of {} had a mean "
                    "of {:.3g} and a standard deviation of {:.3g}. {}",
                    table.describe(column), least, most,
                    has_name ? io::quoted(weights.columns->features[*input]) : std::to_string(*input + 1),
                    weights.origin, weights.normalization.value().mean[*input],
                    weights.normalization.value().deviation[*input], remedy));
  }
  if (may_have_ids && std::ranges::count(table.features, 0) > 0 && counts_up(values[0]) &&
      !find_far_input(weights, values, columns_from(1, table.features.size())))
    io::reject(file.name, "is read by position, but column 1 counts up, so it could be an id or an input. " + remedy);
}

}  // namespace ringfuse::data
