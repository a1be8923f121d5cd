#pragma once

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/input_spec.hpp>

namespace ringfuse::data {

/// The columns that the weights or an earlier file have fixed.
struct KnownColumns {
  const ColumnSpec& columns;
  const std::vector<std::string>& targets;  ///< Their names; empty unless it is a regression.
  std::string origin;                       ///< For messages.
};

/// Matches a later file's columns to the known ones. The label and the targets are unset if the file has none, or only
/// blanks in them. Throws InputError if the file or the flags do not fit.
Table find_columns_like(const io::FileRange& file, const DataOptions& options, const KnownColumns& known);

}  // namespace ringfuse::data
