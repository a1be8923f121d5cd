#pragma once

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/input_spec.hpp>

// Which of a table's columns are the features, and which is the label. Both throw InputError if that is unclear.

namespace ringfuse::data {

/// For the table that training starts from.
Table find_columns(const io::Extent& file, const Request& request);

/// For any later one. The label is unset if the file has none. `origin` says where `wanted` is from.
Table find_columns_like(const io::Extent& file, const Request& request, const ColumnSpec& wanted,
                        const std::string& origin);

/// As "pixel0", or "1x1" for a row and a column.
bool are_names_of_pixels(const std::vector<std::string>& names);

}  // namespace ringfuse::data
