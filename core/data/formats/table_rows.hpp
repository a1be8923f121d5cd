#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/data/formats/table_header.hpp>

namespace ringfuse::data {

/// Collective. Parses a table whose columns are known: its features, and its label or its targets if it has either.
/// Throws InputError.
Samples read_table(OpenContext& context, const io::FileRange& file, const Table& table, SkippedRows& skipped);

/// Refuses a row such as ",," above a sample to predict. Without it, the later predictions would be shifted.
[[noreturn]] void reject_empty_cells(const std::string& file, const Table& table, std::int64_t line);

}  // namespace ringfuse::data
