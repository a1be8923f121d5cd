#include "core/ops/pytorch/op_table.hpp"

namespace ringfuse::testing {

OpTable window_ops() { return {}; }

}  // namespace ringfuse::testing
