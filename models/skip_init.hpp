#pragma once

#include <ringfuse/core/dtype.hpp>

namespace ringfuse::models {

/// Like PyTorch's skip_init: while one exists, the models that this thread builds leave their random weights unset,
/// for a file to fill. With a 16-bit `matrix_type` their matrices have no fp32 master, and so cannot be trained.
class SkipInit {
 public:
  explicit SkipInit(DType matrix_type = DType::fp32);
  ~SkipInit();
  SkipInit(const SkipInit&) = delete;
  SkipInit& operator=(const SkipInit&) = delete;

  /// The innermost one of this thread, or null.
  static const SkipInit* active();

  DType matrix_type() const { return matrix_type_; }

 private:
  DType matrix_type_;
  const SkipInit* outer_;
};

}  // namespace ringfuse::models
