#pragma once

#include <cstdint>
#include <span>

#include <ringfuse/core/cpu/convert.hpp>
#include <ringfuse/core/kernels/repack.hpp>

// The arithmetic of a reduction on the host, in one pass over memory.

namespace ringfuse::cpu {

enum class Fold : std::uint8_t { sum, min, max, product };

struct Term {
  Operand values;
  double weight = 1;
};

/// Reduces the weighted terms from first to last, divides, and rounds to the wire's type. The result goes to `wire`,
/// and times `factor` to `out`; either may be null, and either may be a term. All types must be of one family: see
/// `kernels::Scale`.
struct Combination {
  std::span<const Term> terms;
  Fold fold = Fold::sum;
  double divisor = 1;
  Operand wire;
  Operand out;
  double factor = 1;
  std::int64_t count = 0;
};

/// The bits depend neither on the SIMD level nor on the thread's floating-point mode. NaN wins a minimum or a maximum.
void combine(Simd simd, const Combination& combination);

}  // namespace ringfuse::cpu
