#include <chrono>
#include <utility>

#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/checkpoint/folder_lost.hpp>
#include <ringfuse/launch/checkpoint/writer.hpp>

namespace ringfuse::launch {
namespace {

std::vector<io::TensorInfo> infos_of(const std::vector<StateTensor>& tensors, std::vector<io::TensorInfo> others = {}) {
  for (const StateTensor& each : tensors) others.push_back(each.info);
  return others;
}

}  // namespace

CheckpointWriter::CheckpointWriter(Save save, const models::Module& model, const optim::DistributedOptimizer& optimizer,
                                   const io::Metadata& metadata, std::optional<std::int64_t> ranks)
    : save_(std::move(save)),
      device_(model.parameters().front().parameter->value().device()),
      weights_(model_state(model)),
      state_(optimizer_state(optimizer, model)),
      weights_buffer_(device_.staging_memory(), infos_of(weights_, statistics_infos(model)), metadata),
      state_buffer_(device_.staging_memory(), infos_of(state_), {{"format", "pt"}}),
      stream_(device_.make_side_stream()),
      updated_(device_.make_event()) {
  if (ranks)
    ranks_buffer_ = SafetensorsBuffer(device_.staging_memory(), per_rank_infos(model, *ranks), {{"format", "pt"}});
}

void CheckpointWriter::start(Manifest manifest, RankStatistics statistics) {
  device_.compute_stream().record(*updated_);
  std::promise<void> copied;
  copy_ = copied.get_future();
  result_ = std::async(std::launch::async, [this, manifest = std::move(manifest), statistics = std::move(statistics),
                                            copied = std::move(copied)]() mutable {
    cpu::unbind_thread();
    const Stopwatch stopwatch;
    Result result{manifest.step()};
    try {
      result.warning = write(manifest, statistics, std::move(copied));
    } catch (const FolderLost&) {
      throw;
    } catch (const io::StorageError& error) {
      result.failure = error.cause() + (error.is_disk_full() ? ". Free some space" : ". Check the file system");
    } catch (const std::exception& error) {
      result.failure = error.what();
    }
    result.seconds = stopwatch.seconds();
    return result;
  });
}

std::string CheckpointWriter::write(const Manifest& manifest, const RankStatistics& statistics,
                                    std::promise<void> copied) {
  stream_->wait(*updated_);
  copy_to_buffer(*stream_, weights_, weights_buffer_);
  copy_to_buffer(*stream_, state_, state_buffer_);
  stream_->synchronize();
  copied.set_value();

  convert_to_file_layout(weights_, weights_buffer_);
  convert_to_file_layout(state_, state_buffer_);
  statistics.write_into(weights_buffer_, ranks_buffer_ ? &*ranks_buffer_ : nullptr);
  CheckpointFiles files{{checkpoint_weights_name, weights_buffer_.bytes()},
                        {checkpoint_optimizer_name, state_buffer_.bytes()}};
  if (ranks_buffer_) files[checkpoint_ranks_name] = ranks_buffer_->bytes();
  return save_(manifest, files);
}

void CheckpointWriter::wait_for_copy() {
  if (copy_.valid()) std::exchange(copy_, {}).wait();  // A failure breaks the promise, and is in the result.
}

bool CheckpointWriter::is_done() const {
  return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace ringfuse::launch
