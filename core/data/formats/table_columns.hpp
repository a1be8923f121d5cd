#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/csv.hpp>

namespace ringfuse::data {

/// Enough of a row above the samples to know it again.
struct TopRow {
  std::string start;
  std::size_t hash = 0;

  static auto fields(auto& self) { return std::tie(self.start, self.hash); }
};

/// How a CSV file is laid out. Columns count from 0.
struct TableColumns {
  char delimiter = ',';
  std::int64_t first_line = 1;  ///< Of the samples; above it are titles and the header.
  std::int32_t width = 0;
  std::vector<std::string> names;  ///< One for each column, or none.
  std::optional<std::int32_t> label;
  std::vector<std::int32_t> features;
  std::vector<TopRow> top_rows;
  bool starts_with_index = false;  ///< That has no name.

  /// As in "column 1 ('label')".
  std::string describe(std::int32_t column) const;

  static auto fields(auto& self) {
    return std::tie(self.delimiter, self.first_line, self.width, self.names, self.label, self.features, self.top_rows,
                    self.starts_with_index);
  }
};

/// Plain or gzipped.
io::CsvReader read_rows(const io::Extent& file, char delimiter);

/// `label_column` is a name, a number from 1, "first", "last", or empty if the file is to tell. Throws InputError.
TableColumns find_columns(const io::Extent& file, const std::string& label_column);

/// For another file of the same data. The label is unset if it has all other columns of `model`. Throws InputError.
TableColumns find_columns_like(const io::Extent& file, const TableColumns& model);

}  // namespace ringfuse::data
