#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include <ringfuse/core/data/formats/table_cells.hpp>

namespace ringfuse::data {

/// One of a table's first rows.
struct TableRow {
  std::int64_t line = 0;
  std::int64_t written_width = 0;  ///< With the empty cells at its end.
  std::vector<std::string> cells;
  bool follows_empty_cells = false;
  std::vector<double> numbers{};

  std::int64_t width() const { return std::ssize(cells); }
  std::string_view cell(std::int64_t column) const { return column < width() ? std::string_view(cells[column]) : ""; }
  bool is_words() const { return numbers.empty() && 2 * std::ranges::count_if(cells, is_word) >= width(); }
  bool could_be_sample() const { return width() > 1 && !is_words(); }

  /// As "3.5," is, whose target or label is blank.
  bool is_number_and_blanks() const { return width() == 1 && written_width > 1 && !numbers.empty(); }
};

using TableRows = std::vector<const TableRow*>;

/// Tells the rows above the first full sample apart: titles, the header, units, and samples that lack their values. A
/// sample that was skipped would shift all later predictions, so `predict` skips only what cannot be one.
class TopRows {
 public:
  /// `samples` are those of `rows` that have the usual width. There is at least one.
  TopRows(const std::vector<TableRow>& rows, const TableRows& samples, bool predicts, const std::string& known_name)
      : rows_(rows), samples_(samples), predicts_(predicts), known_name_(known_name) {}

  const TableRow* find_header() const;

  /// For a row below the header.
  bool holds_units(const TableRow& row) const;

  /// For a row of a file without a header. A title may have numbers, as "Exported, 2024" has.
  bool is_title(const TableRow& row) const;

  /// Whether some sample has just the header's cells, so that longer rows have too many.
  bool fits_a_sample(const TableRow& header) const;

  bool has_known_name(const TableRow& row) const;

 private:
  bool names_label(const TableRow& row) const;
  std::vector<std::string_view> cells_above_numbers(const TableRow& row) const;
  bool lacks_values(const TableRow& row) const;

  /// Whether a sample has one of the row's words in the same column, such as its class.
  bool repeats_a_word(const TableRow& row) const;

  bool could_be_header(const TableRow& row) const;

  /// Of two rows of words, the first may be a title, or the second may be units or a sample.
  bool replaces(const TableRow& row, const TableRow& header) const;

  const std::vector<TableRow>& rows_;
  const TableRows& samples_;
  bool predicts_;
  const std::string& known_name_;
};

}  // namespace ringfuse::data
