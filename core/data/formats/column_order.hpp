#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/data/formats/table_header.hpp>

// Checks for columns that are matched to a model's inputs by their position, since one side has no names. All here
// throws InputError.

namespace ringfuse::data {

/// For a file that has just the inputs. If training reordered them, it could have either order.
void require_one_order(const std::string& file, const ColumnSpec& trained, const std::string& origin);

/// Applies that rule to rows of features from an array, or else the numbers of --inputs. Returns whether it used those.
bool order_array_columns(const OpenContext& context, Samples& samples);

/// Whether the weights take the table's columns as features by their position, and no flag gives them.
bool is_read_by_position(const OpenContext& context, const Table& table);

/// Throws if the first rows of such a table suggest another reading.
void require_plausible_positions(const OpenContext& context, const io::FileRange& file, const Table& table);

}  // namespace ringfuse::data
