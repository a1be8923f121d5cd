#pragma once

#include <span>
#include <string>
#include <vector>

#include <ringfuse/comm/c/context.hpp>

// Validates a caller's ringfuse_buffers, and wraps them as tensors without a copy.

namespace ringfuse::comm::c {

DType parse_type(int code);

/// The tensors treat their memory as row-major, whatever the buffers' strides.
struct WrappedBuffers {
  std::vector<Tensor> tensors;
  std::string layout;  ///< Describes the buffers that are not row-major, for `ReduceOptions::layout`.
};

/// Throws an InputError for a buffer that is ill-formed or has gaps.
WrappedBuffers wrap_buffers(Context& context, std::span<const ringfuse_buffer> buffers);

/// Also throws if the buffer is not row-major, which every call but a named all-reduce needs.
Tensor wrap_row_major(Context& context, const ringfuse_buffer& buffer);

}  // namespace ringfuse::comm::c
