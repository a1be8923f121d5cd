#include <ringfuse/core/data/formats/table_top_rows.hpp>
#include <ringfuse/core/io/unicode.hpp>

namespace ringfuse::data {

const TableRow* TopRows::find_header() const {
  const TableRow* header = nullptr;
  for (const TableRow* row = rows_.data(); row != samples_[0]; ++row) {
    if (could_be_header(*row) && (header == nullptr || replaces(*row, *header))) header = row;
  }
  return header;
}

bool TopRows::holds_units(const TableRow& row) const {
  if (row.could_be_sample() || row.is_number_and_blanks()) return false;
  if (predicts_) return !row.follows_empty_cells && are_units(cells_above_numbers(row)) && !repeats_a_word(row);
  return row.written_width == 1 || !(lacks_values(row) || repeats_a_word(row));
}

bool TopRows::is_title(const TableRow& row) const {
  const bool has_names = is_word(samples_[0]->cells[0]);
  const bool has_values = row.could_be_sample() || row.is_number_and_blanks();
  if (!could_be_name(row.cells[0])) return !has_values && !predicts_ && row.written_width == 1;
  if (predicts_) return !has_names && row.written_width < samples_[0]->written_width;
  return !has_names || (!has_values && (row.written_width == 1 || !lacks_values(row)));
}

bool TopRows::fits_a_sample(const TableRow& header) const {
  return std::any_of(&header + 1, rows_.data() + rows_.size(), [&](const TableRow& row) {
    return row.could_be_sample() && row.written_width == header.written_width;
  });
}

bool TopRows::has_known_name(const TableRow& row) const {
  return !known_name_.empty() && std::ranges::count(row.cells, io::folded(known_name_), io::folded) > 0;
}

bool TopRows::names_label(const TableRow& row) const {
  return has_known_name(row) || std::ranges::any_of(row.cells, is_name_of_label);
}

std::vector<std::string_view> TopRows::cells_above_numbers(const TableRow& row) const {
  std::vector<std::string_view> cells;
  for (std::int64_t column = 0; column < samples_[0]->width(); ++column) {
    const auto has_number = [&](const TableRow* sample) { return value_of_cell(sample->cells[column]).has_value(); };
    if (std::ranges::any_of(samples_, has_number)) cells.push_back(row.cell(column));
  }
  return cells;
}

bool TopRows::lacks_values(const TableRow& row) const {
  return std::ranges::all_of(cells_above_numbers(row), replaces_number);
}

bool TopRows::repeats_a_word(const TableRow& row) const {
  return std::ranges::any_of(samples_, [&](const TableRow* sample) {
    for (std::int64_t column = 0; column < row.width(); ++column) {
      if (sample->cell(column) == row.cell(column) && is_word(row.cell(column))) return true;
    }
    return false;
  });
}

bool TopRows::could_be_header(const TableRow& row) const {
  if (!row.is_words() || row.width() < 2 || (lacks_values(row) && !names_label(row))) return false;
  const std::int64_t lacking = samples_[0]->width() - row.written_width;
  return lacking <= (samples_[0]->width() > 3 ? 1 : 0) || fits_a_sample(row) || (predicts_ && has_known_name(row));
}

bool TopRows::replaces(const TableRow& row, const TableRow& header) const {
  if (lacks_values(row) && !has_known_name(row)) return false;
  if (!predicts_) return names_label(row) || !names_label(header);
  return has_known_name(row) || (!has_known_name(header) && header.width() < samples_[0]->width() &&
                                 row.width() > header.width() && !header.cells[0].empty());
}

}  // namespace ringfuse::data
