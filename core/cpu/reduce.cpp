#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>
#include <vector>

#include <ringfuse/core/cpu/blocks.hpp>
#include <ringfuse/core/cpu/general_executors.hpp>

// The order in which values are combined follows from the sizes alone. No running total takes more than `longest_run`
// terms: a longer axis is reduced in parts, and their results are reduced again.

namespace ringfuse::cpu {
namespace {

using kernels::Fold;
using kernels::Reduce;

constexpr std::int64_t reduce_block_size = 2048;
constexpr std::int64_t longest_run = 128;

/// The lanes are spelled out, so that every SIMD level keeps the same order.
constexpr std::int64_t reduce_lanes = 16;

/// Calls `loops(fold, term)`. Exact reductions are rare, so they are compiled for one SIMD level only.
template <class Value, class Loops>
void with_statistic_at(Simd simd, kernels::Statistic statistic, const Loops& loops) {
  if constexpr (std::is_same_v<Value, float>) {
    vectorized(simd, [&] { kernels::with_statistic<Value>(statistic, loops); });
  } else {
    kernels::with_statistic<Value>(statistic, loops);
  }
}

/// As `kernels::folded`. Its choices, when nested, become branches, and those do not vectorise.
template <Fold Kind, class Value>
Value fold_pair(Value total, Value term) {
  if constexpr (Kind == Fold::sum || !std::is_same_v<Value, float>) {
    return kernels::folded(Kind, total, term);
  } else {
    const auto mask_of = [](bool is_true) { return -static_cast<std::int32_t>(is_true); };
    const std::int32_t wins = mask_of(Kind == Fold::max ? term > total : term < total) | mask_of(std::isnan(term));
    return std::bit_cast<float>((std::bit_cast<std::int32_t>(term) & wins) |
                                (std::bit_cast<std::int32_t>(total) & ~wins));
  }
}

/// Folds the upper half of `Count` totals into the lower, until one is left.
template <Fold Kind, std::int64_t Count, class Value>
Value fold_halves(const Value* totals) {
  if constexpr (Count == 1) {
    return totals[0];
  } else {
    std::array<Value, Count / 2> halved;
#pragma omp simd
    for (std::int64_t i = 0; i < Count / 2; ++i) halved[i] = fold_pair<Kind>(totals[i], totals[i + Count / 2]);
    return fold_halves<Kind, Count / 2>(halved.data());
  }
}

/// Folds term(0) to term(count - 1).
template <Fold Kind, class Value, class Term>
Value fold_row(std::int64_t count, const Term& term, const Prefetcher& later, std::int64_t place) {
  const auto both = [](Value a, Value b) { return fold_pair<Kind>(a, b); };
  Value total = kernels::neutral_of(Kind);
  std::int64_t start = 0;
  if (count >= reduce_lanes) {
    std::array<Value, reduce_lanes> totals;
    totals.fill(total);
    // Four terms meet first, so that only one step in four waits for the one before.
    for (; start + 4 * reduce_lanes <= count; start += 4 * reduce_lanes) {
      for (std::int64_t line = 0; line < 4; ++line) later.fetch(place + start + line * reduce_lanes);
#pragma omp simd
      for (std::int64_t lane = 0; lane < reduce_lanes; ++lane) {
        const auto at = [&](std::int64_t vector) { return term(start + vector * reduce_lanes + lane); };
        totals[lane] = both(totals[lane], both(both(at(0), at(1)), both(at(2), at(3))));
      }
    }
#pragma GCC unroll 1
    for (; start + reduce_lanes <= count; start += reduce_lanes) {
      later.fetch(place + start);
#pragma omp simd
      for (std::int64_t lane = 0; lane < reduce_lanes; ++lane) totals[lane] = both(totals[lane], term(start + lane));
    }
    total = fold_halves<Kind, reduce_lanes>(totals.data());
  }
#pragma GCC unroll 1
  for (; start < count; ++start) total = both(total, term(start));
  return total;
}

/// Dense rows of values, with a center and a total for each row or for each value.
template <class Value>
struct FoldJob {
  const Value* values;
  Range rows;
  Range columns;
  const Value* centers;
  Value* totals;
  Prefetcher later;
};

template <class Value>
[[gnu::noinline]] void fold_rows(Simd simd, kernels::Statistic statistic, const FoldJob<Value>& given) {
  with_statistic_at<Value>(simd, statistic, [&given](auto fold, auto term) {
    const FoldJob<Value> job = given;
    for (std::int64_t row = 0; row < job.rows.size; ++row) {
      const std::int64_t place = row * job.columns.size;
      const auto of_column = [&, x = job.values + place, center = job.centers[row]](std::int64_t i) {
        return term(x[i], center, static_cast<Value>(job.columns.begin + i));
      };
      job.totals[row] =
          kernels::folded(fold, job.totals[row], fold_row<fold, Value>(job.columns.size, of_column, job.later, place));
    }
  });
}

/// Folds each value into a total of its own.
template <class Value>
[[gnu::noinline]] void fold_columns(Simd simd, kernels::Statistic statistic, const FoldJob<Value>& given) {
  with_statistic_at<Value>(simd, statistic, [&given](auto fold, auto term) {
    const FoldJob<Value> job = given;
    const auto fold_value = [&](std::int64_t i) {
      const std::int64_t row = job.rows.begin + i / job.columns.size;
      job.totals[i] = fold_pair<fold>(job.totals[i], term(job.values[i], job.centers[i], static_cast<Value>(row)));
    };
    const std::int64_t count = job.rows.size * job.columns.size;
    std::int64_t start = 0;
    for (; start + reduce_lanes <= count; start += reduce_lanes) {
      job.later.fetch(start);
#pragma omp simd
      for (std::int64_t lane = 0; lane < reduce_lanes; ++lane) fold_value(start + lane);
    }
    for (std::int64_t lane = 0; lane < count % reduce_lanes; ++lane) fold_value(start + lane);
  });
}

/// One pass over the input. It writes out[outer, parts, inner].
template <class Value>
class ReducePass {
 public:
  ReducePass(Simd simd, const Reduce& reduce) : simd_(simd), reduce_(reduce), sizes_(reduce.sizes) {}

  /// How many rows of the input a block holds, where rows run along the innermost axis that is longer than 1.
  std::int64_t block_rows() const {
    return std::max<std::int64_t>(reduce_block_size / (sizes_.inner == 1 ? sizes_.along : sizes_.inner), 1);
  }
  std::int64_t part_length() const { return longest_run * (sizes_.inner == 1 ? reduce_block_size : block_rows()); }
  std::int64_t parts() const { return divide_up(sizes_.along, part_length()); }
  std::int64_t stripes() const { return divide_up(sizes_.inner, reduce_block_size); }
  std::int64_t jobs() const {
    return parts() * (sizes_.inner == 1 ? divide_up(sizes_.outer, block_rows()) : sizes_.outer * stripes());
  }

  [[gnu::noinline]] void run(Range numbers) {
    const std::int64_t part_count = parts();
    const std::int64_t length = part_length();
    const std::int64_t rows = block_rows();
    const std::int64_t stripe_count = stripes();
    for (std::int64_t job = numbers.begin; job < numbers.end(); ++job) {
      const std::int64_t left = job % stripe_count * reduce_block_size;
      const std::int64_t line = job / stripe_count;
      const std::int64_t start = line % part_count * length;
      const Range along{start, std::min(length, sizes_.along - start)};
      if (sizes_.inner == 1) {
        const std::int64_t top = line / part_count * rows;
        const std::int64_t count = std::min(rows, sizes_.outer - top);
        reduce_rows({top, count}, along);
        write(line * rows, count);
      } else {
        const std::int64_t count = std::min(reduce_block_size, sizes_.inner - left);
        reduce_columns(line / part_count, along, {left, count}, std::min(rows, along.size));
        write(line * sizes_.inner + left, count);
      }
    }
  }

 private:
  /// Sets up `copies` sets of totals and centers for these results.
  void start(Range results, std::int64_t copies) {
    std::fill_n(totals_.data(), results.size * copies, kernels::neutral_of(kernels::fold_of(reduce_.statistic)));
    centers_ = totals_.data();  // Not used without a center.
    if (reduce_.center)
      centers_ = read_block(simd_, {reduce_.center + results.begin, copies, results.size}, center_buffer_.data());
  }

  void reduce_rows(Range rows, Range along) {
    start(rows, 1);
    const kernels::Axes& strides = reduce_.strides;
    for_each_piece(along, reduce_block_size, [&](Range piece) {
      const StridedBlock block{reduce_.in + strides.offset(rows.begin, piece.begin, 0), rows.size, piece.size,
                               strides.outer, strides.along};
      fold_rows<Value>(
          simd_, reduce_.statistic,
          {read_block(simd_, block, buffer_.data()), rows, piece, centers_, totals_.data(), {block, sizes_.along}});
    });
  }

  /// Narrow rows are taken `at_once`, to fill the vectors.
  void reduce_columns(std::int64_t outer, Range along, Range stripe, std::int64_t at_once) {
    start({outer * sizes_.inner + stripe.begin, stripe.size}, at_once);
    const kernels::Axes& strides = reduce_.strides;
    for_each_piece(along, at_once, [&](Range rows) {
      const StridedBlock block{reduce_.in + strides.offset(outer, rows.begin, stripe.begin), rows.size, stripe.size,
                               strides.along, strides.inner};
      const Prefetcher later(block, stripe.size);
      fold_columns<Value>(simd_, reduce_.statistic,
                          {read_block(simd_, block, buffer_.data()), rows, stripe, centers_, totals_.data(), later});
    });
    for (; at_once > 1; at_once -= at_once / 2) {
      const Value* upper = totals_.data() + (at_once - at_once / 2) * stripe.size;
      fold_columns<Value>(simd_, kernels::joining(reduce_.statistic),
                          {upper, {0, at_once / 2}, stripe, upper, totals_.data(), {{reduce_.in}, 1}});
    }
  }

  void write(std::int64_t first, std::int64_t count) {
    if (reduce_.divisor != 1) {
      for (std::int64_t i = 0; i < count; ++i) totals_[i] /= static_cast<Value>(reduce_.divisor);
    }
    write_block(simd_, totals_.data(), {reduce_.out + first, 1, count});
  }

  alignas(64) std::array<Value, reduce_block_size> buffer_;
  alignas(64) std::array<Value, reduce_block_size> totals_;
  alignas(64) std::array<Value, reduce_block_size> center_buffer_;
  const Value* centers_ = nullptr;
  Simd simd_;
  const Reduce& reduce_;
  kernels::Axes sizes_;
};

template <class Value>
void reduce_in_passes(const Team& team, const Reduce& reduce) {
  const ReducePass<Value> plan(team.simd, reduce);
  const std::int64_t parts = plan.parts();
  std::vector<Value> partials(parts > 1 ? reduce.sizes.outer * parts * reduce.sizes.inner : 0);
  const Reduce pass = parts > 1 ? reduce.into(partials.data()) : reduce;
  team.parallel_for(plan.jobs(), reduce.sizes.count() / plan.jobs(),
                    [&](Range jobs) { ReducePass<Value>(team.simd, pass).run(jobs); });
  if (parts > 1) reduce_in_passes<Value>(team, reduce.of_partials(partials.data(), parts));
}

}  // namespace

void execute(const Team& team, const Reduce& reduce) {
  if (reduce.is_exact) return reduce_in_passes<double>(team, reduce);
  reduce_in_passes<float>(team, reduce);
}

}  // namespace ringfuse::cpu
