#include "core/ops/pytorch/op_table.hpp"

namespace ringfuse::testing {

OpTable layer_ops() { return {}; }

}  // namespace ringfuse::testing
