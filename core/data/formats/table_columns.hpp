#pragma once

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/input_spec.hpp>

// Which of a table's columns are the features, and which are the label or the targets. All here throws InputError if
// that is unclear.

namespace ringfuse::data {

/// Infers the columns of a file for which neither the weights nor an earlier file give them.
Table find_columns(const io::FileRange& file, const DataOptions& options, const InputSpec& weights);

/// Lists the features, and the label or the targets if a flag or a name gives them. Without --inputs, the features are
/// all other columns but row ids, free text and --ignore-columns.
void list_features(const io::FileRange& file, const DataOptions& options, Table& table);

/// The columns that a flag gives, each by its name, its number, or as the first or last of `table.features`.
Columns stated_columns(const io::FileRange& file, const Table& table, const std::vector<std::string>& stated,
                       std::string_view flag);

/// Finds the label among `columns` by its name.
std::optional<std::int32_t> label_by_name(const io::FileRange& file, const Table& table, const Columns& columns);

/// Throws if a target or the label is among the features.
void require_distinct_roles(const io::FileRange& file, const Table& table);

/// Matches names such as "pixel0", or "1x1" for a row and a column.
bool are_names_of_pixels(const std::vector<std::string>& names);

}  // namespace ringfuse::data
