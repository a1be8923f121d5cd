#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/core/data/sampler.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse {
class Event;
}

namespace ringfuse::data {

/// One rank's share of a step.
struct Batch {
  Tensor inputs;  ///< Images [samples, height, width, channels], scaled; or int32 tokens [samples, length].
  Tensor labels;
  std::int64_t global_size = 0;  ///< The step's samples on all ranks.
  std::int64_t first = 0;        ///< Where this rank's are among those.

  /// Why samples of this rank were left out. The two counts above still include them, and those of other ranks.
  std::vector<std::string> skipped{};

  double seconds_reading = 0;  ///< How long the workers took over it, whether or not the training had to wait.

  std::int64_t size() const { return inputs.shape()[0]; }
};

/// Gathers the batches of a range of steps on threads of its own, and copies them to the device on a stream of its
/// own, a few steps ahead. Images cross as they are stored, and are scaled into `image_type` there.
class Loader {
 public:
  Loader(const Dataset& dataset, const Sampler& sampler, Range steps, Device& device, DType image_type,
         const ReadOptions& options = {});
  ~Loader();

  /// The next step's batch. Rethrows what reading it threw.
  Batch next();

  /// How long `next` has waited for the workers, in all.
  double seconds_waited() const { return seconds_waited_; }

 private:
  /// A batch's labels and then its inputs, in pinned memory and on the device.
  struct Slot {
    std::shared_ptr<void> pinned;
    Tensor arrived;
    std::int64_t size = 0;
    std::vector<std::string> skipped;
    std::unique_ptr<Event> copied;  ///< Until then the copy stream reads `pinned` and writes `arrived`.
    std::unique_ptr<Event> taken;   ///< Until then the compute stream reads `arrived`.
    double seconds_reading = 0;
  };

  Slot& slot_of(std::int64_t step) { return slots_.at(step % slots_.size()); }
  void prefetch();
  void fill(std::int64_t step);
  void scale(kernels::Operand arrived, const Tensor& images) const;

  Sampler sampler_;
  Device& device_;
  DType image_type_;
  std::int64_t end_step_;
  SampleLayout layout_;
  std::int64_t inputs_offset_;
  std::array<Slot, 3> slots_;
  std::unique_ptr<Stream> copy_stream_;
  Tensor means_;  ///< For a row of an image, as the next; empty without normalisation.
  Tensor deviations_;
  BatchReader reader_;
  double seconds_waited_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t next_to_fill_;
  std::int64_t next_to_take_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ringfuse::data
