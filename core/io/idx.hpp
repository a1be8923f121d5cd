#pragma once

#include <cstdint>
#include <filesystem>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::io {

/// Each rank unpacks a gzipped file into memory of its own, hence a limit. A plain file is mapped, and has none.
inline constexpr std::int64_t max_unpacked_idx_bytes = std::int64_t{8} << 30;

struct IdxArray {
  Shape shape;
  Bytes values;
};

/// Reads an IDX file of unsigned bytes. Whether it is gzipped is told by its content. Throws InputError.
IdxArray read_idx(const std::filesystem::path& path);

}  // namespace ringfuse::io
