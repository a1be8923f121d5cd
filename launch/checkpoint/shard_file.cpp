#include <algorithm>
#include <cstring>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/checkpoint/shard_file.hpp>
#include <ringfuse/launch/checkpoint/state_tensors.hpp>
#include <ringfuse/models/weights.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {

ShardFile::ShardFile(const optim::ShardedParameters& shards, const optim::DistributedOptimizer& optimizer,
                     Stream& stream)
    : shards_(shards), stream_(stream), arrays_{shards.master()} {
  std::vector<io::TensorInfo> infos{{io::shard_weights_array, DType::fp32, shards.master().shape()}};
  for (const optim::Optimizer::Slot& slot : optimizer.slots()) {
    if (!slot.is_like_weights) continue;
    infos.push_back({state_names_.emplace_back(slot.name), DType::fp32, slot.values.shape()});
    arrays_.push_back(slot.values);
  }
  header_ = io::safetensors_header(infos, {{"format", "pt"}});
  for (const Tensor& array : arrays_) array_bytes_ += array.bytes();
  Device& device = shards.master().device();
  if (device.kind() != "cpu") copy_ = device.staging_memory().allocate(array_bytes_);
}

void ShardFile::queue_copy() const {
  if (!copy_) return;
  auto* place = static_cast<std::byte*>(copy_.get());
  for (const Tensor& array : arrays_) {
    stream_.copy(place, array.data(), array.bytes(), Stream::Copy::to_host);
    place += array.bytes();
  }
}

io::Source ShardFile::source() const {
  const auto arrays = [this, done = std::make_shared<std::int64_t>()](std::span<std::byte> out) {
    const Range wanted{*done, std::min(std::ssize(out), array_bytes_ - *done)};
    *done = wanted.end();
    if (copy_) {
      std::memcpy(out.data(), static_cast<const std::byte*>(copy_.get()) + wanted.begin, wanted.size);
      return static_cast<std::size_t>(wanted.size);
    }
    std::int64_t start = 0;
    for (const Tensor& array : arrays_) {
      const std::int64_t first = std::max(start, wanted.begin);
      const std::int64_t count = std::min(start + array.bytes(), wanted.end()) - first;
      if (count > 0)
        stream_.copy(&out[first - wanted.begin], array.data<std::byte>() + (first - start), count,
                     Stream::Copy::to_host);
      start += array.bytes();
    }
    stream_.synchronize();
    return static_cast<std::size_t>(wanted.size);
  };
  return io::with_prefix(header_, arrays);
}

std::uint64_t ShardFile::checksum() const { return io::Fingerprint().add_all(source()).value(); }

void ShardFile::write(const std::filesystem::path& path) const {
  io::write_file(path, [this](io::File& file) {
    const io::Source bytes = source();
    std::vector<std::byte> piece(std::size_t{1} << 20U);
    while (const std::size_t count = bytes(piece)) file.write(std::span(piece).first(count));
  });
}

io::ShardIndex ShardFile::index(const models::Module& model) const {
  const optim::ShardPlan& plan = shards_.shard_plan();
  io::ShardIndex index{plan.options().ranks, {}, state_names_, {}};
  for (const optim::ShardPlan::Bucket& bucket : plan.buckets()) index.bucket_sizes.push_back(bucket.elements.size);
  for (const models::ModelParameter& each : model.parameters()) {
    const std::size_t tensor = each.parameter->index_in_source();
    index.tensors.push_back({each.name, models::shape_in_files(each),
                             static_cast<std::int64_t>(plan.all().bucket_of(tensor)), plan.in_bucket(tensor).begin,
                             needs_transposing(each), !each.parameter->is_frozen()});
  }
  return index;
}

}  // namespace ringfuse::launch
