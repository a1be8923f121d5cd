#include <algorithm>
#include <cmath>
#include <numeric>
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
    for (std::size_t each = 0; each < columns.size(); ++each) found[each].add(row.cell(columns[each]));
    return true;
  });
  return found;
}

std::string column_template(const Table& table, std::int32_t column) {
  return table.names.empty() ? "values" : name_template(table.names[column]);
}

std::int32_t stated_column(const io::FileRange& file, const Table& table, const std::string& stated,
                           std::string_view flag) {
  auto found = std::ranges::find(table.names, stated);
  if (found == table.names.end()) found = std::ranges::find(table.names, io::folded(stated), io::folded);
  const auto named = static_cast<std::int32_t>(found - table.names.begin());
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
                                    "number, first or last; or, for a regression, --targets",
                                    table.describe(one), table.describe(other)));
}

bool names_rows(const io::FileRange& file, const Table& table, std::int32_t column) {
  const std::string name_pattern = column_template(table, column);
  return io::is_among(name_pattern, {"id ", "index ", "idx ", "unnamed # ", "image id ", "sample id ", "row id ",
                                     "filename ", "file name "}) ||
         (column == 0 && (table.names.empty() ? table.width > 2 && read_column_stats(file, table, {0})[0].counts_rows()
                                              : table.names[0].empty() || (name_pattern.ends_with(" id ") &&
                                                                           !is_name_of_label(table.names[0]))));
}

void remove_columns(Columns& columns, const Columns& unwanted) {
  const std::set<std::int32_t> removed(unwanted.begin(), unwanted.end());
  std::erase_if(columns, [&](std::int32_t column) { return removed.contains(column); });
}

/// Removes free text from the features, but for the label and the targets.
void remove_free_text(const io::FileRange& file, Table& table) {
  Columns text_columns = table.text_columns;
  std::erase(text_columns, table.label.value_or(-1));
  remove_columns(text_columns, table.targets);
  const std::vector<ColumnStats> contents = read_column_stats(file, table, text_columns);
  for (std::size_t each = 0; each < text_columns.size(); ++each) {
    const ColumnStats& held = contents[each];
    const bool is_called_so =
        std::ranges::any_of(words_of(column_template(table, text_columns[each])), [](const std::string& word) {
          return io::is_among(word, {"remark", "remarks", "comment", "comments", "note", "notes"});
        });
    const bool is_text = 2 * held.words >= held.rows - held.empty;
    if (is_called_so || (is_text && (2 * held.empty > held.rows || held.is_mostly_unique())))
      std::erase(table.features, text_columns[each]);
  }
}

/// Takes the label or the targets that the flags give, or else a label by its name.
void find_labels(const io::FileRange& file, const DataOptions& options, Table& table) {
  if (!options.target_columns.empty()) {
    table.targets = stated_columns(file, table, options.target_columns, "--targets");
  } else if (!options.label_column.empty()) {
    table.label = stated_column(file, table, options.label_column, "--label-column");
  } else {
    table.label = label_by_name(file, table, table.features);
  }
}

/// With --inputs, `table.features` are the columns that could be the label; a single one is taken for it.
void take_inputs(const io::FileRange& file, const Columns& inputs, Table& table) {
  if (!table.label && table.targets.empty() && table.features.size() == 1) {
    table.label = table.features[0];
    table.is_label_guessed = true;
  }
  table.features = inputs;
  require_distinct_roles(file, table);
}

/// Chooses the first or the last column as the label: the one that is not named like the rest, or else the only one
/// whose values could be classes.
std::int32_t infer_label_column(const io::FileRange& file, const Table& table, bool is_regression) {
  const Columns& columns = table.features;
  const std::string usual = column_template(table, columns[1]);
  const auto is_usual = [&](std::int32_t column) { return column_template(table, column) == usual; };
  const bool are_alike = columns.size() > 2 && std::ranges::count_if(columns, is_usual) >= std::ssize(columns) - 1;
  for (const std::int32_t end : {columns.front(), columns.back()}) {
    if (are_alike && !is_usual(end)) return end;
  }
  if (is_regression) io::reject(file.name, "does not show which columns to predict. Name them with --targets");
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

/// 0 if the weights do not say it.
std::int64_t input_count(const InputSpec& weights) {
  return weights.size ? weights.size->height * weights.size->width * weights.channels : 0;
}

/// Whether a table to predict has one column more than the model takes. Another program's weights do not say how many
/// they take, but one column beside a square of pixels is a label, and so is one that is not named like the rest.
bool has_spare_column(const Table& table, const InputSpec& weights) {
  const Columns& columns = table.features;
  if (weights.size) return std::ssize(columns) == input_count(weights) + 1;
  const std::int64_t side = std::llround(std::sqrt(columns.size()));
  if (side >= 8 && std::ssize(columns) == side * side + 1) return true;
  if (columns.size() < 3) return false;
  const std::string usual = column_template(table, columns[1]);
  const auto is_unusual = [&](std::int32_t column) { return column_template(table, column) != usual; };
  return std::ranges::count_if(columns, is_unusual) == 1 && (is_unusual(columns.front()) || is_unusual(columns.back()));
}

/// Weights that were trained on arrays find their targets by name. A table to predict need not have the columns that
/// the flags name.
DataOptions options_for(const Table& table, DataOptions options, const InputSpec& weights) {
  const auto has = [&](const std::string& name) {
    return std::ranges::count(table.names, name) > 0 ||
           std::ranges::count(table.names, io::folded(name), io::folded) > 0;
  };
  const std::vector<std::string>& known = weights.targets.names;
  const bool is_open = options.label_column.empty() && options.target_columns.empty();
  const bool has_known = options.is_for_prediction ? options.input_columns.empty() : std::ranges::all_of(known, has);
  if ((is_open && has_known) || std::ranges::is_permutation(options.target_columns, known))
    options.target_columns = known;
  if (!options.is_for_prediction) return options;
  const auto is_absent = [&](const std::string& name) {
    return !has(name) && !io::to_number(name) && name != "first" && name != "last";
  };
  std::erase_if(options.target_columns, is_absent);
  if (is_absent(options.label_column)) options.label_column.clear();
  return options;
}

}  // namespace

bool are_names_of_pixels(const std::vector<std::string>& names) {
  return !names.empty() &&
         io::is_among(name_template(names[names.size() / 2]), {"pixel # ", "pixel # # ", "px # ", "# x # "});
}

/// "y" counts only if there is no "x", beside which it is a coordinate.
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

Columns stated_columns(const io::FileRange& file, const Table& table, const std::vector<std::string>& stated,
                       std::string_view flag) {
  Columns columns;
  std::set<std::int32_t> seen;
  for (const std::string& each : stated) {
    const std::int32_t column = columns.emplace_back(stated_column(file, table, each, flag));
    if (!seen.insert(column).second)
      throw InputError(fmt::format("{} gives {} of {} twice. Leave one out", flag, table.describe(column), file.name));
    if (std::ranges::count(table.names, each) > 1)
      io::reject(file.name, fmt::format("has several columns called {}. Rename them, or give {} a number",
                                        io::quoted(each), flag));
  }
  return columns;
}

void require_distinct_roles(const io::FileRange& file, const Table& table) {
  const std::set<std::int32_t> features(table.features.begin(), table.features.end());
  for (const std::int32_t column : table.label ? Columns{*table.label} : table.targets) {
    if (features.contains(column))
      io::reject(file.name,
                 fmt::format("has {} as an input, so it cannot be predicted too. Correct --inputs or --targets",
                             table.describe(column)));
  }
}

void list_features(const io::FileRange& file, const DataOptions& options, Table& table) {
  for (std::int32_t column = 0; column < table.width; ++column) {
    if (!names_rows(file, table, column)) table.features.push_back(column);
  }
  Columns unwanted;
  for (const std::string& stated : options.ignored_columns)
    unwanted.push_back(stated_column(file, table, stated, "--ignore-columns"));
  remove_columns(table.features, unwanted);
  const Columns inputs = stated_columns(file, table, options.input_columns, "--inputs");
  remove_columns(table.features, inputs);

  // "first" and "last" refer to the columns that remain, so they are resolved at the end.
  const auto is_an_end = [](const std::string& stated) { return stated == "first" || stated == "last"; };
  const bool has_an_end = is_an_end(options.label_column) || std::ranges::any_of(options.target_columns, is_an_end);
  if (!has_an_end) find_labels(file, options, table);
  if (inputs.empty() || has_an_end || (!table.label && table.targets.empty())) remove_free_text(file, table);
  if (has_an_end) find_labels(file, options, table);
  std::erase(table.features, table.label.value_or(-1));
  remove_columns(table.features, table.targets);
  if (!inputs.empty()) take_inputs(file, inputs, table);
  for (const std::int32_t column : unwanted) {
    if (std::ranges::count(inputs, column) + std::ranges::count(table.targets, column) > 0)
      io::reject(file.name, fmt::format("has {} both in --ignore-columns and in --inputs or --targets. Keep it in one",
                                        table.describe(column)));
  }
}

Table find_columns(const io::FileRange& file, const DataOptions& options, const InputSpec& weights) {
  if (std::optional<Table> single = options.is_for_prediction ? read_single_column(file, options) : std::nullopt) {
    single->features = {0};
    return *single;
  }
  Table table = read_table_header(file, options,
                                  options.target_columns.empty() ? options.label_column : options.target_columns[0]);
  if (options.is_for_prediction && table.width == input_count(weights) && options.input_columns.empty() &&
      options.ignored_columns.empty() && table.names.empty()) {
    table.features.resize(table.width);
    std::iota(table.features.begin(), table.features.end(), 0);
    return table;
  }
  list_features(file, options_for(table, options, weights), table);
  const bool has_labels = table.label || !table.targets.empty();
  const bool infers_label = !has_labels && (!options.is_for_prediction ||
                                            (options.input_columns.empty() && has_spare_column(table, weights)));
  if (infers_label && !options.input_columns.empty())
    io::reject(file.name,
               "does not show which of its other columns to predict. Pass --targets or --label-column beside --inputs");
  if (table.features.size() < (infers_label ? 2U : 1U)) {
    io::reject(file.name,
               "has no columns of numbers beside its labels. Put each sample's values in its row, one in a "
               "column, or its image in a folder for its class");
  }
  if (!infers_label) return table;
  table.label = infer_label_column(file, table, options.task == Task::regression || weights.targets.count() > 0);
  table.is_label_guessed = true;
  std::erase(table.features, *table.label);
  return table;
}

}  // namespace ringfuse::data
