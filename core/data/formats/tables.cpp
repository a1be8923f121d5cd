#include <algorithm>
#include <bit>
#include <memory>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/fixed_size_records.hpp>
#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/staging_file.hpp>
#include <ringfuse/core/data/formats/table_columns.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// Maps samples to lines: from `sample` on, a sample's line is its index plus `lines`.
struct LineShift {
  std::int64_t sample = 0;
  std::int64_t lines = 0;

  static auto fields(auto& self) { return std::tie(self.sample, self.lines); }
};

struct Index {
  Labels labels;
  std::vector<LineShift> shifts;

  static auto fields(auto& self) { return std::tie(self.labels, self.shifts); }
};

std::string row_of(const std::string& name, const std::vector<LineShift>& shifts, std::int64_t sample) {
  const auto shift = std::prev(std::ranges::upper_bound(shifts, sample, {}, &LineShift::sample));
  return fmt::format("{}: row {}", name, sample + shift->lines);
}

/// The first number that parses with only one mark decides: in a file with 2.5, the cell 1,037 is not a fraction.
char find_decimal_mark(const io::FileRange& file, const Table& table) {
  char mark = 0;
  std::string doubt;
  std::vector<bool> has_whole_numbers(table.width);
  for_each_sample(file, table, [&](const io::CsvReader& row) {
    for (const std::int32_t column : table.features) {
      const std::string_view cell = column < std::ssize(row.cells()) ? row.cells()[column] : "";
      const std::optional<double> by_point = io::to_number(cell, '.');
      const std::optional<double> by_comma = io::to_number(cell, ',');
      if (by_point.has_value() != by_comma.has_value()) mark = by_point ? '.' : ',';
      if (mark != 0) return false;
      // Files with decimal commas have semicolons between their cells, or tabs. With three decimals throughout, 950
      // would be 950.000.
      if (by_point && by_point == by_comma) has_whole_numbers[column] = true;
      const bool is_usual = table.delimiter == ',' || (table.delimiter != ';' && cell.find(',') == std::string::npos &&
                                                       !has_whole_numbers[column]);
      if (by_point != by_comma && !is_usual && doubt.empty())
        doubt = fmt::format("row {} has {} in {}", row.line(), io::quoted(cell), table.describe(column));
    }
    return true;
  });
  if (mark != 0 || doubt.empty()) return mark != 0 ? mark : '.';
  io::reject(file.name + ":", doubt + ", which could have decimals or thousands. Pass --decimal point or comma");
}

[[noreturn]] void reject_cell(const std::string& location, const Table& table, std::int32_t column,
                              std::string_view cell, char decimal_mark) {
  const std::string found =
      fmt::format("has {} in {}", cell.empty() ? "nothing" : io::quoted(cell), table.describe(column));
  if (value_of_cell(cell)) {
    io::reject(location,
               fmt::format("{}, but the file's other numbers have a {} before their decimals. Write them alike", found,
                           decimal_mark == '.' ? "point" : "comma"));
  }
  const bool has_name = !table.names.empty() && !table.names[column].empty();
  io::reject(location,
             fmt::format("{}, where a number must be. Fill one in, remove the row, or pass --ignore-columns {}", found,
                         has_name ? io::quoted(table.names[column]) : std::to_string(column + 1)));
}

/// Writes the features to the staging file, in fp64.
Index parse(const io::FileRange& file, const Table& table, std::int32_t label, char decimal_mark,
            StagingFile& staging) {
  constexpr std::int64_t max_values = std::int64_t{1} << 31;
  Index index;
  const SampleLocator location = [&](std::int64_t sample) { return row_of(file.name, index.shifts, sample); };
  const std::int32_t needed = std::max(std::ranges::max(table.features), label) + 1;
  TextLabels labels;
  std::vector<double> values(table.features.size());
  std::int64_t sample = 0;
  for_each_sample(file, table, [&](const io::CsvReader& row) {
    if (index.shifts.empty() || index.shifts.back().lines != row.line() - sample)
      index.shifts.push_back({sample, row.line() - sample});
    if (row.width() < needed || std::ssize(row.cells()) > table.width) {
      io::reject(location(sample), fmt::format("has {} value{}, but most rows have {}. Correct it, or leave it out",
                                               row.cells().size(), row.cells().size() == 1 ? "" : "s", table.width));
    }
    const auto cell_in = [&](std::int32_t column) {
      return column < std::ssize(row.cells()) ? row.cells()[column] : "";
    };
    for (std::size_t feature = 0; feature < values.size(); ++feature) {
      const std::string_view cell = cell_in(table.features[feature]);
      if (decimal_mark == 0 && std::ranges::any_of(cell, [](char letter) { return letter == '.' || letter == ','; }))
        decimal_mark = find_decimal_mark(file, table);
      const std::optional<double> value = value_of_cell(cell, decimal_mark);
      if (!value) reject_cell(location(sample), table, table.features[feature], cell, decimal_mark);
      values[feature] = *value;
    }
    if (cell_in(label).empty())
      io::reject(location(sample),
                 fmt::format("has no label in {}. Give it one, or leave the row out", table.describe(label)));
    labels.add(cell_in(label), location);
    staging.append({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)});
    if (++sample * std::ssize(values) > max_values)
      io::reject(file.name, "has more than 2^31 values. Split it into numbered files, or save it as .npy");
    return true;
  });
  if (sample == 0) io::reject(file.name, "has no samples below its header. Add some");
  index.labels = std::move(labels).finish(location);
  return index;
}

Samples open_table(OpenContext& context, const io::FileRange& file, const Table& table, std::int32_t label) {
  const Shape shape{std::ssize(table.features)};
  check_sample_size(shape, file.name);
  StagingFile staging(context.group, file.name);
  const StagingFile::Contents staged = staging.finish(
      staging.is_written_here() ? io::encode(parse(file, table, label, context.options.decimal_mark, staging)) : "");
  auto index = io::decode<Index>(staged.metadata);
  const SampleLocator location = [name = file.name,
                                  shifts = std::make_shared<std::vector<LineShift>>(std::move(index.shifts))](
                                     std::int64_t sample) { return row_of(name, *shifts, sample); };
  const io::ElementType doubles{io::ElementType::Kind::real, sizeof(double), std::endian::native == std::endian::big};
  Samples samples = samples_in({.values = staged.bytes, .type = doubles, .shape = shape}, context, location);
  samples.format = "CSV";
  samples.labels = std::move(index.labels);
  return samples;
}

ColumnSpec spec_of(const Table& table, std::int32_t label) {
  ColumnSpec spec{
      .count = std::ssize(table.features),
      .label_index = std::ranges::count_if(table.features, [&](std::int32_t each) { return each < label; })};
  if (table.names.empty()) return spec;
  spec.label = table.names[label];
  for (const std::int32_t column : table.features) spec.features.push_back(table.names[column]);
  return spec;
}

std::string describe_columns(const Table& table, std::int32_t label) {
  std::vector<bool> is_used(table.width);
  for (const std::int32_t column : table.features) is_used[column] = true;
  std::vector<std::string> left_out;
  for (std::int32_t column = 0; column < table.width; ++column) {
    if (!is_used[column] && column != label) left_out.push_back(table.describe(column));
  }
  const auto shown = std::span(left_out).first(std::min<std::size_t>(left_out.size(), 8));
  return fmt::format("the samples start in row {}; the label is {}{}{}{}", table.first_line, table.describe(label),
                     left_out.empty() ? "" : "; left out: ", fmt::join(shown, ", "),
                     shown.size() < left_out.size() ? fmt::format(" and {} more", left_out.size() - shown.size()) : "");
}

}  // namespace

std::optional<Samples> open_tables(OpenContext& context, const Split& split) {
  std::optional<ColumnSpec>& columns = context.resolved_spec.columns;
  const std::string origin = context.weights_spec.columns ? context.weights_spec.origin : "the first training file";
  std::vector<Samples> pieces;
  for (const Entry& entry : split.files) {
    const io::FileRange file = io::open_file_range(context.path_of(entry));
    const Table table = context.group.from_rank_0([&] {
      return columns ? find_columns_like(file, context.options, *columns, origin) : find_columns(file, context.options);
    });
    if (!table.label && pieces.empty()) return std::nullopt;
    if (!table.label)
      io::reject(file.name, "has no label column, as the files before it have. Add one, or move it away");
    if (!std::exchange(context.has_read_table, true)) {
      context.notes.push_back(describe_columns(table, *table.label));
      const ColumnSpec found = spec_of(table, *table.label);
      if (!columns) columns = found;
      if (!found.label.empty()) columns->label = found.label;
    }
    pieces.push_back(open_table(context, file, table, *table.label));
  }
  Samples samples = concatenate(std::move(pieces));
  samples.are_pixels = are_names_of_pixels(columns.value().features);
  samples.label_name = columns.value().label;
  return samples;
}

}  // namespace ringfuse::data
