#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

bool is_word(std::string_view cell) { return !value_of_cell(cell) && !io::means_missing(cell); }

struct Row {
  std::int64_t line = 0;
  std::int64_t written_width = 0;  ///< With the empty cells at its end.
  std::vector<std::string> cells;
  std::vector<double> numbers{};

  std::int64_t width() const { return std::ssize(cells); }
  bool is_words() const { return numbers.empty() && 2 * std::ranges::count_if(cells, is_word) >= width(); }
  bool could_be_sample() const { return width() > 1 && !is_words(); }

  /// As "3.5," is, whose target or label is blank.
  bool is_number_and_blanks() const { return width() == 1 && written_width > 1 && !numbers.empty(); }
};

using Rows = std::vector<const Row*>;

io::CsvReader read_rows(const io::FileRange& file, char delimiter) {
  return {io::decompressed(file.source(), file.name), file.name, delimiter};
}

void read_top(const io::FileRange& file, char delimiter, std::vector<Row>& rows) {
  constexpr std::size_t max_rows = 100;
  constexpr std::int64_t enough_cells = 1 << 16;
  io::CsvReader reader = read_rows(file, delimiter);
  for (std::int64_t cells = 0; rows.size() < max_rows && (cells < enough_cells || rows.size() < 4) && reader.next();) {
    Row& row = rows.emplace_back(Row{reader.line(), reader.width(), {reader.cells().begin(), reader.cells().end()}});
    for (const std::string& cell : row.cells) {
      if (const std::optional<double> number = value_of_cell(cell)) row.numbers.push_back(*number);
    }
    cells += row.width();
  }
}

/// Picks the delimiter that gives the most numbers: "1,5;2,5" has one with commas, and two with semicolons. A space
/// counts only if nothing else divides the row.
char find_delimiter(const io::FileRange& file) {
  const auto has_another = [](const std::string& cell) {
    return cell.find_first_of(",;\t") != std::string::npos && !value_of_cell(cell);
  };
  char best = ',';
  double most = 0;
  for (const char delimiter : {' ', ',', ';', '\t', '|'}) {
    std::vector<Row> rows;
    try {
      read_top(file, delimiter, rows);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): with the wrong one, quotes need not pair up.
    }
    double numbers = 0;
    for (const Row& row : rows) {
      if ((row.width() > 1 || row.is_number_and_blanks()) &&
          (delimiter != ' ' || std::ranges::none_of(row.cells, has_another)))
        numbers += static_cast<double>(row.numbers.size()) / static_cast<double>(rows.size());
    }
    if (numbers > 0 && numbers >= most) std::tie(best, most) = std::pair(delimiter, numbers);
  }
  return best;
}

Rows rows_of_usual_width(const std::vector<Row>& rows) {
  std::map<std::int64_t, Rows, std::greater<>> of_width;
  for (const Row& row : rows) {
    if (row.could_be_sample()) of_width[row.width()].push_back(&row);
  }
  if (of_width.empty()) {
    for (const Row& row : rows) {
      if (row.is_number_and_blanks()) of_width[1].push_back(&row);
    }
  }
  if (of_width.empty()) return {};
  return std::ranges::max_element(of_width, {}, [](const auto& each) { return each.second.size(); })->second;
}

/// Whether a row is column numbers. pandas numbers unnamed columns, and a label that is joined to them is column 0
/// again.
bool counts_columns(std::span<const double> numbers) {
  const auto counts_from = [](std::span<const double> some, double first) {
    return some.size() >= 3 && std::ranges::all_of(some, [&](double number) { return number == first++; });
  };
  return counts_from(numbers, 0) || (numbers.size() >= 8 && counts_from(numbers, 1)) ||
         (numbers.size() > 4 && ((numbers.front() == 0 && counts_from(numbers.subspan(1), 0)) ||
                                 (numbers.back() == 0 && counts_from(numbers.first(numbers.size() - 1), 0))));
}

/// Whether the first row is a header although it has numbers, such as years or wavelengths.
bool starts_with_names(const io::FileRange& file, const Rows& rows, const auto& names_label) {
  if (rows.size() < 2) return false;
  const Row& first = *rows[0];
  const Row& below = *rows[1];
  std::int64_t above_numbers = 0;
  std::int64_t above_classes = 0;
  for (std::size_t column = 0; column < first.cells.size(); ++column) {
    const auto recurs = [&](const Row& row) {
      return std::ranges::count(rows, row.cells[column], [&](const Row* each) { return each->cells[column]; }) > 1;
    };
    if (!is_word(first.cells[column]) || recurs(first)) continue;
    if (names_label(first.cells[column])) return true;
    if (value_of_cell(below.cells[column])) {
      ++above_numbers;
    } else if (is_word(below.cells[column]) && recurs(below)) {
      ++above_classes;
    }
  }
  const bool rises = first.numbers.size() >= 3 &&
                     std::ranges::adjacent_find(first.numbers, std::greater_equal()) == first.numbers.end();
  if (above_numbers + above_classes > 1 || (above_numbers > 0 && rises)) return true;
  const bool counts = counts_columns(first.numbers);
  if (!counts && !(above_classes > 0 && rises)) return false;
  const auto has_fractions = [](const Row& row) {
    return std::ranges::any_of(row.numbers, [](double x) { return x != std::floor(x); });
  };
  if (first.numbers.size() >= 8 || first.cells[0].empty() || (has_fractions(below) && !has_fractions(first)))
    return true;
  io::reject(file.name, fmt::format("starts with {}, which could be a header or a sample. Pass --header yes or no",
                                    io::quoted(fmt::format("{}", fmt::join(first.cells, ",")))));
}

std::vector<std::string> names_in(const Row& header, char delimiter, const Rows& samples) {
  std::vector<std::string> names = header.cells;
  names.resize(header.written_width);
  if (names[0].starts_with('#')) {  // As NumPy writes it.
    names[0] = io::trimmed(std::string_view(names[0]).substr(1));
    if (delimiter == ' ' && names[0].empty()) names.erase(names.begin());
  }
  if (std::ssize(names) >= samples[0]->width()) return names;
  // R gives its row names no column name.
  std::set<std::string> firsts;
  for (const Row* row : samples) {
    const double number = value_of_cell(row->cells[0]).value_or(0);
    if (number != std::floor(number) || !firsts.insert(row->cells[0]).second) return {};
  }
  names.insert(names.begin(), "");
  return names;
}

std::string joined(const auto& cells) { return fmt::format("{}", fmt::join(cells, "\n")); }

}  // namespace

std::string Table::describe(std::int32_t column) const {
  return fmt::format("column {}{}", column + 1, names.empty() ? "" : " (" + io::quoted(names[column]) + ")");
}

bool is_name_of_label(std::string_view name) {
  return io::is_among(io::lower_case(name.substr(0, 16)), {"label", "labels", "class", "target", "category", "class_id",
                                                           "label_id", "category_id", "digit", "species"});
}

bool is_missing_target(std::string_view cell) {
  return io::means_missing(cell) || io::is_among(cell, {"-nan", "-NaN", "-NAN"});
}

std::optional<double> value_of_cell(std::string_view cell, char decimal_mark) {
  std::optional<double> number = io::to_number(cell, decimal_mark == 0 ? '.' : decimal_mark);
  if (!number && decimal_mark == 0) number = io::to_number(cell, ',');
  if (number) return number;
  if (io::is_among(cell, {"True", "TRUE", "true"})) return 1;
  if (io::is_among(cell, {"False", "FALSE", "false"})) return 0;
  return std::nullopt;
}

void for_each_sample(const io::FileRange& file, const Table& table,
                     const std::function<bool(const io::CsvReader&)>& visit) {
  for (io::CsvReader reader = read_rows(file, table.delimiter); reader.next();) {
    const std::vector<std::string_view>& cells = reader.cells();
    const auto is_repeated = [&](const std::string& row) { return row.starts_with(cells[0]) && row == joined(cells); };
    if (reader.line() >= table.first_line && std::ranges::none_of(table.top_rows, is_repeated) && !visit(reader))
      return;
  }
}

std::optional<Table> read_single_column(const io::FileRange& file, std::optional<bool> has_header) {
  Table table{.delimiter = '\x1F', .width = 1};  // No text has this delimiter, so a row is one cell.
  std::vector<Row> rows;
  read_top(file, table.delimiter, rows);
  if (rows.empty()) return std::nullopt;
  const bool is_named = has_header.value_or(is_word(rows[0].cells[0]));
  const auto is_undivided = [](const Row& row) { return row.cells[0].find_first_of(",;\t| ") == std::string::npos; };
  // Below a single name, "1,5" is a single number.
  const auto is_one_value = [&](const Row& row) {
    return is_undivided(row) || (is_named && is_undivided(rows[0]) && !row.numbers.empty());
  };
  if (!std::all_of(rows.begin() + (is_named ? 1 : 0), rows.end(), is_one_value)) return std::nullopt;
  if (!is_named) return table;
  const std::string_view name = rows[0].cells[0];
  table.names = {std::string(name.starts_with('#') ? io::trimmed(name.substr(1)) : name)};
  table.top_rows = {rows[0].cells[0]};
  table.first_line = rows[0].line + 1;
  return table;
}

Table read_table_header(const io::FileRange& file, std::optional<bool> has_header, const std::string& label_name) {
  Table table{find_delimiter(file)};
  std::vector<Row> rows;
  read_top(file, table.delimiter, rows);
  Rows samples = rows_of_usual_width(rows);
  const auto names_label = [&](const std::string& cell) { return cell == label_name || is_name_of_label(cell); };

  // The header is the row of words that names a label, since a row of units may follow it; or else the last such row.
  const Row* header = nullptr;
  for (const Row* row = rows.data(); !samples.empty() && row != samples[0]; ++row) {
    const std::int64_t lacking = samples[0]->width() - row->written_width;
    if (!row->is_words() || row->width() < 2 || lacking > (samples[0]->width() > 3 ? 1 : 0)) continue;
    if (header == nullptr || std::ranges::none_of(header->cells, names_label) ||
        std::ranges::any_of(row->cells, names_label))
      header = row;
  }
  if (has_header == false) header = nullptr;
  if (header == nullptr && !samples.empty() &&
      (has_header ? *has_header : starts_with_names(file, samples, names_label))) {
    header = samples[0];
    samples.erase(samples.begin());
  }
  if (samples.empty()) {
    io::reject(file.name,
               "has no rows of numbers. Give each sample a row with its label and its values, separated by "
               "commas, semicolons or tabs");
  }

  // Below a header, a row of another width is a sample. Without one it may be a title, as "Exported, 2024" is.
  const Row* first = header != nullptr ? header + 1 : rows.data();
  const auto is_title = [&] { return header == nullptr && is_word(first->cells[0]) && !is_word(samples[0]->cells[0]); };
  const auto has_values = [&] { return first->could_be_sample() || first->is_number_and_blanks(); };
  while (first != samples[0] && (!has_values() || is_title())) ++first;
  table.first_line = first->line;
  for (const Row* row = rows.data(); row != first; ++row) table.top_rows.push_back(joined(row->cells));
  if (header != nullptr) table.names = names_in(*header, table.delimiter, samples);
  table.width = static_cast<std::int32_t>(table.names.empty() ? samples[0]->written_width : std::ssize(table.names));
  const std::span<const Row> body(first, rows.data() + rows.size());
  for (std::int32_t column = 0; column < table.width; ++column) {
    const auto has_number = [&](const Row& row) { return column < row.width() && value_of_cell(row.cells[column]); };
    if (2 * std::ranges::count_if(body, has_number) <= std::ssize(body)) table.text_columns.push_back(column);
  }
  return table;
}

}  // namespace ringfuse::data
