#include <utility>
#include <vector>

#include <ringfuse/comm/ring.hpp>
#include <ringfuse/comm/staged.hpp>
#include <ringfuse/core/cpu/device.hpp>

namespace ringfuse::comm {
namespace {

class StagedReducer final : public Reducer {
 public:
  StagedReducer(std::unique_ptr<Transport> transport, std::span<const int> order, Device& device, Stream& stream,
                std::span<const Reduction> step)
      : stream_(stream), last_copy_(device.make_event()) {
    for (const Reduction& reduction : step) {
      stages_.push_back({reduction, device.staging_memory().allocate(bytes_of(reduction)), device.make_event()});
    }
    ring_ = make_ring_reducer(std::move(transport), order, host_->compute_stream());
  }

  ~StagedReducer() override { wait_before_freeing(*last_copy_); }

  void start(const Reduction& reduction) override {
    Stage& stage = stage_of(started_++);
    stream_.wait(*reduction.ready);
    copy(stage.pinned.get(), reduction.values, reduction, Stream::Copy::to_host);
    stream_.record(*stage.arrived);
  }

  Progress poll() override {
    if (returned_ == started_) return Progress::finished;
    const Stage& stage = stage_of(returned_);
    if (!in_ring_) {
      if (!stage.arrived->done()) return Progress::waiting;
      ring_->start({static_cast<float*>(stage.pinned.get()), stage.reduction.count, stage.reduction.wire});
      in_ring_ = true;
    }
    const Progress progress = ring_->poll();
    if (progress != Progress::finished) return progress;
    copy(stage.reduction.values, stage.pinned.get(), stage.reduction, Stream::Copy::to_device);
    in_ring_ = false;
    return ++returned_ == started_ ? Progress::finished : Progress::moved;
  }

 private:
  /// The stream orders the next step's copy into `pinned` after this step's copy out of it.
  struct Stage {
    Reduction reduction;
    std::shared_ptr<void> pinned;
    std::unique_ptr<Event> arrived;
  };

  static std::int64_t bytes_of(const Reduction& reduction) { return reduction.count * size_of(DType::fp32); }
  Stage& stage_of(std::size_t number) { return stages_[number % stages_.size()]; }

  void copy(void* to, const void* from, const Reduction& reduction, Stream::Copy direction) {
    stream_.copy(to, from, bytes_of(reduction), direction);
    stream_.record(*last_copy_);
  }

  Stream& stream_;
  std::unique_ptr<Event> last_copy_;
  std::vector<Stage> stages_;
  std::unique_ptr<Device> host_ = cpu::make_device();
  std::unique_ptr<Reducer> ring_;
  std::size_t started_ = 0;
  std::size_t returned_ = 0;
  bool in_ring_ = false;
};

}  // namespace

std::unique_ptr<Reducer> make_staged_reducer(std::unique_ptr<Transport> transport, std::span<const int> order,
                                             Device& device, Stream& stream, std::span<const Reduction> step) {
  return std::make_unique<StagedReducer>(std::move(transport), order, device, stream, step);
}

}  // namespace ringfuse::comm
