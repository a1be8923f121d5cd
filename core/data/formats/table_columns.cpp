#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/data/discovery/file_names.hpp>
#include <ringfuse/core/data/formats/table_columns.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/unicode.hpp>

namespace ringfuse::data {
namespace {

/// What one column holds, in all rows, since they may be sorted.
struct Contents {
  static constexpr std::size_t most_distinct = 1 << 16;

  std::int64_t rows = 0;
  std::int64_t empty = 0;
  std::int64_t words = 0;  ///< That have no digit at their start, so not "12 kg" or a date.
  std::int64_t zeros = 0;
  double largest = 0;
  bool are_whole = true;     ///< And no less than -1, which some data has for a class.
  std::set<double> offsets;  ///< From the row's number, up to two.
  std::set<std::size_t> distinct;

  void add(std::string_view cell) {
    const std::optional<double> number = value_of_cell(cell);
    if (cell.empty()) ++empty;
    if (!number && !io::means_missing(cell) && cell.substr(0, 4).find_first_of("0123456789") == std::string::npos)
      ++words;
    if (number == 0) ++zeros;
    if (number) largest = std::max(largest, *number);
    if (number) are_whole = are_whole && *number >= -1 && *number == std::floor(*number);
    if (offsets.size() < 2) offsets.insert(number.value_or(-1) - static_cast<double>(rows));
    if (distinct.size() < most_distinct) distinct.insert(std::hash<std::string_view>()(cell));
    ++rows;
  }

  /// A short table's labels might count up too.
  bool counts_rows() const { return rows > 16 && (offsets == std::set{0.0} || offsets == std::set{1.0}); }
  bool seldom_repeat() const {
    return rows >= 8 && 10 * std::ssize(distinct) > 9 * std::min<std::int64_t>(rows, most_distinct);
  }

  bool could_be_classes() const {
    const auto classes = static_cast<double>(distinct.size());
    return are_whole && classes > 1 && !(rows > 16 && seldom_repeat()) && largest - classes < std::max(17.0, classes);
  }
};

std::vector<Contents> read_contents(const io::Extent& file, const Table& table, const Columns& columns) {
  std::vector<Contents> found(columns.size());
  if (columns.empty()) return found;
  for_each_sample(file, table, [&](const io::CsvReader& row) {
    for (std::size_t each = 0; each < columns.size(); ++each)
      found[each].add(columns[each] < std::ssize(row.cells()) ? row.cells()[columns[each]] : "");
    return true;
  });
  return found;
}

std::string family_in(const Table& table, std::int32_t column) {
  return table.names.empty() ? "values" : family_of(table.names[column]);
}

std::int32_t stated_column(const io::Extent& file, const Table& table, const std::string& stated,
                           std::string_view flag) {
  const auto found = std::ranges::find(table.names, io::folded(stated), io::folded);
  const auto exact = std::ranges::find(table.names, stated);
  const auto named = static_cast<std::int32_t>((exact != table.names.end() ? exact : found) - table.names.begin());
  const auto number = io::to_number(stated);
  if (number && *number >= 1 && *number <= table.width && *number == std::floor(*number)) {
    const std::int32_t numbered = static_cast<std::int32_t>(*number) - 1;
    if (found == table.names.end() || named == numbered) return numbered;
    io::refuse(file.name,
               fmt::format("has {} and {}, so {} {} could mean either. Pass first or last, or rename the column",
                           table.describe(numbered), table.describe(named), flag, stated));
  }
  if (found != table.names.end()) return named;
  if ((stated == "first" || stated == "last") && !table.features.empty())
    return stated == "first" ? table.features.front() : table.features.back();
  io::refuse(file.name,
             fmt::format("has no column {}. Give {} a name from its header, a number from 1 to {}, first or last",
                         io::quoted(stated), flag, table.width));
}

[[noreturn]] void ask_for_label(const io::Extent& file, const Table& table, std::int32_t one, std::int32_t other) {
  io::refuse(file.name, fmt::format("does not show whether its label is {} or {}. Pass --label-column with a name, a "
                                    "number, first or last",
                                    table.describe(one), table.describe(other)));
}

/// Among `columns`. "y" counts only without an "x", beside which it is a coordinate.
std::optional<std::int32_t> label_by_name(const io::Extent& file, const Table& table, const Columns& columns) {
  if (table.names.empty()) return std::nullopt;
  Columns named;
  std::ranges::copy_if(columns, std::back_inserter(named),
                       [&](std::int32_t each) { return is_name_of_label(table.names[each]); });
  if (named.size() > 1) ask_for_label(file, table, named[0], named[1]);
  if (named.size() == 1) return named[0];
  const auto y = std::ranges::find(columns, "y", [&](std::int32_t each) { return io::lower_case(table.names[each]); });
  if (y != columns.end() && std::ranges::count(table.names, "x", io::lower_case) == 0) return *y;
  return std::nullopt;
}

/// Makes features of all columns but the label, those that name the rows, remarks, and those that a flag leaves out.
void list_features(const io::Extent& file, const Request& request, Table& table) {
  Columns& features = table.features;
  for (std::int32_t column = 0; column < table.width; ++column) {
    const std::string family = family_in(table, column);
    const bool names_rows =
        io::is_among(family, {"id ", "index ", "idx ", "unnamed # ", "image id ", "sample id ", "row id ", "filename ",
                              "file name "}) ||
        (column == 0 && (table.names.empty() ? table.width > 2 && read_contents(file, table, {0})[0].counts_rows()
                                             : table.names[0].empty() ||
                                                   (family.ends_with(" id ") && !is_name_of_label(table.names[0]))));
    if (!names_rows) features.push_back(column);
  }
  Columns unwanted;
  for (const std::string& stated : request.ignored_columns)
    unwanted.push_back(stated_column(file, table, stated, "--ignore-columns"));
  std::erase_if(features, [&](std::int32_t column) { return std::ranges::count(unwanted, column) > 0; });

  // "last" means the last that is left, so it has to wait.
  const bool is_an_end = request.label_column == "first" || request.label_column == "last";
  if (request.label_column.empty())
    table.label = label_by_name(file, table, features);
  else if (!is_an_end)
    table.label = stated_column(file, table, request.label_column, "--label-column");

  Columns wordy = table.wordy;
  std::erase(wordy, table.label.value_or(-1));
  const std::vector<Contents> contents = read_contents(file, table, wordy);
  for (std::size_t each = 0; each < wordy.size(); ++each) {
    const Contents& held = contents[each];
    const bool is_called_so = std::ranges::any_of(words_of(family_in(table, wordy[each])), [](const std::string& word) {
      return io::is_among(word, {"remark", "remarks", "comment", "comments", "note", "notes"});
    });
    const bool is_text = 2 * held.words >= held.rows - held.empty;
    if (is_called_so || (is_text && (2 * held.empty > held.rows || held.seldom_repeat())))
      std::erase(features, wordy[each]);
  }
  if (is_an_end) table.label = stated_column(file, table, request.label_column, "--label-column");
  std::erase(features, table.label.value_or(-1));
}

/// The end that is not named like the rest, or else the only end whose values could be classes.
std::int32_t label_at_an_end(const io::Extent& file, const Table& table) {
  const Columns& columns = table.features;
  const std::string usual = family_in(table, columns[1]);
  const auto is_usual = [&](std::int32_t column) { return family_in(table, column) == usual; };
  const bool are_alike = columns.size() > 2 && std::ranges::count_if(columns, is_usual) >= std::ssize(columns) - 1;
  for (const std::int32_t end : {columns.front(), columns.back()}) {
    if (are_alike && !is_usual(end)) return end;
  }
  if (are_alike && usual.starts_with("pixel"))
    io::refuse(file.name, "has only pixels, and no label. Name a file with labels, or pass --label-column");

  // Columns with names of their own are measurements, of which any could be the label. Only the last is so by custom.
  constexpr std::size_t most_columns = 256;
  if (!are_alike && !table.names.empty()) {
    if (columns.size() > most_columns) ask_for_label(file, table, columns.front(), columns.back());
    const std::vector<Contents> contents = read_contents(file, table, columns);
    const auto first = std::ranges::find_if(contents, &Contents::could_be_classes);
    if (first == contents.end() - 1) return columns.back();
    ask_for_label(file, table, first == contents.end() ? columns.front() : columns[first - contents.begin()],
                  columns.back());
  }
  const Columns ends{columns.front(), columns[1], columns.back(), columns[columns.size() - 2]};
  const std::vector<Contents> contents = read_contents(file, table, ends);
  const auto could_be_label = [&](const Contents& own, const Contents& beside) {
    // Two pixels are both background, or both reach far up.
    const auto [lower, higher] = std::minmax(own.largest, beside.largest);
    const bool is_pixel = 10 * std::min(own.zeros, beside.zeros) > 9 * own.rows || (lower >= 64 && 2 * lower >= higher);
    return own.could_be_classes() && !(columns.size() > 64 && is_pixel);
  };
  const bool is_first = could_be_label(contents[0], contents[1]);
  if (is_first == could_be_label(contents[2], contents[3])) ask_for_label(file, table, ends[0], ends[2]);
  return is_first ? ends[0] : ends[2];
}

void match_by_name(const io::Extent& file, const Request& request, Table& table, const ColumnSpec& wanted,
                   const std::string& origin) {
  std::multimap<std::string, std::int32_t> exactly;
  std::multimap<std::string, std::int32_t> loosely;
  for (std::int32_t column = 0; column < table.width; ++column) {
    exactly.emplace(table.names[column], column);
    loosely.emplace(io::folded(table.names[column]), column);
  }
  // Columns of one name keep their order.
  std::set<std::int32_t> taken;
  const auto take = [&](const std::string& name) -> std::optional<std::int32_t> {
    auto& named = exactly.contains(name) ? exactly : loosely;
    const std::string key = &named == &exactly ? name : io::folded(name);
    for (auto found = named.lower_bound(key); found != named.end() && found->first == key; found = named.erase(found)) {
      if (taken.insert(found->second).second) return found->second;
    }
    return std::nullopt;
  };
  const bool is_renamed = exactly.contains(request.label_column) && !io::to_number(request.label_column);
  for (std::int64_t place = 0; place <= wanted.count; ++place) {
    if (place == wanted.label_place) table.label = take(is_renamed ? request.label_column : wanted.label);
    if (place == wanted.count) break;
    const std::optional<std::int32_t> column = take(wanted.features[place]);
    if (!column) {
      io::refuse(file.name,
                 fmt::format("has no column {} beside its label, but that is an input of {}. Add it, or name it so",
                             io::quoted(wanted.features[place]), origin));
    }
    table.features.push_back(*column);
  }
  if (is_renamed && !table.label) {
    io::refuse(file.name, fmt::format("has {} as an input of {}, so it cannot be the label. Leave --label-column out",
                                      io::quoted(request.label_column), origin));
  }
  Columns others;
  for (std::int32_t column = 0; column < table.width; ++column) {
    if (!taken.contains(column)) others.push_back(column);
  }
  if (!table.label) table.label = label_by_name(file, table, others);
}

}  // namespace

bool are_names_of_pixels(const std::vector<std::string>& names) {
  return !names.empty() &&
         io::is_among(family_of(names[names.size() / 2]), {"pixel # ", "pixel # # ", "px # ", "# x # "});
}

Table find_columns(const io::Extent& file, const Request& request) {
  Table table = read_table_header(file, request.has_header, request.label_column);
  list_features(file, request, table);
  if (table.features.size() < (table.label ? 1U : 2U)) {
    io::refuse(file.name,
               "has no columns of numbers beside its labels. Put each sample's values in its row, one in a "
               "column, or its image in a folder for its class");
  }
  if (!table.label) table.label = label_at_an_end(file, table);
  std::erase(table.features, *table.label);
  return table;
}

Table find_columns_like(const io::Extent& file, const Request& request, const ColumnSpec& wanted,
                        const std::string& origin) {
  Table table = read_table_header(file, request.has_header, wanted.label);
  // One file may count its pixels from 0, and the other from 1.
  const auto has = [&](const std::string& name) { return std::ranges::count(table.names, name) > 0; };
  const bool counts_otherwise = are_names_of_pixels(wanted.features) && are_names_of_pixels(table.names) &&
                                !(has(wanted.features.front()) && has(wanted.features.back()));
  if (!wanted.features.empty() && !table.names.empty() && !counts_otherwise) {
    match_by_name(file, request, table, wanted, origin);
  } else {
    Request by_place = request;
    by_place.label_column.clear();
    list_features(file, by_place, table);
    if (!table.label && std::ssize(table.features) == wanted.count + 1) {
      table.label = table.features[wanted.label_place];
      std::erase(table.features, *table.label);
    }
    if (std::ssize(table.features) != wanted.count) {
      io::refuse(file.name, fmt::format("has {} columns of data, but {} has {} and a label. Use files of one data set",
                                        table.features.size() + (table.label ? 1 : 0), origin, wanted.count));
    }
  }
  if (table.label && std::ranges::count(table.wordy, *table.label) > 0) {
    const Contents labels = read_contents(file, table, {*table.label})[0];
    if (labels.empty == labels.rows) table.label.reset();
  }
  return table;
}

}  // namespace ringfuse::data
