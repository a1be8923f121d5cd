#pragma once

#include <ringfuse/core/data/own_samples.hpp>
#include <ringfuse/launch/train/host_batches.hpp>
#include <ringfuse/launch/trainer.h>

namespace ringfuse::launch::c {

/// Translates a C or Fortran program's arrays into ours, which are [samples, ..., channels]. Messages give shapes and
/// indices as the program writes them. All methods throw InputError.
class ArrayLayout {
 public:
  ArrayLayout() = default;
  explicit ArrayLayout(const ringfuse_trainer_options& options);

  SampleForm form() const;
  const Shape& input_shape() const { return input_; }

  HostSamples samples(const ringfuse_buffer* inputs, const ringfuse_buffer* targets) const;
  HostArray inputs(const ringfuse_buffer* buffer) const;
  HostArray outputs(const ringfuse_buffer* buffer, const HostArray& inputs) const;

 private:
  /// For each of our axes of a sample, the program's; -1 for a channel axis that it lacks.
  std::vector<int> axes_of(const Shape& sample) const;
  Shape channels_last(const Shape& sample) const;

  HostArray view(const ringfuse_buffer* given, const char* name, const Shape& sample, bool has_labels = false) const;

  Shape input_;
  Shape output_;
  std::int64_t classes_ = 0;
  int channels_ = 0;
  bool is_fortran_ = false;
};

}  // namespace ringfuse::launch::c
