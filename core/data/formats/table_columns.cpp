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

/// Statistics of one column. They cover all rows, since the rows may be sorted.
struct ColumnStats {
  static constexpr std::size_t max_distinct = 1 << 16;

  std::int64_t rows = 0;
  std::int64_t empty = 0;
  std::int64_t words = 0;  ///< Cells with no digit near their start, so not "12 kg" or a date.
  std::int64_t zeros = 0;
  double largest = 0;
  bool are_whole = true;     ///< Whole numbers from -1, which some data uses as a class.
  std::set<double> offsets;  ///< Up to two values of (cell - row number).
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
    if (distinct.size() < max_distinct) distinct.insert(std::hash<std::string_view>()(cell));
    ++rows;
  }

  /// Whether the column numbers the rows. In a short table, the labels might count up too.
  bool counts_rows() const { return rows > 16 && (offsets == std::set{0.0} || offsets == std::set{1.0}); }
  bool is_mostly_unique() const {
    return rows >= 8 && 10 * std::ssize(distinct) > 9 * std::min<std::int64_t>(rows, max_distinct);
  }

  bool could_be_classes() const {
    const auto classes = static_cast<double>(distinct.size());
    return are_whole && classes > 1 && !(rows > 16 && is_mostly_unique()) &&
           largest - classes < std::max(17.0, classes);
  }
};

std::vector<ColumnStats> read_column_stats(const io::FileRange& file, const Table& table, const Columns& columns) {
  std::vector<ColumnStats> found(columns.size());
  if (columns.empty()) return found;
  for_each_sample(file, table, [&](const io::CsvReader& row) {
    for (std::size_t each = 0; each < columns.size(); ++each)
      found[each].add(columns[each] < std::ssize(row.cells()) ? row.cells()[columns[each]] : "");
    return true;
  });
  return found;
}

std::string column_template(const Table& table, std::int32_t column) {
  return table.names.empty() ? "values" : name_template(table.names[column]);
}

std::int32_t stated_column(const io::FileRange& file, const Table& table, const std::string& stated,
                           std::string_view flag) {
  const auto found = std::ranges::find(table.names, io::folded(stated), io::folded);
  const auto exact = std::ranges::find(table.names, stated);
  const auto named = static_cast<std::int32_t>((exact != table.names.end() ? exact : found) - table.names.begin());
  const auto number = io::to_number(stated);
  if (number && *number >= 1 && *number <= table.width && *number == std::floor(*number)) {
    const std::int32_t numbered = static_cast<std::int32_t>(*number) - 1;
    if (found == table.names.end() || named == numbered) return numbered;
    io::reject(file.name,
               fmt::format("has {} and {}, so {} {} could mean either. Pass first or last, or rename the column",
                           table.describe(numbered), table.describe(named), flag, stated));
  }
  if (found != table.names.end()) return named;
  if ((stated == "first" || stated == "last") && !table.features.empty())
    return stated == "first" ? table.features.front() : table.features.back();
  io::reject(file.name,
             fmt::format("has no column {}. Give {} a name from its header, a number from 1 to {}, first or last",
                         io::quoted(stated), flag, table.width));
}

[[noreturn]] void reject_ambiguous_label(const io::FileRange& file, const Table& table, std::int32_t one,
                                         std::int32_t other) {
  io::reject(file.name, fmt::format("does not show whether its label is {} or {}. Pass --label-column with a name, a "
                                    "number, first or last",
                                    table.describe(one), table.describe(other)));
}

/// Finds the label among `columns` by its name. "y" counts only if there is no "x", beside which it is a coordinate.
std::optional<std::int32_t> label_by_name(const io::FileRange& file, const Table& table, const Columns& columns) {
  if (table.names.empty()) return std::nullopt;
  Columns named;
  std::ranges::copy_if(columns, std::back_inserter(named),
                       [&](std::int32_t each) { return is_name_of_label(table.names[each]); });
  if (named.size() > 1) reject_ambiguous_label(file, table, named[0], named[1]);
  if (named.size() == 1) return named[0];
  const auto y = std::ranges::find(columns, "y", [&](std::int32_t each) { return io::lower_case(table.names[each]); });
  if (y != columns.end() && std::ranges::count(table.names, "x", io::lower_case) == 0) return *y;
  return std::nullopt;
}

/// Lists the features: all columns but the label, row ids, free text and --ignore-columns.
void list_features(const io::FileRange& file, const DataOptions& options, Table& table) {
  Columns& features = table.features;
  for (std::int32_t column = 0; column < table.width; ++column) {
    const std::string name_pattern = column_template(table, column);
    const bool names_rows =
        io::is_among(name_pattern, {"id ", "index ", "idx ", "unnamed # ", "image id ", "sample id ", "row id ",
                                    "filename ", "file name "}) ||
        (column == 0 && (table.names.empty() ? table.width > 2 && read_column_stats(file, table, {0})[0].counts_rows()
                                             : table.names[0].empty() || (name_pattern.ends_with(" id ") &&
                                                                          !is_name_of_label(table.names[0]))));
    if (!names_rows) features.push_back(column);
  }
  Columns unwanted;
  for (const std::string& stated : options.ignored_columns)
    unwanted.push_back(stated_column(file, table, stated, "--ignore-columns"));
  std::erase_if(features, [&](std::int32_t column) { return std::ranges::count(unwanted, column) > 0; });

  // "first" and "last" refer to the columns that remain, so they are resolved at the end.
  const bool is_an_end = options.label_column == "first" || options.label_column == "last";
  if (options.label_column.empty())
    table.label = label_by_name(file, table, features);
  else if (!is_an_end)
    table.label = stated_column(file, table, options.label_column, "--label-column");

  Columns text_columns = table.text_columns;
  std::erase(text_columns, table.label.value_or(-1));
  const std::vector<ColumnStats> contents = read_column_stats(file, table, text_columns);
  for (std::size_t each = 0; each < text_columns.size(); ++each) {
    const ColumnStats& held = contents[each];
    const bool is_called_so =
        std::ranges::any_of(words_of(column_template(table, text_columns[each])), [](const std::string& word) {
          return io::is_among(word, {"remark", "remarks", "comment", "comments", "note", "notes"});
        });
    const bool is_text = 2 * held.words >= held.rows - held.empty;
    if (is_called_so || (is_text && (2 * held.empty > held.rows || held.is_mostly_unique())))
      std::erase(features, text_columns[each]);
  }
  if (is_an_end) table.label = stated_column(file, table, options.label_column, "--label-column");
  std::erase(features, table.label.value_or(-1));
}

/// Chooses the first or the last column as the label: the one that is not named like the rest, or else the only one
/// whose values could be classes.
std::int32_t infer_label_column(const io::FileRange& file, const Table& table) {
  const Columns& columns = table.features;
  const std::string usual = column_template(table, columns[1]);
  const auto is_usual = [&](std::int32_t column) { return column_template(table, column) == usual; };
  const bool are_alike = columns.size() > 2 && std::ranges::count_if(columns, is_usual) >= std::ssize(columns) - 1;
  for (const std::int32_t end : {columns.front(), columns.back()}) {
    if (are_alike && !is_usual(end)) return end;
  }
  if (are_alike && usual.starts_with("pixel"))
    io::reject(file.name, "has only pixels, and no label. Name a file with labels, or pass --label-column");

  // With unrelated column names, any column could be the label. The last is chosen only if no other could hold classes.
  constexpr std::size_t max_columns = 256;
  if (!are_alike && !table.names.empty()) {
    if (columns.size() > max_columns) reject_ambiguous_label(file, table, columns.front(), columns.back());
    const std::vector<ColumnStats> contents = read_column_stats(file, table, columns);
    const auto first = std::ranges::find_if(contents, &ColumnStats::could_be_classes);
    if (first == contents.end() - 1) return columns.back();
    reject_ambiguous_label(file, table, first == contents.end() ? columns.front() : columns[first - contents.begin()],
                           columns.back());
  }
  const Columns ends{columns.front(), columns[1], columns.back(), columns[columns.size() - 2]};
  const std::vector<ColumnStats> contents = read_column_stats(file, table, ends);
  const auto could_be_label = [&](const ColumnStats& own, const ColumnStats& beside) {
    // Neighbouring pixels are both background, or both reach high values.
    const auto [lower, higher] = std::minmax(own.largest, beside.largest);
    const bool is_pixel = 10 * std::min(own.zeros, beside.zeros) > 9 * own.rows || (lower >= 64 && 2 * lower >= higher);
    return own.could_be_classes() && !(columns.size() > 64 && is_pixel);
  };
  const bool is_first = could_be_label(contents[0], contents[1]);
  if (is_first == could_be_label(contents[2], contents[3])) reject_ambiguous_label(file, table, ends[0], ends[2]);
  return is_first ? ends[0] : ends[2];
}

void match_by_name(const io::FileRange& file, const DataOptions& options, Table& table, const ColumnSpec& wanted,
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
  const bool is_renamed = exactly.contains(options.label_column) && !io::to_number(options.label_column);
  for (std::int64_t position = 0; position <= wanted.count; ++position) {
    if (position == wanted.label_index) table.label = take(is_renamed ? options.label_column : wanted.label);
    if (position == wanted.count) break;
    const std::optional<std::int32_t> column = take(wanted.features[position]);
    if (!column) {
      io::reject(
          file.name,
          fmt::format(
              "has no column {} beside its label, but that is an input of {}. Add it, or rename a column to that",
              io::quoted(wanted.features[position]), origin));
    }
    table.features.push_back(*column);
  }
  if (is_renamed && !table.label) {
    io::reject(file.name, fmt::format("has {} as an input of {}, so it cannot be the label. Leave --label-column out",
                                      io::quoted(options.label_column), origin));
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
         io::is_among(name_template(names[names.size() / 2]), {"pixel # ", "pixel # # ", "px # ", "# x # "});
}

Table find_columns(const io::FileRange& file, const DataOptions& options) {
  Table table = read_table_header(file, options.has_header, options.label_column);
  list_features(file, options, table);
  if (table.features.size() < (table.label ? 1U : 2U)) {
    io::reject(file.name,
               "has no columns of numbers beside its labels. Put each sample's values in its row, one in a "
               "column, or its image in a folder for its class");
  }
  if (!table.label) table.label = infer_label_column(file, table);
  std::erase(table.features, *table.label);
  return table;
}

Table find_columns_like(const io::FileRange& file, const DataOptions& options, const ColumnSpec& wanted,
                        const std::string& origin) {
  Table table = read_table_header(file, options.has_header, wanted.label);
  // One file may count its pixels from 0, and the other from 1.
  const auto has = [&](const std::string& name) { return std::ranges::count(table.names, name) > 0; };
  const bool counts_otherwise = are_names_of_pixels(wanted.features) && are_names_of_pixels(table.names) &&
                                !(has(wanted.features.front()) && has(wanted.features.back()));
  if (!wanted.features.empty() && !table.names.empty() && !counts_otherwise) {
    match_by_name(file, options, table, wanted, origin);
  } else {
    DataOptions by_position = options;
    by_position.label_column.clear();
    list_features(file, by_position, table);
    if (!table.label && std::ssize(table.features) == wanted.count + 1) {
      table.label = table.features[wanted.label_index];
      std::erase(table.features, *table.label);
    }
    if (std::ssize(table.features) != wanted.count) {
      io::reject(file.name, fmt::format("has {} columns of data, but {} has {} and a label. Use files of one data set",
                                        table.features.size() + (table.label ? 1 : 0), origin, wanted.count));
    }
  }
  if (table.label && std::ranges::count(table.text_columns, *table.label) > 0) {
    const ColumnStats labels = read_column_stats(file, table, {*table.label})[0];
    if (labels.empty == labels.rows) table.label.reset();
  }
  return table;
}

}  // namespace ringfuse::data
