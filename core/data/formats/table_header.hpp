#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/data/formats/table_cells.hpp>
#include <ringfuse/core/data/options.hpp>
#include <ringfuse/core/io/csv.hpp>

namespace ringfuse::data {

using Columns = std::vector<std::int32_t>;

/// How a CSV file is laid out. Columns count from 0.
struct Table {
  char delimiter = ',';
  std::int64_t first_line = 1;  ///< The first sample's line, below any titles and the header.
  std::int64_t units_line = 0;  ///< A line between the header and the samples, if there is one.
  std::int32_t width = 0;
  std::vector<std::string> names;     ///< One for each column, or none.
  std::vector<std::string> top_rows;  ///< The titles and the header, which concatenated files repeat.
  Columns text_columns;               ///< Columns with few numbers in the first rows.

  std::optional<std::int32_t> label;
  bool is_label_guessed = false;  ///< Neither a flag nor a name gave it.
  Columns targets;                ///< A table has these or a label.
  Columns features;

  /// As in "column 1 ('label')".
  std::string describe(std::int32_t column) const;

  static auto fields(auto& self) {
    return std::tie(self.delimiter, self.first_line, self.units_line, self.width, self.names, self.top_rows,
                    self.text_columns, self.label, self.is_label_guessed, self.targets, self.features);
  }
};

/// The rows among the samples that are passed over.
struct SkippedRows {
  std::int64_t repeated = 0;             ///< Copies of the titles and the header.
  std::int64_t line_of_empty_cells = 0;  ///< The first row such as ",,", or 0.

  static auto fields(auto& self) { return std::tie(self.repeated, self.line_of_empty_cells); }
};

/// Fills in all but the columns' roles, from the first rows of a plain or gzipped file. A row that contains
/// `known_name` is a header. Throws InputError.
Table read_table_header(const io::FileRange& file, const DataOptions& options, const std::string& known_name);

/// Like `read_table_header` for a file with one number in each row. Returns nothing for any other.
std::optional<Table> read_single_column(const io::FileRange& file, const DataOptions& options);

/// Calls `visit` on each row that is a sample, until it returns false, and keeps `skipped` up to date. Throws
/// InputError.
void for_each_sample(const io::FileRange& file, const Table& table,
                     const std::function<bool(const io::CsvReader&)>& visit, SkippedRows* skipped = nullptr);

}  // namespace ringfuse::data
