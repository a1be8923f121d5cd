#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>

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

/// The shards have all but the state that is kept by tensor.
std::vector<StateTensor> unsharded_state(const optim::DistributedOptimizer& optimizer, const models::Module& model,
                                         bool is_sharded) {
  std::vector<StateTensor> tensors = optimizer_state(optimizer, model);
  if (is_sharded) std::erase_if(tensors, [](const StateTensor& each) { return each.is_like_weights; });
  return tensors;
}

}  // namespace

CheckpointWriter::CheckpointWriter(comm::World& world, Save save, const models::Module& model,
                                   const optim::ShardedParameters* shards, const optim::DistributedOptimizer& optimizer,
                                   const io::Metadata& metadata, bool statistics_differ)
    : writers_(shards != nullptr ? world.duplicate() : nullptr),
      save_(std::move(save)),
      device_(model.device()),
      weights_(shards != nullptr ? std::vector<StateTensor>() : model_state(model, nullptr)),
      state_(unsharded_state(optimizer, model, shards != nullptr)),
      weights_buffer_(device_.staging_memory(), infos_of(weights_, statistics_infos(model)), metadata),
      state_buffer_(device_.staging_memory(), infos_of(state_), {{"format", "pt"}}),
      stream_(device_.make_side_stream()),
      updated_(device_.make_event()) {
  if (statistics_differ && save_)
    ranks_buffer_ =
        SafetensorsBuffer(device_.staging_memory(), per_rank_infos(model, world.size()), {{"format", "pt"}});
  if (shards == nullptr) return;
  shard_ = std::make_unique<ShardFile>(*shards, optimizer, *stream_);
  if (save_) shard_index_ = shard_->index(model).to_json();
}

std::int64_t CheckpointWriter::bytes() const {
  return std::ssize(weights_buffer_.bytes().view) + std::ssize(state_buffer_.bytes().view) +
         (shard_ ? shard_->bytes() * writers_->size() : 0);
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
  if (shard_) shard_->queue_copy();
  stream_->synchronize();
  if (!shard_ || shard_->has_copy()) copied.set_value();  // Else the end of this function breaks the promise.
  if (!save_) return write_with_shards(manifest, {});

  convert_to_file_layout(weights_, weights_buffer_);
  convert_to_file_layout(state_, state_buffer_);
  statistics.write_into(weights_buffer_, ranks_buffer_ ? &*ranks_buffer_ : nullptr);
  CheckpointFiles files{{{shard_ ? io::model_rest_name : checkpoint_weights_name, weights_buffer_.bytes()},
                         {shard_ ? io::optimizer_rest_name : checkpoint_optimizer_name, state_buffer_.bytes()}}};
  if (ranks_buffer_) files.own[checkpoint_ranks_name] = ranks_buffer_->bytes();
  return shard_ ? write_with_shards(manifest, std::move(files)) : save_(manifest, files);
}

std::string CheckpointWriter::write_with_shards(const Manifest& manifest, CheckpointFiles files) {
  comm::World& ranks = *writers_;
  const auto name_of_shard = [&](int rank) { return io::shard_file_name(rank, ranks.size()); };
  const std::vector<std::uint64_t> checksums = ranks.all_gather(shard_->checksum());
  const auto write_own = [&](const std::filesystem::path& folder) {
    int own = 0;
    try {
      shard_->write(folder / name_of_shard(ranks.rank()));
    } catch (const io::StorageError& error) {
      own = error.code();
    } catch (const std::exception&) {
      own = EIO;
    }
    const std::vector<int> codes = ranks.all_gather(own);
    const auto failed = std::ranges::find_if(codes, [](int code) { return code != 0; });
    if (ranks.rank() == 0 && failed != codes.end())
      throw io::StorageError(io::Action::write, folder / name_of_shard(static_cast<int>(failed - codes.begin())),
                             *failed);
  };
  std::string warning;
  const auto direct = [&](const comm::World::Ask& ask) {
    for (int rank = 0; rank < ranks.size(); ++rank)
      files.shards[name_of_shard(rank)] = fmt::format("{:016x}", checksums[rank]);
    files.own[io::shard_index_name] = {nullptr, std::as_bytes(std::span(shard_index_))};
    files.shard_bytes = shard_->bytes() * ranks.size();
    files.write_shards = ask;
    warning = save_(manifest, files);
  };
  ranks.serve_rank_0(direct, write_own);
  return warning;
}

void CheckpointWriter::wait_for_copy() {
  if (copy_.valid()) std::exchange(copy_, {}).wait();  // A failure breaks the promise, and is in the result.
}

bool CheckpointWriter::is_done() const {
  return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace ringfuse::launch
