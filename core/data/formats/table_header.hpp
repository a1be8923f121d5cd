#pragma once

#include <ringfuse/core/data/formats/table_columns.hpp>

namespace ringfuse::data {

/// Finds the delimiter, the width, the names and the first sample from the top of a file. A row that has
/// `label_name` in it is a header. Throws InputError.
TableColumns read_table_header(const io::Extent& file, const std::string& label_name);

/// 0 for a name that is not usual for a label, and more for a surer one.
int likeness_to_label(std::string_view name);

/// A number, or 1 and 0 for true and false.
std::optional<double> value_of_cell(std::string_view cell, bool allows_decimal_comma = true);

/// Whether the row is a title or a header again, as in files that were joined with cat.
bool repeats_the_top(const TableColumns& table, const std::vector<std::string_view>& cells);

}  // namespace ringfuse::data
