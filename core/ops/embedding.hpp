#pragma once

#include <ringfuse/core/autograd.hpp>

namespace ringfuse::ops {

/// Looks up the int32 `ids` [batch, length] in table[vocabulary, width], and returns [batch, length, width]. Row t of
/// the optional positions[context, width] is added to token t of each sequence. An id out of range gives NaN.
Variable embedding(const Tensor& ids, const Variable& table, const Variable& positions = {});

}  // namespace ringfuse::ops
