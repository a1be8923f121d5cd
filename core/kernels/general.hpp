#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/functions.hpp>
#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/operand.hpp>

// The kernels behind the general ops, which work on strided tensors. Strides count elements. A kernel that is `exact`
// computes in fp64, which holds every int32, and stores integers through `saturated`.

namespace ringfuse::kernels {

/// Rounds toward zero, stops at the type's limits, and gives 0 for NaN.
template <class Integer>
RINGFUSE_FORMULA Integer saturated(double x) {
  constexpr double least = std::is_signed_v<Integer> ? INT32_MIN : 0;
  constexpr double most = std::is_signed_v<Integer> ? INT32_MAX : UINT8_MAX;
  return static_cast<Integer>(std::isnan(x) ? 0 : (x < least ? least : (x > most ? most : x)));
}

/// The most dimensions that may be left once those that continue each other in memory are merged.
inline constexpr int max_rank = 8;

/// Merged dimensions, innermost first. There are at least two.
struct Extents {
  int rank = 2;
  std::int64_t sizes[max_rank] = {1, 1, 1, 1, 1, 1, 1, 1};

  /// The product of the sizes from `dim` outward.
  RINGFUSE_FORMULA std::int64_t count(int dim = 0) const {
    std::int64_t product = 1;
    for (; dim < rank; ++dim) product *= sizes[dim];
    return product;
  }
};

struct StridedOperand {
  Operand first;
  std::int64_t strides[max_rank] = {};
  double constant = 0;  ///< Every value of an input without data.
};

/// out = formula(inputs), element by element. `out` may be an input with the same strides.
struct Map {
  static constexpr int max_inputs = 3;

  Formula formula;
  bool is_exact = false;
  int input_count = 0;
  Extents extents;
  StridedOperand out;
  StridedOperand inputs[max_inputs];
};

/// Copies bits between operands of one type, which do not overlap. Strides may be negative.
struct StridedCopy {
  Extents extents;
  StridedOperand from;
  StridedOperand to;

  /// Such a copy goes tile by tile, so that both its reads and its writes take whole cache lines.
  bool transposes() const {
    return to.strides[0] == 1 && from.strides[1] == 1 && from.strides[0] > 1 && extents.sizes[0] >= 8 &&
           extents.sizes[1] >= 8;
  }
};

enum class Fold : std::uint8_t { sum, max, min };

/// NaN wins in all three. With || in place of |, loops over it would not vectorise.
template <class T>
RINGFUSE_FORMULA T folded(Fold fold, T total, T term) {
  if (fold == Fold::sum) return total + term;
  const bool wins =
      static_cast<int>(fold == Fold::max ? term > total : term < total) | static_cast<int>(std::isnan(term));
  return wins ? term : total;
}

RINGFUSE_FORMULA float neutral_of(Fold fold) {
  return fold == Fold::sum ? 0 : (fold == Fold::max ? -INFINITY : INFINITY);
}

/// What a reduction computes. The last four compare each value with the `center` of its result.
enum class Statistic : std::uint8_t { sum, max, min, squared_deviations, exponentials, ties, first_match };

/// Calls `visit(fold, term)`. `fold` is a type whose `value` is a Fold, and `term` takes a value, its center and its
/// index. Only an exact kernel has `first_match`, and only one that is not has the other three with a center.
template <class T, class Visit>
RINGFUSE_FORMULA void with_statistic(Statistic statistic, const Visit& visit) {
  using Sum = std::integral_constant<Fold, Fold::sum>;
  using Min = std::integral_constant<Fold, Fold::min>;
  const auto itself = [](T x, T, T) { return x; };
  if (statistic == Statistic::sum) return visit(Sum(), itself);
  if (statistic == Statistic::max) return visit(std::integral_constant<Fold, Fold::max>(), itself);
  if (statistic == Statistic::min) return visit(Min(), itself);
  if constexpr (std::is_same_v<T, double>) {
    visit(Min(), [](T x, T center, T index) { return x == center || std::isnan(x) ? index : T{INFINITY}; });
  } else if (statistic == Statistic::squared_deviations) {
    visit(Sum(), [](T x, T center, T) { return (x - center) * (x - center); });
  } else if (statistic == Statistic::exponentials) {
    visit(Sum(), [](T x, T center, T) { return exponential(x - center); });
  } else {
    visit(Sum(), [](T x, T center, T) { return x == center ? 1.0F : 0.0F; });
  }
}

RINGFUSE_FORMULA Fold fold_of(Statistic statistic) {
  if (statistic == Statistic::max) return Fold::max;
  return statistic == Statistic::min || statistic == Statistic::first_match ? Fold::min : Fold::sum;
}

/// The statistic that joins the results of parts.
inline Statistic joining(Statistic statistic) {
  const Fold fold = fold_of(statistic);
  return fold == Fold::sum ? Statistic::sum : (fold == Fold::max ? Statistic::max : Statistic::min);
}

/// The sizes, or the strides, of a tensor seen as [outer, along, inner].
struct Axes {
  std::int64_t outer = 0;
  std::int64_t along = 0;
  std::int64_t inner = 0;

  RINGFUSE_FORMULA std::int64_t count() const { return outer * along * inner; }
  RINGFUSE_FORMULA std::int64_t offset(std::int64_t o, std::int64_t a, std::int64_t i) const {
    return o * outer + a * along + i * inner;
  }
};

/// Reduces `in` along its middle axis, which is not empty. Long axes are reduced in parts, which keeps sums accurate.
struct Reduce {
  Statistic statistic = Statistic::sum;
  bool is_exact = false;
  Axes sizes;
  Operand in;
  Axes strides;
  Operand center;  ///< Dense [outer, inner], as `out` is.
  Operand out;
  double divisor = 1;

  DType partial_type() const { return is_exact ? DType::fp64 : DType::fp32; }

  /// The same, but it leaves the results of its parts in `partials`.
  Reduce into(void* partials) const {
    return {statistic, is_exact, sizes, in, strides, center, {partials, partial_type()}};
  }

  /// The reduction that joins dense partials[outer, parts, inner].
  Reduce of_partials(void* partials, std::int64_t parts) const {
    const Axes dense{parts * sizes.inner, sizes.inner, 1};
    return {joining(statistic),
            is_exact,
            {sizes.outer, parts, sizes.inner},
            {partials, partial_type()},
            dense,
            {},
            out,
            divisor};
  }
};

/// Softmax, or its logarithm, of each row of a dense matrix.
struct Softmax {
  Operand in;
  Operand out;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool is_log = false;
};

/// It reads the forward pass's `out`, and not its `in`.
struct SoftmaxGradient {
  Softmax forward;
  Operand upstream;
  Operand gradient;

  /// `total` is the row's sum of `term`.
  static RINGFUSE_FORMULA float term(bool is_log, float y, float g) { return is_log ? g : g * y; }
  static RINGFUSE_FORMULA float formula(bool is_log, float y, float g, float total) {
    return is_log ? g - exponential(y) * total : y * (g - total);
  }
};

/// Indices into the middle axis of a table [outer, limit, inner].
struct Indices {
  const std::int32_t* values = nullptr;
  Axes sizes;
  Axes strides;
  std::int64_t limit = 0;

  RINGFUSE_FORMULA std::int64_t at(std::int64_t o, std::int64_t a, std::int64_t i) const {
    return values[strides.offset(o, a, i)];
  }
  RINGFUSE_FORMULA bool has(std::int64_t index) const { return index >= 0 && index < limit; }
};

/// out[o, a, i] = table[o, indices[o, a, i], i], bit for bit. `out` is dense. For an index out of range it gets all
/// bits but the sign set: NaN, or the largest integer.
struct Gather {
  Indices indices;
  Operand table;
  Axes strides;
  Operand out;

  /// Those bits, repeated for each element that fits.
  RINGFUSE_FORMULA std::uint32_t invalid_bits() const {
    if (out.type == DType::uint8) return 0xFFFFFFFFU;
    return out.type == DType::fp16 || out.type == DType::bf16 ? 0x7FFF7FFFU : 0x7FFFFFFFU;
  }
};

/// table[o, indices[o, a, i], i] += source[o, a, i]. Both are dense, and the order of additions follows from the sizes.
struct ScatterAdd {
  Indices indices;
  Operand source;
  float* table = nullptr;
  bool marks_invalid = false;  ///< An index out of range then makes table[o, 0, i] NaN. Otherwise it is passed over.
};

struct Sequence {
  std::int32_t* out = nullptr;
  std::int64_t start = 0;
  std::int64_t step = 1;

  RINGFUSE_FORMULA void operator()(std::int64_t i) const { out[i] = static_cast<std::int32_t>(start + i * step); }
};

using GeneralKernels = List<Map, StridedCopy, Reduce, Softmax, SoftmaxGradient, Gather, ScatterAdd, ForEach<Sequence>>;

}  // namespace ringfuse::kernels
