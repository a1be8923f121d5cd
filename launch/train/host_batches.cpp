#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/launch/setup/trainer_data.hpp>
#include <ringfuse/launch/train/host_batches.hpp>

namespace ringfuse::launch {
namespace {

std::string name_host_value(const HostArray& array, std::int64_t place, const char* what) {
  if (array.name_of) return array.name_of(place);
  const std::int64_t values = element_count(array.shape) / array.samples();
  return fmt::format("sample {}: {} {}", place / values, what, place % values);
}

/// `values` are those of the array, as they were read.
void check_host_values(const HostArray& array, std::span<const float> values, const char* what, DType type,
                       bool allows_nan, const char* scale_flags) {
  const float limit = type == DType::fp16 ? 65504 : std::numeric_limits<float>::max();
  // Counting vectorises, and searching does not.
  const auto is_faulty = [=](float value) {
    return allows_nan ? std::abs(value) > limit : !(std::abs(value) <= limit);
  };
  if (std::ranges::count_if(values, is_faulty) == 0) return;
  const std::int64_t place = std::ranges::find_if(values, is_faulty) - values.begin();
  const double given = array.at(place);
  const std::string fact = fmt::format("{} is {:g}", name_host_value(array, place, what), given);
  if (!std::isfinite(given))
    throw InputError(fact +
                     (allows_nan ? ". Give a finite value, or NaN if it is missing" : ". Give finite values only"));
  throw InputError(fmt::format("{}, {}beyond {}. Scale the values with {}{}", fact,
                               static_cast<float>(given) == values[place] ? "" : "which is scaled to ", name_of(type),
                               scale_flags, type == DType::fp16 ? ", or use --amp bf16" : ""));
}

}  // namespace

HostBatches::HostBatches(comm::Engine& engine, const Workload& workload, DType input_type)
    : engine_(engine),
      workload_(workload),
      input_type_(input_type),
      input_scale_(scale_of_inputs(workload.data.spec)),
      target_scale_(scale_of_targets(workload.data.spec)),
      uploader_(engine.device()) {}

std::span<const float> HostBatches::read_inputs(const HostArray& inputs) {
  const std::span<const float> values = inputs.read(input_scale_, inputs_);
  check_host_values(inputs, values, "input value", input_type_, /*allows_nan=*/false, "--mean and --std");
  return values;
}

std::span<const float> HostBatches::read_targets(const HostArray& targets, std::int64_t& missing) {
  const std::span<const float> values = targets.read(target_scale_, targets_);
  check_host_values(targets, values, "target", input_type_, workload_.loss_plan.masks_missing_targets,
                    "--target-mean and --target-std");
  missing = std::ranges::count_if(values, [](float value) { return std::isnan(value); });
  return values;
}

std::span<const std::int32_t> HostBatches::read_labels(const HostSamples& samples) {
  const std::int64_t last = samples.first_label + workload_.blueprint.classes - 1;
  labels_.clear();
  for (std::int64_t sample = 0; sample < samples.targets.samples(); ++sample) {
    const double label = samples.targets.at(sample);
    if (label < samples.first_label || label > static_cast<double>(last)) {
      throw InputError(fmt::format(
          "{} is {:.0f}. Give one from {} to {}",
          samples.targets.name_of ? samples.targets.name_of(sample) : fmt::format("sample {}: its label", sample),
          label, samples.first_label, last));
    }
    labels_.push_back(static_cast<std::int32_t>(label) - samples.first_label);
  }
  return labels_;
}

std::vector<HostBatches::Counts> HostBatches::gather_counts(Counts own) {
  const Tensor sent = Tensor::empty(engine_.host(), {2}, DType::int64);
  std::ranges::copy(std::array{own.samples, own.missing_targets}, sent.data<std::int64_t>());
  const Tensor all = comm::all_gather(engine_, "the count of samples", sent).wait();
  std::vector<Counts> counts;
  for (std::int64_t at = 0; at < all.size(); at += 2)
    counts.push_back({all.data<std::int64_t>()[at], all.data<std::int64_t>()[at + 1]});
  return counts;
}

std::optional<data::Batch> HostBatches::upload(const DescribeSamples& describe) {
  const models::Blueprint& plan = workload_.blueprint;
  HostSamples samples;
  std::span<const float> inputs;
  std::span<const std::byte> labels;
  Counts own;
  std::exception_ptr fault;
  try {
    samples = describe();
    own.samples = samples.inputs.samples();
    inputs = read_inputs(samples.inputs);
    labels = plan.targets > 0 ? std::as_bytes(read_targets(samples.targets, own.missing_targets))
                              : std::as_bytes(read_labels(samples));
  } catch (const InputError&) {
    own.samples = -1;
    fault = std::current_exception();
  }
  const std::vector<Counts> counts = gather_counts(own);
  if (std::ranges::any_of(counts, [](Counts each) { return each.samples < 0; })) {
    comm::barrier(engine_);
    engine_.world().run_and_sync_errors([&] {
      if (fault) std::rethrow_exception(fault);
    });
  }

  Counts all;
  std::int64_t first = 0;
  for (int rank = 0; rank < std::ssize(counts); ++rank) {
    if (rank == engine_.world().rank()) first = all.samples;
    all = {all.samples + counts[rank].samples, all.missing_targets + counts[rank].missing_targets};
  }
  const std::int64_t targets = all.samples * std::max<std::int64_t>(plan.targets, 1);
  if (all.missing_targets == targets) return std::nullopt;

  uploader_.start_step();
  data::Batch batch{uploader_.upload(samples.inputs.shape, DType::fp32, std::as_bytes(inputs)).to(input_type_),
                    plan.targets > 0 ? uploader_.upload(samples.targets.shape, DType::fp32, labels)
                                     : uploader_.upload({own.samples}, DType::int32, labels),
                    all.samples, first};
  batch.known_fraction =
      static_cast<float>(static_cast<double>(targets - all.missing_targets) / static_cast<double>(targets));
  return batch;
}

Tensor HostBatches::upload_inputs(const HostArray& inputs) {
  return Tensor::from_floats(engine_.device(), inputs.shape, read_inputs(inputs)).to(input_type_);
}

void HostBatches::write_outputs(std::span<const float> values, const HostArray& outputs) const {
  const std::int64_t width = workload_.blueprint.outputs();
  // Only a model with a loss of its own may give another number of values.
  if (!target_scale_.mean.empty() && std::ssize(values) != outputs.samples() * width) {
    throw InputError(fmt::format(
        "{} gives {} values for a sample, so the scale of its {} targets cannot be undone. Scale them in the program",
        workload_.kind->name, std::ssize(values) / outputs.samples(), width));
  }
  outputs.write(target_scale_, values);
}

}  // namespace ringfuse::launch
