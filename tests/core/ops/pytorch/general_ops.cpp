#include <ringfuse/core/ops/elementwise.hpp>

#include "core/ops/pytorch/op_table.hpp"

namespace ringfuse::testing {

OpTable general_ops() {
  return {{"add", [](const Inputs& in, const Arguments&) { return ops::add(in[0], in[1]); }}};
}

}  // namespace ringfuse::testing
