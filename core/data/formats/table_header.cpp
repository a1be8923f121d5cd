#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <span>

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// Neither a number nor a word if it is missing.
struct Cell {
  std::optional<double> number;
  std::size_t word = 0;  ///< A hash.
  int likeness = 0;      ///< To the name of a label.
};

struct Row {
  std::int64_t line = 0;
  std::vector<Cell> cells;
  std::vector<double> numbers;
  std::int64_t words = 0;
  int likeness = 0;
  TopRow print;

  std::int64_t width() const { return std::ssize(cells); }
  bool is_words() const { return numbers.empty() && 2 * words >= width(); }
  bool could_be_sample() const { return width() > 1 && !is_words(); }
};

struct Top {
  char delimiter = ',';
  std::vector<Row> rows;
  double numbers_in_a_row = 0;
  std::exception_ptr fault;
};

std::string_view start_of(const std::vector<std::string_view>& cells) { return cells[0].substr(0, 32); }

std::size_t hash_of(const std::vector<std::string_view>& cells) {
  std::size_t hash = 0;
  for (const std::string_view cell : cells) hash = 1000003 * hash + std::hash<std::string_view>()(cell);
  return hash;
}

Row look_at(const io::CsvReader& reader, const std::string& label_name) {
  constexpr int likeness_of_the_stated_name = 9;
  Row row{.line = reader.line(), .print = {std::string(start_of(reader.cells())), hash_of(reader.cells())}};
  for (const std::string_view text : reader.cells()) {
    Cell& cell = row.cells.emplace_back(Cell{value_of_cell(text)});
    if (cell.number) row.numbers.push_back(*cell.number);
    if (cell.number || io::means_missing(text)) continue;
    cell.word = std::hash<std::string_view>()(text) | 1U;
    cell.likeness = text == label_name ? likeness_of_the_stated_name : likeness_to_label(text);
    row.likeness = std::max(row.likeness, cell.likeness);
    ++row.words;
  }
  return row;
}

/// Spaces divide a row only if nothing else does.
bool has_other_delimiters(const std::vector<std::string_view>& cells) {
  return std::ranges::any_of(cells, [](std::string_view cell) {
    return cell.find_first_of(",;\t") != std::string_view::npos && !value_of_cell(cell);
  });
}

Top read_top(const io::Extent& file, char delimiter, const std::string& label_name) {
  constexpr std::size_t most_rows = 100;
  constexpr std::int64_t enough_cells = 1 << 16;
  Top top{delimiter};
  std::int64_t cells = 0;
  std::size_t numbers = 0;
  try {
    io::CsvReader reader = read_rows(file, delimiter);
    while (top.rows.size() < most_rows && (cells < enough_cells || top.rows.size() < 4) && reader.next()) {
      const Row& row = top.rows.emplace_back(look_at(reader, label_name));
      cells += row.width();
      if (row.width() > 1 && (delimiter != ' ' || !has_other_delimiters(reader.cells()))) numbers += row.numbers.size();
    }
  } catch (const InputError&) {
    top.fault = std::current_exception();  // With the wrong delimiter, quotes need not pair up.
  }
  top.numbers_in_a_row = static_cast<double>(numbers) / static_cast<double>(std::max<std::size_t>(top.rows.size(), 1));
  return top;
}

/// The delimiter is the one that gives the most numbers: "1,5;2,5" has three cells or two, but one number or two.
Top best_top(const io::Extent& file, const std::string& label_name) {
  char best = ',';
  double most = 0;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    const double numbers = read_top(file, delimiter, label_name).numbers_in_a_row;
    if (numbers < most || numbers == 0 || (numbers == most && delimiter == ' ')) continue;
    best = delimiter;
    most = numbers;
  }
  Top top = read_top(file, best, label_name);
  if (top.fault) std::rethrow_exception(top.fault);
  return top;
}

using Rows = std::vector<const Row*>;

/// Those of the usual width.
Rows whole_rows(const Top& top) {
  std::map<std::int64_t, Rows, std::greater<>> of_width;
  for (const Row& row : top.rows) {
    if (row.could_be_sample()) of_width[row.width()].push_back(&row);
  }
  if (of_width.empty()) return {};
  return std::ranges::max_element(of_width, {}, [](const auto& each) { return each.second.size(); })->second;
}

bool counts_from(std::span<const double> numbers, double first, std::size_t fewest) {
  return numbers.size() >= fewest && std::ranges::all_of(numbers, [&](double number) { return number == first++; });
}

/// pandas numbers the columns that have no name, and a label that is joined to them is column 0 again.
bool numbers_the_columns(const Row& row, const Row& below) {
  const std::span<const double> all = row.numbers;
  if (all.empty()) return false;
  const bool has_index = !row.cells[0].number && row.cells[0].word == 0;
  const bool is_above_fractions = std::ranges::any_of(below.numbers, [](double x) { return x != std::floor(x); });
  return counts_from(all, 0,
                     has_index            ? 1
                     : is_above_fractions ? 3
                                          : 4) ||
         counts_from(all, 1, 8) || (all.front() == 0 && counts_from(all.subspan(1), 0, 4)) ||
         (all.back() == 0 && counts_from(all.first(all.size() - 1), 0, 4));
}

/// Whether the first row is a header although it has numbers, such as years or wavelengths.
bool starts_with_names(const Rows& rows) {
  if (rows.size() < 2) return false;
  const Row& first = *rows[0];
  if (numbers_the_columns(first, *rows[1])) return true;
  const bool rises = std::ranges::adjacent_find(first.numbers, std::greater_equal()) == first.numbers.end();
  std::int64_t odd_words = 0;  // Above numbers, or alone above classes.
  for (std::size_t column = 0; column < first.cells.size(); ++column) {
    const Cell& cell = first.cells[column];
    if (cell.word == 0) continue;
    const auto rows_with = [&](std::size_t word) {
      return std::ranges::count(rows, word, [&](const Row* row) { return row->cells[column].word; });
    };
    const Cell& below = rows[1]->cells[column];
    if (!below.number && (rows_with(cell.word) > 1 || (cell.likeness <= 1 && rows_with(below.word) == 1))) continue;
    if (++odd_words > 1 || (below.number && cell.likeness > 0)) return true;
    if (rises && (cell.likeness > 1 || first.numbers.size() >= 3)) return true;
  }
  return false;
}

/// Of the rows of words above the samples: the one that names a label, since units may follow it; else the last.
const Row* header_of_words(const Top& top, const Row& sample) {
  const Row* header = nullptr;
  for (const Row& row : std::span(top.rows.data(), &sample)) {
    const std::int64_t extra = row.width() - sample.width();
    const bool could_fit = extra == 0 || (extra == -1 && sample.width() > 3) || (extra == 1 && top.delimiter == ' ');
    if (row.is_words() && could_fit && (header == nullptr || row.likeness >= header->likeness)) header = &row;
  }
  return header;
}

/// No two are the same, and none is a fraction.
bool could_name_rows(const Rows& rows) {
  std::set<std::pair<double, std::size_t>> seen;
  return std::ranges::all_of(rows, [&](const Row* row) {
    const double number = row->cells[0].number.value_or(0);
    return number == std::floor(number) && seen.emplace(number, row->cells[0].word).second;
  });
}

std::vector<std::string> names_at(const io::Extent& file, char delimiter, std::int64_t line, const Rows& samples) {
  io::CsvReader reader = read_rows(file, delimiter);
  while (reader.next() && reader.line() < line) continue;
  std::vector<std::string> names(reader.cells().begin(), reader.cells().end());
  if (names[0].starts_with('#')) names[0] = io::trimmed(std::string_view(names[0]).substr(1));  // As NumPy writes it.
  if (std::ssize(names) > samples[0]->width()) names.erase(names.begin());
  if (std::ssize(names) == samples[0]->width()) return names;
  if (!could_name_rows(samples)) return {};
  names.insert(names.begin(), "");  // R gives its row names no column name.
  return names;
}

/// As in a file that pandas has saved without its header. A short one's labels might count up too.
bool first_column_counts(const io::Extent& file, const TableColumns& table) {
  std::int64_t rows = 0;
  double first = 0;
  for (io::CsvReader reader = read_rows(file, table.delimiter); reader.next();) {
    if (reader.line() < table.first_line) continue;
    const double number = io::to_number(reader.cells()[0]).value_or(-1);
    if (rows == 0) first = number == 1 ? 1 : 0;
    if (number != first + static_cast<double>(rows++)) return false;
  }
  return rows > 16;
}

}  // namespace

int likeness_to_label(std::string_view name) {
  const std::string lower = io::lower_case(name.substr(0, 16));
  if (io::is_among(lower, {"label", "labels"})) return 3;
  if (io::is_among(lower, {"class", "target", "category", "class_id", "label_id", "category_id", "digit", "species"}))
    return 2;
  return lower == "y" ? 1 : 0;
}

std::optional<double> value_of_cell(std::string_view cell, bool allows_decimal_comma) {
  if (const std::optional<double> number = io::to_number(cell, allows_decimal_comma)) return number;
  if (io::is_among(cell, {"True", "TRUE", "true"})) return 1;
  if (io::is_among(cell, {"False", "FALSE", "false"})) return 0;
  return std::nullopt;
}

bool repeats_the_top(const TableColumns& table, const std::vector<std::string_view>& cells) {
  return std::ranges::any_of(
      table.top_rows, [&](const TopRow& row) { return row.start == start_of(cells) && row.hash == hash_of(cells); });
}

TableColumns read_table_header(const io::Extent& file, const std::string& label_name) {
  const Top top = best_top(file, label_name);
  Rows samples = whole_rows(top);
  if (samples.empty()) {
    io::refuse(file.name,
               "has no rows of numbers. Give each sample a row with its label and its values, divided by "
               "commas, semicolons or tabs");
  }
  const Row* header = header_of_words(top, *samples[0]);
  if (header == nullptr && starts_with_names(samples)) {
    header = samples[0];
    samples.erase(samples.begin());
  }

  // Below a header, a row of another width is a broken sample. Without one it may be a title, as "Exported, 2024" is.
  const Row* first = header != nullptr ? header + 1 : top.rows.data();
  const auto is_title = [&] { return header == nullptr && first->cells[0].word != 0 && samples[0]->cells[0].number; };
  while (first != samples[0] && (!first->could_be_sample() || is_title())) ++first;

  TableColumns table{top.delimiter, first->line, static_cast<std::int32_t>(samples[0]->width())};
  for (const Row& row : std::span(top.rows.data(), first)) table.top_rows.push_back(row.print);
  if (header != nullptr) table.names = names_at(file, top.delimiter, header->line, samples);
  table.starts_with_index = table.names.empty() && table.width > 2 && first_column_counts(file, table);
  return table;
}

}  // namespace ringfuse::data
