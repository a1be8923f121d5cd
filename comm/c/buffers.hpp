#pragma once

#include <span>
#include <string>
#include <vector>

#include <ringfuse/comm/c/job.hpp>

namespace ringfuse::comm::c {

DType type_for(int code);

/// The caller's buffers as tensors, which treat them as if they were row-major.
struct Borrowed {
  std::vector<Tensor> tensors;
  std::string layout;  ///< Of those that are not; see ReduceOptions.
};

/// Throws an InputError for a buffer that is ill-formed or has gaps.
Borrowed borrow(Job& job, std::span<const ringfuse_buffer> buffers);

/// For what works on rows.
Tensor borrow_row_major(Job& job, const ringfuse_buffer& buffer);

}  // namespace ringfuse::comm::c
