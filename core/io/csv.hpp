#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::io {

/// Reads rows as RFC 4180 has them, with any system's line ends and an optional byte-order mark. Throws InputError.
class CsvReader {
 public:
  static constexpr std::size_t max_row_bytes = 32 << 20;
  static constexpr std::size_t max_cells = (1 << 20) + 16;

  /// With a space as the delimiter, several count as one.
  CsvReader(Source source, std::string name, char delimiter);

  /// Goes to the next row that is not blank, and returns false if there is none.
  bool next();

  /// The row's cells, trimmed, without trailing empty ones. Valid until the next call of `next`.
  const std::vector<std::string_view>& cells() const { return cells_; }

  /// Empty past the last cell.
  std::string_view cell(std::int64_t column) const { return column < std::ssize(cells_) ? cells_[column] : ""; }

  /// The count of cells as they were written, with the empty ones at the end.
  std::int64_t width() const { return std::ssize(cell_ends_); }

  /// The line on which the row starts, from 1.
  std::int64_t line() const { return line_; }

  /// The line of a row of empty cells, such as ",,", that `next` passed over to reach this row; 0 if there was none.
  std::int64_t line_of_empty_cells() const { return line_of_empty_cells_; }

 private:
  static constexpr int end_of_file = -1;

  int peek();
  bool read_row();
  void read_quoted();
  void keep(int letter);
  [[noreturn]] void reject_row(std::string_view problem) const;

  Source source_;
  std::string name_;
  char delimiter_;
  std::string buffer_;
  std::size_t position_ = 0;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 1;
  std::int64_t line_of_empty_cells_ = 0;

  std::string row_;
  std::vector<std::uint32_t> cell_ends_;
  std::vector<std::string_view> cells_;
};

}  // namespace ringfuse::io
