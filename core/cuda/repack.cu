#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

// One block per tile of a piece. The table of pieces travels in the launch's parameters, so nothing is copied first.

namespace ringfuse::cuda {
namespace {

using Piece = kernels::Repack::Piece;

constexpr int tile_size = block_size * wide;

struct Conversion {
  DType from;
  DType to;
  kernels::Scale scale;
};

template <int Capacity>
struct Table {
  Piece pieces[Capacity];
  std::int64_t end_tile[Capacity];
};

__device__ std::int64_t load_integer(Operand from, std::int64_t index) {
  if (from.type == DType::int8) return static_cast<const std::int8_t*>(from.data)[index];
  if (from.type == DType::int16) return static_cast<const std::int16_t*>(from.data)[index];
  if (from.type == DType::int32) return static_cast<const std::int32_t*>(from.data)[index];
  if (from.type == DType::int64) return static_cast<const std::int64_t*>(from.data)[index];
  return static_cast<const std::uint8_t*>(from.data)[index];
}

__device__ void store_integer(Operand to, std::int64_t index, std::int64_t value) {
  if (to.type == DType::int16) {
    static_cast<std::int16_t*>(to.data)[index] = static_cast<std::int16_t>(value);
  } else if (to.type == DType::int32) {
    static_cast<std::int32_t*>(to.data)[index] = static_cast<std::int32_t>(value);
  } else if (to.type == DType::int64) {
    static_cast<std::int64_t*>(to.data)[index] = value;
  } else {
    static_cast<std::uint8_t*>(to.data)[index] = static_cast<std::uint8_t>(value);
  }
}

template <int Width>
__device__ void scale_floats(Operand from, Operand to, std::int64_t index, kernels::Scale scale) {
  Group<Width> group = load<Width>(from, index);
  for (int lane = 0; lane < Width; ++lane) group[lane] = scale(group[lane]);
  store(to, index, group);
}

__device__ void repack_tile(Piece piece, std::int64_t begin, Conversion conversion) {
  const Operand from{const_cast<void*>(piece.from), conversion.from};
  const Operand to{piece.to, conversion.to};
  const bool floats = to.type == DType::fp32 || to.type == DType::fp16 || to.type == DType::bf16;
  const bool aligned =
      (reinterpret_cast<std::uintptr_t>(from.data) | reinterpret_cast<std::uintptr_t>(to.data)) % 16 == 0;
  if (floats && aligned && begin + tile_size <= piece.count) {
    return scale_floats<wide>(from, to, begin + threadIdx.x * wide, conversion.scale);
  }
  for (std::int64_t i = begin + threadIdx.x; i < piece.count && i < begin + tile_size; i += block_size) {
    if (floats) {
      scale_floats<1>(from, to, i, conversion.scale);
    } else if (to.type == DType::fp64) {
      static_cast<double*>(to.data)[i] = conversion.scale(static_cast<const double*>(from.data)[i]);
    } else {
      store_integer(to, i, conversion.scale(load_integer(from, i)));
    }
  }
}

template <int Capacity>
__global__ void repack_kernel(Table<Capacity> table, std::int64_t tiles, Conversion conversion) {
  int piece = 0;
  for (std::int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    while (Capacity > 1 && tile >= table.end_tile[piece]) ++piece;
    const std::int64_t first_tile = piece > 0 ? table.end_tile[piece - 1] : 0;
    repack_tile(table.pieces[piece], (tile - first_tile) * tile_size, conversion);
  }
}

template <int Capacity>
void launch_tables(const Queue& queue, const kernels::Repack& repack) {
  for (std::size_t next = 0; next < repack.pieces.size();) {
    Table<Capacity> table{};
    std::int64_t tiles = 0;
    for (int place = 0; place < Capacity && next < repack.pieces.size(); ++place) {
      table.pieces[place] = repack.pieces[next++];
      table.end_tile[place] = tiles += divide_up(table.pieces[place].count, tile_size);
    }
    launch(queue, tiles, block_size, repack_kernel<Capacity>, table, tiles,
           Conversion{repack.from, repack.to, repack.scale});
  }
}

}  // namespace

void execute(const Queue& queue, const kernels::Repack& repack) {
  if (repack.pieces.size() == 1) return launch_tables<1>(queue, repack);
  launch_tables<120>(queue, repack);  // A kernel's parameters are limited to 4 KiB.
}

}  // namespace ringfuse::cuda
