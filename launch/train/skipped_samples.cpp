#include <numeric>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>

namespace ringfuse::launch {

void SkippedSamples::add(const data::Batch& batch) {
  for (const std::string& reason : batch.skipped) {
    if (++count_ <= data::max_named_skips)
      print_warning(
          reason + (count_ < data::max_named_skips ? ". It is left out" : ". It is left out; this rank names no more"));
  }
}

void recount(comm::Engine& engine, data::Batch& batch) {
  const Tensor own = Tensor::empty(engine.host(), {1}, DType::int64);
  *own.data<std::int64_t>() = batch.size();
  const Tensor all = comm::all_gather(engine, "the count of intact samples", own).wait();
  const std::int64_t* sizes = all.data<std::int64_t>();
  batch.first = std::reduce(sizes, sizes + engine.world().rank());
  batch.global_size = std::reduce(sizes, sizes + all.size());
}

}  // namespace ringfuse::launch
