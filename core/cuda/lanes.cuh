#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/kernels/general.hpp>
#include <ringfuse/core/shape.hpp>

// In the general kernels a thread takes up to eight values of a row, its lanes. Where sizes and addresses allow, they
// are packed: neighbours, moved in vector accesses. Otherwise they are spread over the row, so that neighbouring
// threads still touch neighbouring values, and eight loads are in flight. So one kernel serves every layout and type.

namespace ringfuse::cuda {

/// Which values of a row a thread takes: first, first + spacing, and so on.
struct Lanes {
  std::int64_t first;
  std::int64_t spacing;
  std::int64_t row_size;
  bool is_packed;

  __device__ std::int64_t column(int lane) const { return first + lane * spacing; }
  __device__ bool has(int lane) const { return column(lane) < row_size; }
};

/// How a row is shared among threads.
struct RowSplit {
  std::int64_t size = 0;
  std::int64_t groups = 0;
  bool is_packed = false;

  RowSplit(std::int64_t row_size, bool may_pack)
      : size(row_size), groups(divide_up(row_size, wide)), is_packed(may_pack && row_size % wide == 0) {}

  __device__ Lanes lanes_of(std::int64_t group) const {
    return {is_packed ? group * wide : group, is_packed ? 1 : groups, size, is_packed};
  }
};

/// Whether rows with this stride between their values can be packed, if each starts a multiple of `row_strides` in.
inline bool can_pack(Operand first, std::int64_t stride, std::int64_t row_strides) {
  const auto alignment = static_cast<std::uintptr_t>(std::min<std::int64_t>(wide * size_of(first.type), 16));
  return stride == 0 ||
         (stride == 1 && row_strides % wide == 0 && reinterpret_cast<std::uintptr_t>(first.data) % alignment == 0);
}

/// Returns `number` modulo `size`, and leaves the quotient. A division of 64 bits takes several times as long.
inline __device__ std::int64_t split_off(std::int64_t& number, std::int64_t size) {
  const std::int64_t whole = number;
  const bool is_short = (whole | size) >> 32 == 0;
  number = whole < size
               ? 0
               : (is_short ? static_cast<std::uint32_t>(whole) / static_cast<std::uint32_t>(size) : whole / size);
  return whole - number * size;
}

/// Calls `visit` with a pointer of the operand's type.
template <class Value, class Visit>
__device__ void with_pointer(Operand operand, const Visit& visit) {
  if (operand.type == DType::fp32) return visit(static_cast<float*>(operand.data));
  if (operand.type == DType::bf16) return visit(static_cast<__nv_bfloat16*>(operand.data));
  if (operand.type == DType::fp16) return visit(static_cast<__half*>(operand.data));
  if (operand.type == DType::uint8) return visit(static_cast<std::uint8_t*>(operand.data));
  if constexpr (std::is_same_v<Value, double>) {
    if (operand.type == DType::fp64) return visit(static_cast<double*>(operand.data));
  }
  visit(static_cast<std::int32_t*>(operand.data));
}

template <class Value, class Stored>
__device__ Value decoded(Stored stored) {
  if constexpr (std::is_arithmetic_v<Stored>) {
    return static_cast<Value>(stored);
  } else {
    return detail::to_float(stored);
  }
}

template <class Stored, class Value>
__device__ Stored encoded(Value value) {
  if constexpr (std::is_same_v<Value, float>) {
    return detail::from_float<Stored>(value);
  } else if constexpr (std::is_integral_v<Stored>) {
    return kernels::saturated<Stored>(value);
  } else if constexpr (std::is_same_v<Stored, double>) {
    return value;
  } else {
    return detail::from_float<Stored>(static_cast<float>(value));
  }
}

template <class Value>
struct LaneValues {
  Value values[wide];

  __device__ Value& operator[](int lane) { return values[lane]; }
  __device__ void fill(Value value) {
    for (Value& each : values) each = value;
  }

  /// The row starts `offset` elements into the operand. A lane that the row lacks repeats the first.
  __device__ void read(Operand from, std::int64_t offset, std::int64_t stride, const Lanes& lanes) {
    with_pointer<Value>(from, [&](const auto* data) {
      if (stride == 0) return fill(decoded<Value>(data[offset]));
      if constexpr (std::is_same_v<Value, float>) {
        if (lanes.is_packed) {
          const Group<wide> group = load<wide>(data, offset + lanes.first);
          for (int lane = 0; lane < wide; ++lane) values[lane] = group[lane];
          return;
        }
      }
      for (int lane = 0; lane < wide; ++lane)
        values[lane] = decoded<Value>(data[offset + lanes.column(lanes.has(lane) ? lane : 0) * stride]);
    });
  }

  __device__ void write(Operand to, std::int64_t offset, std::int64_t stride, const Lanes& lanes) const {
    with_pointer<Value>(to, [&](auto* data) {
      if constexpr (std::is_same_v<Value, float>) {
        if (lanes.is_packed) {
          Group<wide> group;
          for (int lane = 0; lane < wide; ++lane) group[lane] = values[lane];
          return store(data, offset + lanes.first, group);
        }
      }
      for (int lane = 0; lane < wide; ++lane) {
        if (lanes.has(lane))
          data[offset + lanes.column(lane) * stride] = encoded<std::remove_pointer_t<decltype(data)>>(values[lane]);
      }
    });
  }
};

/// Sixteen bytes that move in one access.
struct alignas(16) WideWord {
  std::uint32_t parts[4];
};

}  // namespace ringfuse::cuda
