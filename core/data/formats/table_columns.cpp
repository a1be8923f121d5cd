#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/names.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

using Columns = std::vector<std::int32_t>;

/// All but those that number or name the rows.
Columns columns_with_data(const TableColumns& table) {
  Columns columns;
  for (std::int32_t column = 0; column < table.width; ++column) {
    const std::string family = table.names.empty() ? "values" : family_of(table.names[column]);
    const bool names_rows = io::is_among(family, {"id ", "index ", "idx ", "unnamed # ", "image id ", "sample id ",
                                                  "row id ", "filename ", "file name "}) ||
                            (column == 0 && !table.names.empty() && table.names[0].empty());
    if (!names_rows) columns.push_back(column);
  }
  return columns;
}

std::int32_t stated_label(const io::Extent& file, const TableColumns& table, const Columns& columns,
                          const std::string& stated) {
  const auto named = std::ranges::find(table.names, io::lower_case(stated), io::lower_case);
  const auto number = io::to_number(stated);
  if (number && *number >= 1 && *number <= table.width && *number == std::floor(*number))
    return static_cast<std::int32_t>(*number) - 1;
  if (named != table.names.end()) return static_cast<std::int32_t>(named - table.names.begin());
  if (stated == "first" || stated == "last") return stated == "first" ? columns.front() : columns.back();
  io::refuse(file.name, fmt::format("has no column {}. Give --label-column a name from its header, a number from 1 to "
                                    "{}, first or last",
                                    io::quoted(stated), table.width));
}

[[noreturn]] void refuse_ambiguous(const io::Extent& file, const TableColumns& table, std::int32_t one,
                                   std::int32_t other) {
  io::refuse(file.name, fmt::format("does not show whether its label is {} or {}. Pass --label-column with a name, a "
                                    "number, first or last",
                                    table.describe(one), table.describe(other)));
}

/// By its name, or as the one at either end that is not named like the rest.
std::optional<std::int32_t> named_label(const io::Extent& file, const TableColumns& table, const Columns& columns) {
  if (table.names.empty()) return std::nullopt;
  const auto likeness = [&](std::int32_t column) { return likeness_to_label(table.names[column]); };
  const std::int32_t best = std::ranges::max(columns, {}, likeness);
  const bool is_a_coordinate = likeness(best) == 1 && std::ranges::count(table.names, "x", io::lower_case) > 0;
  if (likeness(best) > 0 && !is_a_coordinate) {
    for (const std::int32_t column : columns) {
      if (column != best && likeness(column) == likeness(best)) refuse_ambiguous(file, table, best, column);
    }
    return best;
  }
  const auto family = [&](std::int32_t column) { return family_of(table.names[column]); };
  const std::string usual = family(columns[1]);
  const std::int64_t alike = std::ranges::count(columns, usual, family);
  if (columns.size() < 3 || alike < std::ssize(columns) - 1) return std::nullopt;
  if (family(columns.front()) != usual) return columns.front();
  if (family(columns.back()) != usual) return columns.back();
  if (usual.starts_with("pixel")) {
    io::refuse(file.name, "has only pixels, and no label. Name a file with labels, or pass --label-column");
  }
  return std::nullopt;
}

/// The values of a column, as long as they are few enough to be classes.
class Tally {
 public:
  void add(std::string_view cell) {
    if (rows_with_.size() <= most) ++rows_with_[std::string(cell.substr(0, 256))];
    ++rows_;
  }

  /// 0 if they cannot be labels.
  int likeness() const {
    std::set<double> numbers;
    std::int64_t words = 0;
    for (const auto& [cell, rows] : rows_with_) {
      const auto number = io::to_number(cell, /*allows_decimal_comma=*/true);
      if (number && (*number < 0 || *number != std::floor(*number))) return 0;
      if (number) numbers.insert(*number);
      if (!number) words += rows;
    }
    if (rows_with_.size() < 2 || rows_with_.size() > most) return 0;
    if (2 * words > rows_) return std::ssize(rows_with_) < rows_ ? 3 : 0;
    const double gaps = *numbers.rbegin() + 1 - static_cast<double>(numbers.size()) - (numbers.contains(0) ? 0 : 1);
    const bool counts_rows = std::ssize(numbers) == rows_ && rows_ > 16;
    return counts_rows || gaps > std::max(16.0, static_cast<double>(numbers.size())) ? 0 : gaps == 0 ? 2 : 1;
  }

 private:
  static constexpr std::size_t most = 1 << 16;

  std::map<std::string, std::int64_t> rows_with_;
  std::int64_t rows_ = 0;
};

/// All rows are read, since they may be sorted by class.
std::int32_t likelier_end(const io::Extent& file, const TableColumns& table, const Columns& columns) {
  Tally first;
  Tally last;
  for (io::CsvReader reader = read_rows(file, table.delimiter); reader.next();) {
    if (reader.line() < table.first_line || std::ssize(reader.cells()) != table.width) continue;
    first.add(reader.cells()[columns.front()]);
    last.add(reader.cells()[columns.back()]);
  }
  if (first.likeness() == last.likeness()) refuse_ambiguous(file, table, columns.front(), columns.back());
  return first.likeness() > last.likeness() ? columns.front() : columns.back();
}

bool match_by_name(TableColumns& table, const TableColumns& model) {
  std::map<std::string, std::int32_t> column_named;
  for (std::int32_t column = 0; column < std::ssize(table.names); ++column)
    column_named.emplace(io::lower_case(table.names[column]), column);
  if (model.names.empty() || column_named.empty() || column_named.size() < table.names.size()) return false;
  Columns features;
  for (const std::int32_t column : model.features) {
    const auto found = column_named.find(io::lower_case(model.names[column]));
    if (found == column_named.end()) return false;
    features.push_back(found->second);
  }
  table.features = features;
  const auto label = column_named.find(io::lower_case(model.names[model.label.value_or(0)]));
  if (label != column_named.end()) table.label = label->second;
  return table.label || columns_with_data(table).size() == features.size();
}

}  // namespace

std::string TableColumns::describe(std::int32_t column) const {
  return fmt::format("column {}{}", column + 1, names.empty() ? "" : " (" + io::quoted(names[column]) + ")");
}

io::CsvReader read_rows(const io::Extent& file, char delimiter) {
  return {io::unpacked(file.source(), file.name), file.name, delimiter};
}

TableColumns find_columns(const io::Extent& file, const std::string& label_column) {
  TableColumns table = read_table_header(file, label_column);
  table.features = columns_with_data(table);
  const Columns& columns = table.features;
  if (columns.empty() || (columns.size() < 2 && label_column.empty())) {
    io::refuse(file.name,
               "has no columns beside its labels and the names of its rows. Put each sample's values in its "
               "row, or its image in a folder for its class");
  }
  table.label =
      label_column.empty() ? named_label(file, table, columns) : stated_label(file, table, columns, label_column);
  if (!table.label) table.label = likelier_end(file, table, columns);
  std::erase(table.features, *table.label);
  return table;
}

TableColumns find_columns_like(const io::Extent& file, const TableColumns& model) {
  const std::int32_t model_label = model.label.value_or(0);
  TableColumns table = read_table_header(file, model.names.empty() ? "" : model.names[model_label]);
  if (match_by_name(table, model)) return table;
  const Columns columns = columns_with_data(table);
  table.features = columns;
  if (columns.size() == model.features.size()) return table;
  if (columns.size() != model.features.size() + 1) {
    io::refuse(file.name,
               fmt::format("has {} columns of data, but the first training file has {}. Use files of one data set",
                           columns.size(), model.features.size() + 1));
  }
  table.label = named_label(file, table, columns);
  if (!table.label)
    table.label = columns[std::ranges::lower_bound(model.features, model_label) - model.features.begin()];
  std::erase(table.features, *table.label);
  return table;
}

}  // namespace ringfuse::data
