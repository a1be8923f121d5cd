#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include <ringfuse/core/cpu/combine.hpp>
#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/fp16_mean.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::Scale;

template <class Number>
constexpr DType own_type = std::is_same_v<Number, float>    ? DType::fp32
                           : std::is_same_v<Number, double> ? DType::fp64
                                                            : DType::int64;

template <class Work>
void with_integers(Operand operand, const Work& work) {
  if (operand.type == DType::int8) return work(static_cast<std::int8_t*>(operand.data));
  if (operand.type == DType::int16) return work(static_cast<std::int16_t*>(operand.data));
  if (operand.type == DType::int32) return work(static_cast<std::int32_t*>(operand.data));
  work(static_cast<std::uint8_t*>(operand.data));
}

/// One tile's values during a combination. They are read in place, and copied only when something changes them.
template <class Number>
class Values {
 public:
  Values(Simd simd, std::int64_t count) : simd_(simd), count_(count) {}

  void load(Operand from) {
    values_ = from.type == own_type<Number> ? static_cast<const Number*>(from.data) : buffer_.data();
    if (from.type == own_type<Number>) return;
    if constexpr (std::is_same_v<Number, float>) {
      widen(simd_, from, buffer_.data(), count_);
    } else if constexpr (std::is_integral_v<Number>) {
      with_integers(from, [&](const auto* stored) { std::copy_n(stored, count_, buffer_.data()); });
    }
  }

  void store(Operand to) const {
    if (to.type == own_type<Number>) {
      if (to.data != values_) std::memcpy(to.data, values_, count_ * sizeof(Number));
      return;
    }
    if constexpr (std::is_same_v<Number, float>) {
      narrow(simd_, values_, to, count_);
    } else if constexpr (std::is_integral_v<Number>) {
      with_integers(to, [&](auto* stored) { std::copy_n(values_, count_, stored); });
    }
  }

  void scale(Scale scale) {
    if (scale == Scale()) return;
    int exponent = 0;
    if (!std::is_integral_v<Number> && scale.factor == 1 && std::frexp(scale.divisor, &exponent) == 0.5) {
      scale = {1 / scale.divisor};  // The same bits, and far quicker.
    }
    if (!std::is_integral_v<Number> && scale.divisor == 1) {
      return map(*this, [factor = static_cast<Number>(scale.factor)](Number x, Number) { return x * factor; });
    }
    map(*this, [scale](Number x, Number) { return scale(x); });
  }

  void fold(Fold fold, const Values& other) {
    // Unsigned, so that an integer may wrap.
    using Ring = std::conditional_t<std::is_integral_v<Number>, std::uint64_t, Number>;
    switch (fold) {
      case Fold::sum:
        return map(other, [](Ring a, Ring b) { return a + b; });
      case Fold::product:
        return map(other, [](Ring a, Ring b) { return a * b; });
      case Fold::min:
        return map(other, [](Number a, Number b) { return b < a || std::isnan(b) ? b : a; });
      case Fold::max:
        return map(other, [](Number a, Number b) { return b > a || std::isnan(b) ? b : a; });
    }
  }

 private:
  template <class Formula>
  void map(const Values& other, Formula formula) {
    const Number* first = values_;
    const Number* second = other.values_;
    Number* out = buffer_.data();
    const std::int64_t count = count_;
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = static_cast<Number>(formula(first[i], second[i]));
    values_ = out;
  }

  Simd simd_;
  std::int64_t count_;
  const Number* values_ = nullptr;
  alignas(64) std::array<Number, tile_size> buffer_;
};

template <class Number>
void combine_tile(Simd simd, const Combination& job, Range tile) {
  Values<Number> result(simd, tile.size);
  Values<Number> next(simd, tile.size);
  for (const Term& term : job.terms) {
    Values<Number>& values = &term == job.terms.data() ? result : next;
    values.load(term.values + tile.begin);
    values.scale({term.weight});
    if (&values == &next) result.fold(job.fold, next);
  }
  result.scale({1, job.divisor});

  alignas(64) std::array<std::int32_t, tile_size> rounded;
  const Operand wire = job.wire ? job.wire + tile.begin : Operand{rounded.data(), job.wire.type};
  const bool rounds = job.wire.type != own_type<Number>;
  if (job.wire || rounds) result.store(wire);
  if (!job.out) return;
  if (rounds) result.load(wire);
  result.scale({job.factor});
  result.store(job.out + tile.begin);
}

/// The fast path for a plain sum or mean of fp32 terms, in registers. Returns how many values it has done.
std::int64_t combine_plain_fp32(Simd simd, const Combination& job) {
  const auto is_plain = [](const Term& term) { return term.values.type == DType::fp32 && term.weight == 1; };
  int exponent = 0;
  if (job.fold != Fold::sum || job.wire.type != DType::fp32 || !job.out || job.out.type != DType::fp32 ||
      job.factor != 1 || std::frexp(job.divisor, &exponent) != 0.5 || !std::ranges::all_of(job.terms, is_plain)) {
    return 0;
  }
  // No wider than AVX2's registers, or GCC moves each one through the stack there.
  using Line = float __attribute__((vector_size(32), aligned(4), may_alias));
  constexpr std::int64_t width = sizeof(Line) / sizeof(float);
  const std::int64_t lines = job.count / width;
  vectorized(simd, [job, lines, inverse = static_cast<float>(1 / job.divisor)] {
    for (std::int64_t line = 0; line < lines; ++line) {
      Line sum = static_cast<const Line*>(job.terms[0].values.data)[line];
      for (const Term& term : job.terms.subspan(1)) sum += static_cast<const Line*>(term.values.data)[line];
      sum *= inverse;
      if (job.wire) static_cast<Line*>(job.wire.data)[line] = sum;
      static_cast<Line*>(job.out.data)[line] = sum;
    }
  });
  return lines * width;
}

template <class Number>
void combine_tiles(Simd simd, const Combination& job) {
  const std::int64_t done = combine_fp16_natively(simd, job) + combine_plain_fp32(simd, job);
  vectorized(simd, [&] {
    for_each_piece({done, job.count - done}, tile_size, [&](Range tile) { combine_tile<Number>(simd, job, tile); });
  });
}

/// Packing and unpacking are mostly just a copy or a conversion, which needs no tiles.
bool only_converts(Simd simd, const Combination& job) {
  if (job.terms.size() != 1 || job.terms[0].weight != 1 || job.divisor != 1 || job.factor != 1) return false;
  const Operand from = job.terms[0].values;
  if (job.out && (job.wire || from.type != job.wire.type)) return false;
  const Operand to = job.out ? job.out : job.wire;
  if (from.type == to.type) {
    if (from.data != to.data) std::memcpy(to.data, from.data, job.count * size_of(to.type));
  } else if (from.type == DType::fp32) {
    narrow(simd, static_cast<const float*>(from.data), to, job.count);
  } else if (to.type == DType::fp32) {
    widen(simd, from, static_cast<float*>(to.data), job.count);
  } else {
    return false;
  }
  return true;
}

}  // namespace

void combine(Simd simd, const Combination& combination) {
  if (combination.count == 0) return;
  const unsigned mode = keep_subnormals();
  if (only_converts(simd, combination)) return restore_float_mode(mode);
  if (is_floating(combination.wire.type)) combine_tiles<float>(simd, combination);
  if (is_integer(combination.wire.type)) combine_tiles<std::int64_t>(simd, combination);
  if (combination.wire.type == DType::fp64) combine_tiles<double>(simd, combination);
  restore_float_mode(mode);
}

void execute(const Team& team, const kernels::Repack& repack) {
  const DType arithmetic = is_floating(repack.to) ? DType::fp32 : (is_integer(repack.to) ? DType::int64 : DType::fp64);
  for (const kernels::Repack::Piece& piece : repack.pieces) {
    const Term term{{const_cast<void*>(piece.from), repack.from}};
    combine(team.simd, {.terms = {&term, 1},
                        .divisor = repack.scale.divisor,
                        .wire = {nullptr, arithmetic},
                        .out = {piece.to, repack.to},
                        .factor = repack.scale.factor,
                        .count = piece.count});
  }
}

}  // namespace ringfuse::cpu
