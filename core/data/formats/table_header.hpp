#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/csv.hpp>

namespace ringfuse::data {

using Columns = std::vector<std::int32_t>;

/// How a CSV file is laid out. Columns count from 0.
struct Table {
  char delimiter = ',';
  std::int64_t first_line = 1;  ///< The first sample's line, below any titles and the header.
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
    return std::tie(self.delimiter, self.first_line, self.width, self.names, self.top_rows, self.text_columns,
                    self.label, self.is_label_guessed, self.targets, self.features);
  }
};

/// Fills in all but the columns' roles, from the first rows of a plain or gzipped file. A row that contains
/// `label_name` is a header. Throws InputError.
Table read_table_header(const io::FileRange& file, std::optional<bool> has_header, const std::string& label_name);

/// Like `read_table_header` for a file with one number in each row. Returns nothing for any other.
std::optional<Table> read_single_column(const io::FileRange& file, std::optional<bool> has_header);

/// Calls `visit` on each row that is a sample, until it returns false. Throws InputError.
void for_each_sample(const io::FileRange& file, const Table& table,
                     const std::function<bool(const io::CsvReader&)>& visit);

/// Matches names such as "label", "Class" and "target".
bool is_name_of_label(std::string_view name);

/// Matches blanks, "NA" and the like, and what C's printf makes of NaN.
bool is_missing_target(std::string_view cell);

/// Parses a number, or true and false as 1 and 0. If `decimal_mark` is 0, both a point and a comma are accepted.
std::optional<double> value_of_cell(std::string_view cell, char decimal_mark = 0);

}  // namespace ringfuse::data
