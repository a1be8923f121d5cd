#pragma once

#include <ringfuse/core/autograd.hpp>

namespace ringfuse::ops {

/// The rows of table[vocabulary, width] that the int32 `ids` [batch, length] name: [batch, length, width]. The first
/// rows of the optional positions[context, width] are added along each sequence. An id out of range gives NaN.
Variable embedding(const Tensor& ids, const Variable& table, const Variable& positions = {});

}  // namespace ringfuse::ops
