#include <algorithm>
#include <cmath>

#include <ringfuse/core/io/filter_layout.hpp>
#include <ringfuse/launch/checkpoint/state_tensors.hpp>
#include <ringfuse/launch/train/whole_weights.hpp>
#include <ringfuse/models/weights.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t values_per_piece = std::int64_t{1} << 20;

Range overlap_of(Range first, Range second) {
  const std::int64_t begin = std::max(first.begin, second.begin);
  return {begin, std::max<std::int64_t>(0, std::min(first.end(), second.end()) - begin)};
}

/// Collective. Returns the values on rank 0, in the layout of files.
std::vector<float> gather_tensor(comm::World& world, const optim::ShardedParameters& shards,
                                 const models::ModelParameter& each) {
  const std::size_t tensor = each.parameter->index_in_source();
  const optim::OwnPart own = shards.own_part(tensor);
  std::vector<float> values(world.rank() == 0 ? each.parameter->size() : 0);
  std::vector<Range> places(world.size());
  for (std::int64_t first = 0; first < each.parameter->size(); first += values_per_piece) {
    for (int rank = 0; rank < world.size(); ++rank) {
      const Range part = overlap_of(shards.shard_plan().part_of(tensor, rank).elements, {first, values_per_piece});
      places[rank] = {part.begin * size_of(DType::fp32), part.size * size_of(DType::fp32)};
    }
    const Range sent = overlap_of(own.elements, {first, values_per_piece});
    const std::vector<std::byte> bytes =
        sent.size > 0 ? own.in(shards.master()).rows({sent.begin - own.elements.begin, sent.size}).to_bytes()
                      : std::vector<std::byte>();
    world.gather(bytes, std::as_writable_bytes(std::span(values)), places, 0);
  }
  if (needs_transposing(each)) io::transpose_filters(values, models::shape_in_files(each), /*to_files=*/true);
  return values;
}

}  // namespace

io::Metadata weights_metadata(const Workload& workload) {
  return models::complete_metadata(*workload.kind, workload.blueprint.size, workload.metadata);
}

void with_whole_weights(comm::World& world, const Workload& workload, const WeightsUser& work) {
  const std::vector<models::ModelParameter>& parameters = workload.model->parameters();
  std::vector<float> gathered;
  const auto lead = [&](const comm::World::Ask& ask) {
    const comm::Activity::Scope saving = world.activity().enter_long_phase("the save");
    std::vector<io::TensorToSave> tensors = models::tensors_to_save(*workload.model, weights_metadata(workload));
    for (std::size_t index = 0; workload.shards && index < parameters.size(); ++index) {
      tensors[index].values = [&, index] {
        ask(std::to_string(index));
        return std::exchange(gathered, {});
      };
    }
    // The copy of a large tensor then takes the place of the activations.
    const auto is_large = [](const NamedParameter& each) { return each.parameter->size() > 4 * values_per_piece; };
    Device& device = workload.model->device();
    if (device.kind() == "cpu" && std::ranges::any_of(parameters, is_large)) device.memory().empty_cache();
    work(tensors);
  };
  world.run_and_sync_errors([&] {
    world.serve_rank_0(lead, [&](const std::string& index) {
      gathered = gather_tensor(world, *workload.shards, parameters.at(std::stoul(index)));
    });
  });
}

LargestWeight find_largest_weight(const Workload& workload, comm::World* world) {
  if (workload.shards && world == nullptr) return {};
  struct Found {
    std::size_t tensor = 0;
    float magnitude = 0;

    void consider(const Found& other) {
      if (!std::isnan(magnitude) && (std::isnan(other.magnitude) || other.magnitude > magnitude)) *this = other;
    }
  } largest;
  const std::vector<StateTensor> tensors = model_state(*workload.model, workload.shards.get());
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    const Tensor& values = tensors[tensor].values;
    for (std::int64_t first = 0; first < values.size(); first += values_per_piece) {
      for (const float value : values.view(first, {std::min(values_per_piece, values.size() - first)}).to_floats())
        largest.consider({tensor, std::abs(value)});
    }
  }
  if (world != nullptr) {
    for (const Found& other : world->all_gather(std::exchange(largest, {}))) largest.consider(other);
  }
  return {tensors.at(largest.tensor).info.name, largest.magnitude};
}

}  // namespace ringfuse::launch
