#pragma once

#include <utility>

#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

/// A transformer's residual stream, and a branch that has yet to be added to it. The next norm adds them as it reads,
/// which saves a pass over memory.
struct Residual {
  Variable stream;
  Variable branch{};

  /// Adds the branch to the stream, and returns the norm of the sum. `norm` is a LayerNorm or an RmsNorm.
  template <class Norm>
  Variable normalize(const Norm& norm) {
    if (!branch) return norm.forward(stream);
    const ops::SumAndNorm both = norm.add_and_forward(stream, std::exchange(branch, {}));
    stream = both.sum;
    return both.norm;
  }

  /// The same as an input of `pass.run_block`. With --recompute that keeps it, so the branch is added first.
  Residual for_block(const Pass& pass) const {
    return pass.recomputation && branch ? Residual{ops::add(stream, branch)} : *this;
  }
};

}  // namespace ringfuse::models
