#include <algorithm>
#include <map>

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

struct Row {
  std::int64_t line = 0;
  std::int64_t width = 0;
  std::int64_t numbers = 0;
  bool has_names = false;
};

struct Top {
  char delimiter = ',';
  std::vector<Row> rows;
  std::int64_t numbers = 0;
  std::exception_ptr fault;
};

Row look_at(const io::CsvReader& reader, const std::string& label_name) {
  Row row{reader.line(), std::ssize(reader.cells())};
  bool counts_up = true;
  double last = 0;
  for (const std::string_view cell : reader.cells()) {
    if (const auto number = io::to_number(cell, /*allows_decimal_comma=*/true)) {
      counts_up = counts_up && (*number == last + 1 || (row.numbers == 0 && *number == 0));
      last = *number;
      ++row.numbers;
    } else if (likeness_to_label(cell) > 1 || (!cell.empty() && cell == label_name)) {
      row.has_names = true;
    }
  }
  // pandas numbers the columns that have no name.
  row.has_names = row.has_names || row.numbers == 0 || (counts_up && (row.numbers >= 8 || reader.cells()[0].empty()));
  return row;
}

Top read_top(const io::Extent& file, char delimiter, const std::string& label_name) {
  constexpr std::size_t most_rows = 100;
  constexpr std::int64_t enough_numbers = 1 << 16;
  Top top{delimiter};
  try {
    io::CsvReader reader = read_rows(file, delimiter);
    while (top.rows.size() < most_rows && (top.numbers < enough_numbers || top.rows.size() < 4) && reader.next()) {
      top.rows.push_back(look_at(reader, label_name));
      if (top.rows.back().width > 1) top.numbers += top.rows.back().numbers;
    }
  } catch (const InputError&) {
    top.fault = std::current_exception();  // With the wrong delimiter, quotes need not pair up.
  }
  return top;
}

/// The delimiter is the one that gives the largest share of numbers: "1,5;2,5" has three cells or two, but one or two.
Top best_top(const io::Extent& file, const std::string& label_name) {
  const auto numbers_in_a_row = [](const Top& top) {
    return static_cast<double>(top.numbers) / static_cast<double>(std::max<std::size_t>(top.rows.size(), 1));
  };
  Top best = read_top(file, ',', label_name);
  for (const char delimiter : {';', '\t', '|', ' '}) {
    Top top = read_top(file, delimiter, label_name);
    const bool wins_a_tie = delimiter != ' ' && top.numbers > 0 && numbers_in_a_row(top) == numbers_in_a_row(best);
    if (wins_a_tie || numbers_in_a_row(top) > numbers_in_a_row(best)) best = std::move(top);
  }
  if (best.fault) std::rethrow_exception(best.fault);
  return best;
}

bool is_sample(const Row& row) { return !row.has_names && row.width > 1; }

std::int64_t usual_width(const std::vector<Row>& rows) {
  std::map<std::int64_t, std::int64_t, std::greater<>> rows_of_width;
  for (const Row& row : rows) {
    if (is_sample(row)) ++rows_of_width[row.width];
  }
  if (rows_of_width.empty()) return 0;
  return std::ranges::max_element(rows_of_width, {}, [](const auto& each) { return each.second; })->first;
}

std::vector<std::string> names_at(const io::Extent& file, char delimiter, std::int64_t line, std::int64_t width) {
  io::CsvReader reader = read_rows(file, delimiter);
  while (reader.next() && reader.line() < line) continue;
  std::vector<std::string> names(reader.cells().begin(), reader.cells().end());
  if (names[0].starts_with('#')) names[0] = io::trimmed(std::string_view(names[0]).substr(1));  // As NumPy writes it.
  if (std::ssize(names) > width) names.erase(names.begin());
  if (std::ssize(names) < width) names.insert(names.begin(), "");  // R gives its row names no column name.
  return names;
}

}  // namespace

int likeness_to_label(std::string_view name) {
  const std::string lower = io::lower_case(name.substr(0, 16));
  if (io::is_among(lower, {"label", "labels"})) return 3;
  if (io::is_among(lower, {"class", "target", "category", "class_id", "digit", "species"})) return 2;
  return lower == "y" ? 1 : 0;
}

TableColumns read_table_header(const io::Extent& file, const std::string& label_name) {
  const Top top = best_top(file, label_name);
  const std::int64_t width = usual_width(top.rows);
  if (width == 0) {
    io::refuse(file.name,
               "has no rows of numbers. Give each sample a row with its label and its values, divided by "
               "commas, semicolons or tabs");
  }
  const auto first_whole =
      std::ranges::find_if(top.rows, [&](const Row& row) { return is_sample(row) && row.width == width; });
  const auto header = std::find_if(std::make_reverse_iterator(first_whole), top.rows.rend(), [&](const Row& row) {
    const bool could_fit =
        row.width == width || (row.width == width - 1 && width > 3) || (row.width == width + 1 && top.delimiter == ' ');
    return row.has_names && could_fit;
  });
  TableColumns columns{top.delimiter, std::ranges::find_if(top.rows, is_sample)->line,
                       static_cast<std::int32_t>(width)};
  if (header == top.rows.rend()) return columns;
  columns.first_line = header.base()->line;
  columns.names = names_at(file, top.delimiter, header->line, width);
  return columns;
}

}  // namespace ringfuse::data
