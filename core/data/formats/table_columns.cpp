#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/formats/table_label.hpp>
#include <ringfuse/core/data/names.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// As in "PassengerId".
bool is_index_name(const std::string& name) {
  return name.empty() || (family_of(name).ends_with(" id ") && likeness_to_label(name) == 0);
}

/// All but those that number or name the rows.
Columns columns_with_data(const TableColumns& table) {
  Columns columns;
  for (std::int32_t column = 0; column < table.width; ++column) {
    const std::string family = table.names.empty() ? "values" : family_of(table.names[column]);
    const bool names_rows =
        io::is_among(family, {"id ", "index ", "idx ", "unnamed # ", "image id ", "sample id ", "row id ", "filename ",
                              "file name "}) ||
        (column == 0 && (table.starts_with_index || (!table.names.empty() && is_index_name(table.names[0]))));
    if (!names_rows) columns.push_back(column);
  }
  return columns;
}

/// Returns false if the names are of no use, as when one file counts its pixels from 0 and the other from 1.
bool match_by_name(const io::Extent& file, TableColumns& table, const TableColumns& model) {
  std::map<std::string, std::int32_t> column_named;
  for (std::int32_t column = 0; column < std::ssize(table.names); ++column)
    column_named.emplace(io::lower_case(table.names[column]), column);
  if (model.names.empty() || column_named.empty() || column_named.size() < table.names.size()) return false;
  std::optional<std::string> missing;
  for (const std::int32_t column : model.features) {
    const auto found = column_named.find(io::lower_case(model.names[column]));
    if (found != column_named.end()) {
      table.features.push_back(found->second);
    } else if (!missing) {
      missing = model.names[column];
    }
  }
  if (missing) {
    if (table.features.empty() || std::ranges::is_sorted(table.features)) return false;
    io::refuse(file.name,
               fmt::format("has no column {}, and its others are in another order than in the first training "
                           "file. Name them alike",
                           io::quoted(*missing)));
  }
  if (const auto label = column_named.find(io::lower_case(model.names[model.label.value_or(0)]));
      label != column_named.end())
    table.label = label->second;
  for (std::int32_t column = 0; column < table.width && !table.label; ++column) {
    if (likeness_to_label(table.names[column]) > 0 && std::ranges::count(table.features, column) == 0)
      table.label = column;
  }
  return true;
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
  if (!table.label) table.label = label_by_values(file, table, columns);
  std::erase(table.features, *table.label);
  return table;
}

TableColumns find_columns_like(const io::Extent& file, const TableColumns& model) {
  const std::int32_t model_label = model.label.value_or(0);
  TableColumns table = read_table_header(file, model.names.empty() ? "" : model.names[model_label]);
  if (match_by_name(file, table, model)) return table;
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
