#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/formats/table_top_rows.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

constexpr std::size_t max_top_rows = 100;

io::CsvReader read_rows(const io::FileRange& file, char delimiter) {
  return {io::decompressed(file.source(), file.name), file.name, delimiter};
}

void read_top(const io::FileRange& file, char delimiter, std::vector<TableRow>& rows) {
  constexpr std::int64_t enough_cells = 1 << 16;
  io::CsvReader reader = read_rows(file, delimiter);
  for (std::int64_t cells = 0;
       rows.size() < max_top_rows && (cells < enough_cells || rows.size() < 4) && reader.next();) {
    TableRow& row = rows.emplace_back(TableRow{reader.line(),
                                               reader.width(),
                                               {reader.cells().begin(), reader.cells().end()},
                                               reader.line_of_empty_cells() > 0});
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
    std::vector<TableRow> rows;
    try {
      read_top(file, delimiter, rows);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): with the wrong one, quotes need not pair up.
    }
    double numbers = 0;
    for (const TableRow& row : rows) {
      if ((row.width() > 1 || row.is_number_and_blanks()) &&
          (delimiter != ' ' || std::ranges::none_of(row.cells, has_another)))
        numbers += static_cast<double>(row.numbers.size()) / static_cast<double>(rows.size());
    }
    if (numbers > 0 && numbers >= most) std::tie(best, most) = std::pair(delimiter, numbers);
  }
  return best;
}

TableRows rows_of_usual_width(const std::vector<TableRow>& rows) {
  std::map<std::int64_t, TableRows, std::greater<>> of_width;
  for (const TableRow& row : rows) {
    if (row.could_be_sample()) of_width[row.width()].push_back(&row);
  }
  if (of_width.empty()) {
    for (const TableRow& row : rows) {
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
bool starts_with_names(const io::FileRange& file, const TableRows& rows, const auto& names_label) {
  if (rows.size() < 2) return false;
  const TableRow& first = *rows[0];
  const TableRow& below = *rows[1];
  std::int64_t above_numbers = 0;
  std::int64_t above_classes = 0;
  for (std::size_t column = 0; column < first.cells.size(); ++column) {
    const auto recurs = [&](const TableRow& row) {
      return std::ranges::count(rows, row.cells[column], [&](const TableRow* each) { return each->cells[column]; }) > 1;
    };
    if (!is_word(first.cells[column]) || recurs(first)) continue;
    if (names_label(first.cells[column])) return true;
    if (replaces_number(first.cells[column])) continue;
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
  const auto has_fractions = [](const TableRow& row) {
    return std::ranges::any_of(row.numbers, [](double x) { return x != std::floor(x); });
  };
  if (first.numbers.size() >= 8 || first.cells[0].empty() || (has_fractions(below) && !has_fractions(first)))
    return true;
  io::reject(file.name, fmt::format("starts with {}, which could be a header or a sample. Pass --header yes or no",
                                    io::quoted(fmt::format("{}", fmt::join(first.cells, ",")))));
}

std::vector<std::string> names_in(const TableRow& header, char delimiter) {
  std::vector<std::string> names = header.cells;
  names.resize(header.written_width);
  if (names[0].starts_with('#')) {  // As NumPy writes it.
    names[0] = io::trimmed(std::string_view(names[0]).substr(1));
    if (delimiter == ' ' && names[0].empty()) names.erase(names.begin());
  }
  return names;
}

/// R gives its row names no column name.
bool start_with_row_names(const TableRows& samples) {
  std::set<std::string> firsts;
  return std::ranges::all_of(samples, [&](const TableRow* row) {
    const double number = value_of_cell(row->cells[0]).value_or(0);
    return number == std::floor(number) && firsts.insert(row->cells[0]).second;
  });
}

[[noreturn]] void reject_without_samples(const io::FileRange& file, const std::vector<TableRow>& rows, bool predicts) {
  if (std::ranges::any_of(rows, [](const TableRow& row) { return !row.numbers.empty(); }))
    io::reject(file.name, "has only one column. Separate each sample's values by commas, semicolons or tabs");
  if (rows.size() == 1 && rows[0].is_words())
    io::reject(file.name, "has only a header, and no rows of numbers. Add some, or leave the file out");
  io::reject(file.name,
             fmt::format("has no rows of numbers{}. Give each sample a row with {}its values, separated by "
                         "commas, semicolons or tabs",
                         rows.size() >= max_top_rows ? " at its start" : "", predicts ? "" : "its label and "));
}

/// Without a header or quotes, nothing shows which commas divide the cells.
void require_other_delimiter(const io::FileRange& file, const TableRows& samples) {
  const auto has_comma = [](const std::string& cell) { return cell.find(',') != std::string::npos; };
  if (std::ranges::any_of(samples, [&](const TableRow* row) { return std::ranges::any_of(row->cells, has_comma); }))
    return;
  io::reject(file.name,
             "has only commas between its numbers, but --decimal comma makes those decimal marks. Separate the "
             "columns by semicolons, or leave --decimal out");
}

std::string joined(const auto& cells) { return fmt::format("{}", fmt::join(cells, "\n")); }

}  // namespace

std::string Table::describe(std::int32_t column) const {
  return fmt::format("column {}{}", column + 1, names.empty() ? "" : " (" + io::quoted(names[column]) + ")");
}

void for_each_sample(const io::FileRange& file, const Table& table,
                     const std::function<bool(const io::CsvReader&)>& visit, SkippedRows* skipped) {
  SkippedRows unused;
  SkippedRows& seen = skipped != nullptr ? *skipped : unused;
  io::CsvReader reader = read_rows(file, table.delimiter);
  const auto note_empty_cells = [&] {
    if (seen.line_of_empty_cells == 0) seen.line_of_empty_cells = reader.line_of_empty_cells();
  };
  while (reader.next()) {
    if (reader.line() < table.first_line) continue;
    note_empty_cells();
    const std::vector<std::string_view>& cells = reader.cells();
    const auto is_repeated = [&](const std::string& row) { return row.starts_with(cells[0]) && row == joined(cells); };
    if (std::ranges::any_of(table.top_rows, is_repeated)) {
      ++seen.repeated;
    } else if (!visit(reader)) {
      return;
    }
  }
  note_empty_cells();
}

std::optional<Table> read_single_column(const io::FileRange& file, const DataOptions& options) {
  Table table{.delimiter = '\x1F', .width = 1};  // No text has this delimiter, so a row is one cell.
  std::vector<TableRow> rows;
  read_top(file, table.delimiter, rows);
  if (rows.empty()) return std::nullopt;
  const bool is_named = options.has_header.value_or(could_be_name(rows[0].cells[0]));
  const auto is_undivided = [](const TableRow& row) {
    return row.cells[0].find_first_of(",;\t| ") == std::string::npos;
  };
  // "1,5" is a single number below a single name, or if the flag says so.
  const bool has_decimal_commas = is_named ? is_undivided(rows[0]) : options.decimal_mark == ',';
  const auto is_one_value = [&](const TableRow& row) {
    return is_undivided(row) || (has_decimal_commas && (!row.numbers.empty() || replaces_number(row.cells[0])));
  };
  if (!std::all_of(rows.begin() + (is_named ? 1 : 0), rows.end(), is_one_value)) return std::nullopt;
  if (!is_named) return table;
  const std::string_view name = rows[0].cells[0];
  table.names = {std::string(name.starts_with('#') ? io::trimmed(name.substr(1)) : name)};
  table.top_rows = {rows[0].cells[0]};
  table.first_line = rows[0].line + 1;
  return table;
}

Table read_table_header(const io::FileRange& file, const DataOptions& options, const std::string& known_name) {
  const std::optional<bool> has_header = options.has_header;
  const bool predicts = options.is_for_prediction;
  Table table{find_delimiter(file)};
  std::vector<TableRow> rows;
  read_top(file, table.delimiter, rows);
  TableRows samples = rows_of_usual_width(rows);
  if (samples.empty()) reject_without_samples(file, rows, predicts);
  const TopRows top(rows, samples, predicts, known_name);
  const auto names_label = [&](const std::string& cell) { return cell == known_name || is_name_of_label(cell); };
  const TableRow* header = has_header == false ? nullptr : top.find_header();
  if (header == nullptr && (has_header ? *has_header : starts_with_names(file, samples, names_label))) {
    header = samples[0];
    samples.erase(samples.begin());
    if (samples.empty()) io::reject(file.name, "has no rows of numbers below its header. Add some");
  }
  if (header == nullptr && table.delimiter == ',' && options.decimal_mark == ',')
    require_other_delimiter(file, samples);

  const TableRow* first = header != nullptr ? header + 1 : rows.data();
  while (first != samples[0] && (header != nullptr ? top.holds_units(*first) : top.is_title(*first))) ++first;
  table.first_line = first->line;
  if (header != nullptr && first != header + 1) table.units_line = header[1].line;
  for (const TableRow* row = rows.data(); row != first; ++row) table.top_rows.push_back(joined(row->cells));
  if (header != nullptr) {
    table.names = names_in(*header, table.delimiter);
    const bool is_short = std::ssize(table.names) < samples[0]->width() && !top.fits_a_sample(*header);
    if (is_short && std::ssize(table.names) + 1 == samples[0]->width() && start_with_row_names(samples)) {
      table.names.insert(table.names.begin(), "");
    } else if (is_short && !(predicts && top.has_known_name(*header))) {
      table.names.clear();
    }
  }
  table.width = static_cast<std::int32_t>(table.names.empty() ? samples[0]->written_width : std::ssize(table.names));
  const std::span<const TableRow> body(first, rows.data() + rows.size());
  for (std::int32_t column = 0; column < table.width; ++column) {
    const auto has_number = [&](const TableRow& row) {
      return column < row.width() && value_of_cell(row.cells[column]);
    };
    if (2 * std::ranges::count_if(body, has_number) <= std::ssize(body)) table.text_columns.push_back(column);
  }
  return table;
}

}  // namespace ringfuse::data
