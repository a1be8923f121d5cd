#include <algorithm>
#include <array>
#include <type_traits>

#include <ringfuse/core/cpu/blocks.hpp>
#include <ringfuse/core/cpu/general_executors.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::Map;

constexpr std::int64_t map_block_size = 512;

/// The formulas' loops take a multiple of this many values. Loops for the rest would triple their code.
constexpr std::int64_t map_lanes = 16;

template <class Value>
struct MapInputs {
  std::array<const Value*, Map::max_inputs> values{};
  std::array<Prefetcher, Map::max_inputs + 1> later{};  ///< The last is for the output.
};

template <class Value>
void formula_loop(const kernels::Formula& formula, const MapInputs<Value>& inputs, Value* out, std::int64_t count) {
  kernels::with_formula<Value>(formula, [&inputs, out, count](auto function) {
    const Value* x = inputs.values[0];
    const Value* y = inputs.values[1];
    const Value* z = inputs.values[2];
    const auto later = inputs.later;
    for (std::int64_t start = 0; start < count; start += map_lanes) {
      for (const Prefetcher& each : later) each.fetch(start);
#pragma omp simd
      for (std::int64_t i = 0; i < map_lanes; ++i)
        out[start + i] = function((x + start)[i], (y + start)[i], (z + start)[i]);
    }
  });
}

[[gnu::noinline]] void apply_formula(Simd simd, const kernels::Formula& formula, const MapInputs<float>& in, float* out,
                                     std::int64_t count) {
  vectorized(simd, [&] { formula_loop(formula, in, out, count); });
}

void apply_formula(Simd /*simd*/, const kernels::Formula& formula, const MapInputs<double>& in, double* out,
                   std::int64_t count) {
  formula_loop(formula, in, out, count);
}

/// One thread's part of a map.
template <class Value>
class MapWorker {
 public:
  MapWorker(Simd simd, const Map& map) : simd_(simd), map_(map) {
    for (Prefetcher& each : in_.later)
      each.first = reinterpret_cast<const char*>(this);  // A null one costs a page walk.
  }

  [[gnu::noinline]] void run(BlockGrid grid, Range numbers) {
    for (int i = 0; i < map_.input_count; ++i) {
      if (map_.inputs[i].first) continue;
      std::fill_n(buffers_[i].data(), grid.rows * grid.columns, static_cast<Value>(map_.inputs[i].constant));
      in_.values[i] = buffers_[i].data();
    }
    const auto enter = [&](std::int64_t matrix) {
      out_ = matrix_at(map_.extents, map_.out, matrix);
      for (int i = 0; i < map_.input_count; ++i) {
        if (map_.inputs[i].first) inputs_[i] = matrix_at(map_.extents, map_.inputs[i], matrix);
      }
    };
    grid.for_each(map_.extents, numbers, enter, [&](Range rows, Range columns) { run_block(rows, columns); });
  }

 private:
  using Buffer = std::array<Value, map_block_size>;

  static StridedBlock block_of(Operand matrix, const kernels::StridedOperand& operand, Range rows, Range columns) {
    const std::int64_t offset = rows.begin * operand.strides[1] + columns.begin * operand.strides[0];
    return {matrix + offset, rows.size, columns.size, operand.strides[1], operand.strides[0]};
  }

  void run_block(Range rows, Range columns) {
    for (int i = 0; i < map_.input_count; ++i) {
      if (!map_.inputs[i].first) continue;
      const StridedBlock block = block_of(inputs_[i], map_.inputs[i], rows, columns);
      // A broadcast input often has the same block again.
      if (block.first.data == read_[i].first.data && block.columns == read_[i].columns && block.rows <= read_[i].rows)
        continue;
      in_.values[i] = read_block(simd_, block, buffers_[i].data());
      in_.later[i] = {block, map_.extents.sizes[0]};
      read_[i] = block;
    }
    for (int i = map_.input_count; i < Map::max_inputs; ++i) in_.values[i] = in_.values[0];
    const StridedBlock block = block_of(out_, map_.out, rows, columns);
    in_.later.back() = {block, map_.extents.sizes[0]};
    const bool is_direct = std::is_same_v<Value, float> && block.first.type == DType::fp32 && block.is_dense();
    Value* out = is_direct ? static_cast<Value*>(block.first.data) : results_.data();
    compute(out, rows.size * columns.size);
    if (!is_direct) write_block(simd_, out, block);
  }

  void compute(Value* out, std::int64_t count) const {
    const std::int64_t whole = count - count % map_lanes;
    if (whole > 0) apply_formula(simd_, map_.formula, in_, out, whole);
    if (whole == count) return;
    std::array<std::array<Value, map_lanes>, Map::max_inputs> rest{};
    for (int i = 0; i < map_.input_count; ++i) std::copy(in_.values[i] + whole, in_.values[i] + count, rest[i].data());
    apply_formula(simd_, map_.formula, MapInputs<Value>{{rest[0].data(), rest[1].data(), rest[2].data()}, in_.later},
                  rest[0].data(), map_lanes);
    std::copy_n(rest[0].data(), count - whole, out + whole);
  }

  alignas(64) std::array<Buffer, Map::max_inputs> buffers_;
  Buffer results_;
  Simd simd_;
  const Map& map_;
  Operand out_;  ///< The current matrix, as for `inputs_`.
  std::array<Operand, Map::max_inputs> inputs_;
  std::array<StridedBlock, Map::max_inputs> read_;  ///< The blocks that `in_` holds.
  MapInputs<Value> in_;
};

}  // namespace

void execute(const Team& team, const Map& map) {
  const std::int64_t columns = std::min(map.extents.sizes[0], map_block_size);
  const BlockGrid grid{std::min(map.extents.sizes[1], map_block_size / columns), columns};
  team.parallel_for(grid.count(map.extents), grid.rows * grid.columns, [&](Range numbers) {
    if (map.is_exact) return MapWorker<double>(team.simd, map).run(grid, numbers);
    MapWorker<float>(team.simd, map).run(grid, numbers);
  });
}

}  // namespace ringfuse::cpu
