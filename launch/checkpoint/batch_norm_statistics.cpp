#include <algorithm>
#include <cstring>

#include <ringfuse/launch/checkpoint/batch_norm_statistics.hpp>
#include <ringfuse/launch/checkpoint/state_tensors.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

constexpr const char* samples_suffix = ".samples";

/// Collective. Reads these tensors from rank 0's checkpoint, and returns their bytes on all ranks.
std::vector<std::string> fetch_values(comm::World& world, const Checkpoint* checkpoint, const std::string& file_name,
                                      const std::vector<io::TensorInfo>& infos) {
  std::vector<std::string> values(infos.size());
  world.run_and_sync_errors([&] {
    if (checkpoint == nullptr) return;
    const io::SafetensorsFile file = open_checkpoint_file(*checkpoint, file_name);
    for (std::size_t index = 0; index < infos.size(); ++index)
      values[index] = io::Bytes{nullptr, file.bytes_of(find_tensor(file, infos[index]))}.text();
  });
  for (std::string& each : values) each = world.broadcast(std::move(each), 0);
  return values;
}

/// `values` has three tensors for each layer: its means, its variances and a count. Loads one row of each.
void assign_rows(const models::Module& model, const std::vector<std::string>& values, std::int64_t row,
                 std::int64_t models::RunningStatistics::*count) {
  auto next = values.begin();
  const auto next_row = [&](std::int64_t bytes) {
    return std::as_bytes(std::span(*next++)).subspan(row * bytes, bytes);
  };
  for (const auto& [layer, running] : model.statistics()) {
    for (const Tensor& tensor : {running->mean, running->variance})
      tensor.copy_from(Tensor::from_bytes(tensor.device(), tensor.shape(), DType::fp32, next_row(tensor.bytes())));
    std::memcpy(&(running->*count), next_row(sizeof(std::int64_t)).data(), sizeof(std::int64_t));
  }
}

}  // namespace

RankStatistics::RankStatistics(comm::World& world, const models::Module& model, bool ranks_differ) : model_(&model) {
  if (!ranks_differ && world.rank() != 0) return;
  const auto append = [](std::vector<std::byte>& to, std::span<const std::byte> bytes) {
    to.insert(to.end(), bytes.begin(), bytes.end());
  };
  for (const auto& [layer, running] : model.statistics()) {
    batches_.push_back(running->batches);
    append(samples_, std::as_bytes(std::span(&running->new_samples, 1)));
    append(values_, running->mean.to_bytes());
    append(values_, running->variance.to_bytes());
  }
  if (!ranks_differ) return;
  ranks_ = world.size();
  samples_ = world.gather(samples_, 0);
  values_ = world.gather(values_, 0);
}

void RankStatistics::write_into(const SafetensorsBuffer& weights, const SafetensorsBuffer* per_rank) const {
  const std::size_t layers = batches_.size();
  const auto* values = reinterpret_cast<const float*>(values_.data());
  const std::size_t values_per_rank = values_.size() / sizeof(float) / ranks_;
  for (std::size_t index = 0; index < layers; ++index) {
    const auto& [layer, running] = model_->statistics()[index];
    *weights.data_of<std::int64_t>(layer + models::batches_suffix) = batches_[index];
    std::vector<std::int64_t> samples(ranks_);
    double total = 0;
    for (std::int64_t rank = 0; rank < ranks_; ++rank) {
      samples[rank] = reinterpret_cast<const std::int64_t*>(samples_.data())[rank * layers + index];
      total += static_cast<double>(samples[rank]);
    }
    if (per_rank != nullptr) std::ranges::copy(samples, per_rank->data_of<std::int64_t>(layer + samples_suffix));

    const std::int64_t channels = running->mean.size();
    for (const std::string& name : {layer + models::mean_suffix, layer + models::variance_suffix}) {
      std::vector<double> mean(channels);
      for (std::int64_t rank = 0; rank < ranks_; ++rank) {
        const float* own = values + rank * values_per_rank;
        if (per_rank != nullptr) std::copy_n(own, channels, per_rank->data_of<float>(name) + rank * channels);
        // A layer that has counted no samples is frozen or synchronised, and so the same on all ranks.
        const double share = total > 0 ? static_cast<double>(samples[rank]) / total : rank == 0 ? 1 : 0;
        for (std::int64_t channel = 0; channel < channels; ++channel) mean[channel] += share * own[channel];
      }
      std::ranges::transform(mean, weights.data_of<float>(name), [](double x) { return static_cast<float>(x); });
      values += channels;
    }
  }
}

std::vector<io::TensorInfo> statistics_infos(const models::Module& model) {
  std::vector<io::TensorInfo> infos;
  for (const auto& [layer, running] : model.statistics()) {
    infos.push_back({layer + models::mean_suffix, DType::fp32, running->mean.shape()});
    infos.push_back({layer + models::variance_suffix, DType::fp32, running->mean.shape()});
    infos.push_back({layer + models::batches_suffix, DType::int64, {}});
  }
  return infos;
}

std::vector<io::TensorInfo> per_rank_infos(const models::Module& model, std::int64_t ranks) {
  std::vector<io::TensorInfo> infos;
  for (const auto& [layer, running] : model.statistics()) {
    infos.push_back({layer + models::mean_suffix, DType::fp32, {ranks, running->mean.size()}});
    infos.push_back({layer + models::variance_suffix, DType::fp32, {ranks, running->mean.size()}});
    infos.push_back({layer + samples_suffix, DType::int64, {ranks}});
  }
  return infos;
}

void restore_statistics(comm::World& world, const models::Module& model, const Checkpoint* checkpoint, bool by_rank) {
  if (model.statistics().empty()) return;
  assign_rows(model, fetch_values(world, checkpoint, checkpoint_weights_name, statistics_infos(model)), 0,
              &models::RunningStatistics::batches);
  if (!by_rank) return;
  assign_rows(model, fetch_values(world, checkpoint, checkpoint_ranks_name, per_rank_infos(model, world.size())),
              world.rank(), &models::RunningStatistics::new_samples);
}

}  // namespace ringfuse::launch
