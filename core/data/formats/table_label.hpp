#pragma once

#include <ringfuse/core/data/formats/table_columns.hpp>

// Which of a table's `columns` holds the label. All throw InputError if that is unclear.

namespace ringfuse::data {

using Columns = std::vector<std::int32_t>;

std::int32_t stated_label(const io::Extent& file, const TableColumns& table, const Columns& columns,
                          const std::string& stated);

/// By its name, or as the one at either end that is not named like the rest.
std::optional<std::int32_t> named_label(const io::Extent& file, const TableColumns& table, const Columns& columns);

/// The only end whose values could be classes.
std::int32_t label_by_values(const io::Extent& file, const TableColumns& table, const Columns& columns);

}  // namespace ringfuse::data
