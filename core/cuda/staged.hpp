#pragma once

#include <memory>

#include <ringfuse/core/cuda/executors.hpp>

namespace ringfuse::cuda {

/// An operand as a library needs it: in one type, aligned to 16 bytes, and maybe padded with zeros. One that is not so
/// already goes through scratch memory. Whole tensors are aligned; a view of some rows may not be.
class Staged {
 public:
  Staged(const Queue& queue, kernels::Operand stored, DType type, std::int64_t count)
      : Staged(queue, stored, type, {1, count}, {1, count}) {}

  Staged(const Queue& queue, kernels::Operand stored, DType type, MatrixSize size, MatrixSize padded)
      : queue_(queue), stored_(stored), size_(size), padded_(padded) {
    const bool is_in_place =
        !stored || (stored.type == type && size == padded && reinterpret_cast<std::uintptr_t>(stored.data) % 16 == 0);
    if (!is_in_place) buffer_ = queue.scratch.allocate(padded.count() * size_of(type));
    place_ = is_in_place ? stored : kernels::Operand{buffer_.get(), type};
  }

  /// Where the library should write the operand.
  kernels::Operand place() const { return place_; }

  /// Copies the operand to scratch memory if need be, and returns where the library should read it.
  kernels::Operand load() const {
    if (buffer_) copy({stored_, size_, place_, padded_});
    return place_;
  }

  /// Copies what the library wrote back to the operand.
  void store() const {
    if (buffer_) copy({place_, padded_, stored_, size_});
  }

  /// Like `store()`, but also adds a bias for each column and applies ReLU, if asked.
  void store(kernels::Operand bias, bool relu) const {
    if (!bias && !relu) return store();
    if (size_ != padded_) store();
    execute(queue_, Epilogue{size_ != padded_ ? stored_ : place_, bias, stored_, size_.rows, size_.columns, relu});
  }

 private:
  void copy(const Resize& resize) const {
    if (size_ != padded_) return execute(queue_, resize);
    execute(queue_, kernels::Convert{resize.in, resize.out, size_.count()});
  }

  const Queue& queue_;
  kernels::Operand stored_;
  MatrixSize size_;
  MatrixSize padded_;
  std::shared_ptr<void> buffer_;
  kernels::Operand place_;
};

/// Scratch memory for a kernel's results, until the end of the scope.
struct Scratch {
  Scratch(const Queue& queue, std::int64_t count, DType type)
      : memory(queue.scratch.allocate(count * size_of(type))), operand{memory.get(), type} {}

  float* floats() const { return static_cast<float*>(operand.data); }

  std::shared_ptr<void> memory;
  kernels::Operand operand;
};

}  // namespace ringfuse::cuda
