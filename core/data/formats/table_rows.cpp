#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/fixed_size_records.hpp>
#include <ringfuse/core/data/formats/staging_file.hpp>
#include <ringfuse/core/data/formats/table_rows.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

std::string row_of(const std::string& name, std::int64_t line) { return fmt::format("{}: row {}", name, line); }

/// Finds a sample's line by reading the file again. Only errors need it, so no index is kept.
SampleLocator locate_rows(const std::string& path, const Table& table) {
  const auto rows = std::make_shared<const Table>(
      Table{.delimiter = table.delimiter, .first_line = table.first_line, .top_rows = table.top_rows});
  return [path, rows](std::int64_t sample) {
    std::int64_t line = 0;
    for_each_sample(io::open_file_range(path), *rows, [&](const io::CsvReader& row) {
      line = row.line();
      return sample-- > 0;
    });
    return row_of(path, line);
  };
}

/// The first number that parses with only one mark decides: in a file with 2.5, the cell 1,037 is not a fraction.
char find_decimal_mark(const io::FileRange& file, const Table& table, const Columns& columns) {
  char mark = 0;
  std::string doubt;
  std::vector<bool> has_whole_numbers(table.width);
  for_each_sample(file, table, [&](const io::CsvReader& row) {
    for (const std::int32_t column : columns) {
      const std::string_view cell = row.cell(column);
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

/// Turns a row into numbers: its features, and then its targets.
class RowParser {
 public:
  RowParser(const io::FileRange& file, const Table& table, const OpenContext& context)
      : file_(file),
        table_(table),
        context_(context),
        decimal_mark_(context.options.decimal_mark),
        columns_(table.features) {
    columns_.insert(columns_.end(), table.targets.begin(), table.targets.end());
    needed_width_ = std::max(std::ranges::max(columns_), table.label.value_or(0)) + 1;
    values_.resize(columns_.size());
  }

  std::span<const double> parse(const io::CsvReader& row) {
    if (std::ssize(row.cells()) > table_.width && !table_.names.empty()) {
      reject(row, fmt::format("has {} values, but the header has {}. Correct it, or put quotes around a cell that "
                              "contains the delimiter",
                              row.cells().size(), table_.width));
    }
    if (row.width() < needed_width_ || std::ssize(row.cells()) > table_.width) {
      reject(row, fmt::format("has {} value{}, but most rows have {}. Correct it, or leave it out", row.cells().size(),
                              row.cells().size() == 1 ? "" : "s", table_.width));
    }
    for (std::size_t each = 0; each < values_.size(); ++each) {
      const std::string_view cell = row.cell(columns_[each]);
      if (decimal_mark_ == 0 && std::ranges::any_of(cell, [](char letter) { return letter == '.' || letter == ','; }))
        decimal_mark_ = find_decimal_mark(file_, table_, columns_);
      const std::optional<double> value = value_of_cell(cell, decimal_mark_);
      const bool is_target = each >= table_.features.size();
      if (!value && !(is_target && is_missing_target(cell))) reject_cell(row, columns_[each], is_target);
      values_[each] = value.value_or(NAN);
    }
    if (table_.label && row.cell(*table_.label).empty())
      reject(row, fmt::format("has no label in {}. Give it one, or leave the row out", table_.describe(*table_.label)));
    return values_;
  }

 private:
  [[noreturn]] void reject(const io::CsvReader& row, std::string_view problem) const {
    io::reject(row_of(file_.name, row.line()), problem);
  }

  [[noreturn]] void reject_cell(const io::CsvReader& row, std::int32_t column, bool is_target) const {
    const std::string_view cell = row.cell(column);
    const std::string found =
        fmt::format("has {} in {}", cell.empty() ? "nothing" : io::quoted(cell), table_.describe(column));
    if (value_of_cell(cell)) {
      reject(row, fmt::format("{}, but the file's other numbers have a {} before their decimals. Write them alike",
                              found, decimal_mark_ == '.' ? "point" : "comma"));
    }
    if (is_target)
      reject(row, found + ", where a finite number must be. Correct it, or leave it blank if it is missing");
    const bool holds_words = !replaces_number(cell) && std::ranges::binary_search(table_.text_columns, column) &&
                             !context_.weights_spec.size;
    reject(row, fmt::format("{}, where a number must be. {}, or {}", found,
                            holds_words ? "Encode the column as numbers" : "Fill one in, remove the row",
                            how_to_leave_out(column)));
  }

  std::string how_to_leave_out(std::int32_t column) const {
    if (!context_.options.is_for_training || context_.weights_spec.size) return "train a new model without that column";
    if (!context_.options.input_columns.empty()) return "take the column out of --inputs";
    const std::string name = table_.names.empty() ? "" : table_.names[column];
    const bool is_usable =
        !name.empty() && name.find(',') == std::string::npos && std::ranges::count(table_.names, name) == 1;
    return "pass --ignore-columns " + (is_usable ? io::quoted(name) : std::to_string(column + 1));
  }

  const io::FileRange& file_;
  const Table& table_;
  const OpenContext& context_;
  char decimal_mark_;
  Columns columns_;
  std::int32_t needed_width_ = 0;
  std::vector<double> values_;
};

struct StagedRows {
  Labels labels;  ///< Empty if the rows have none.
  SkippedRows skipped;

  static auto fields(auto& self) { return std::tie(self.labels, self.skipped); }
};

/// Writes the rows to the staging file, in fp64.
StagedRows stage_rows(const io::FileRange& file, const Table& table, const OpenContext& context, StagingFile& staging) {
  constexpr std::int64_t max_values = std::int64_t{1} << 31;
  const SampleLocator location = locate_rows(file.name, table);
  RowParser parser(file, table, context);
  SkippedRows skipped;
  TextLabels labels;
  std::int64_t samples = 0;
  const auto stage = [&](const io::CsvReader& row) {
    if (context.options.is_for_prediction && skipped.line_of_empty_cells > 0)
      reject_empty_cells(file.name, table, skipped.line_of_empty_cells);
    const std::span<const double> values = parser.parse(row);
    if (table.label) labels.add(row.cell(*table.label), location);
    staging.append({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
    if (++samples * std::ssize(values) > max_values)
      io::reject(file.name, "has more than 2^31 values. Split it into numbered files, or save it as .npy");
    return true;
  };
  for_each_sample(file, table, stage, &skipped);
  if (samples == 0) io::reject(file.name, "has no samples below its header. Add some, or leave the file out");
  if (samples > max_samples) io::reject(file.name, "has more than 2^30 samples. Use fewer");
  return {table.label ? std::move(labels).finish(location) : Labels(), skipped};
}

}  // namespace

void reject_empty_cells(const std::string& file, const Table& table, std::int64_t line) {
  io::reject(row_of(file, line),
             fmt::format("has nothing in {}, where a number must be. Fill one in, or remove the row",
                         table.describe(table.features[0])));
}

Samples read_table(OpenContext& context, const io::FileRange& file, const Table& table, SkippedRows& skipped) {
  const Shape shape{std::ssize(table.features)};
  check_sample_size(shape, file.name);
  StagingFile staging(context.group, file.name);
  const StagingFile::Contents staged =
      staging.finish(staging.is_written_here() ? io::encode(stage_rows(file, table, context, staging)) : "");

  const io::ElementType doubles{io::ElementType::Kind::real, sizeof(double), std::endian::native == std::endian::big};
  const std::int64_t feature_bytes = shape[0] * doubles.bytes;
  const std::int64_t target_bytes = std::ssize(table.targets) * doubles.bytes;
  Samples samples = samples_in({.values = staged.bytes, .type = doubles, .shape = shape, .gap = target_bytes}, context,
                               locate_rows(file.name, table));
  samples.format = "CSV";
  auto rows = io::decode<StagedRows>(staged.metadata);
  samples.labels = std::move(rows.labels);
  skipped = rows.skipped;
  if (!table.label) samples.unlabelled_count = staged.bytes.size / (feature_bytes + target_bytes);
  if (table.targets.empty()) return samples;
  samples.target_count = std::ssize(table.targets);
  samples.read_targets = read_targets_from({staged.bytes.slice(feature_bytes, staged.bytes.size - feature_bytes),
                                            doubles, feature_bytes + target_bytes, samples.target_count},
                                           samples.label_location);
  return samples;
}

}  // namespace ringfuse::data
