#pragma once

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/input_spec.hpp>

// Which of a table's columns are the features, and which is the label. Both throw InputError if that is unclear.

namespace ringfuse::data {

/// Infers the columns of the first training file.
Table find_columns(const io::FileRange& file, const DataOptions& options);

/// Matches a later file's columns to `wanted`. The label is unset if the file has none. `origin` says where `wanted` is
/// from, for messages.
Table find_columns_like(const io::FileRange& file, const DataOptions& options, const ColumnSpec& wanted,
                        const std::string& origin);

/// Matches names such as "pixel0", or "1x1" for a row and a column.
bool are_names_of_pixels(const std::vector<std::string>& names);

}  // namespace ringfuse::data
