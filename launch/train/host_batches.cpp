#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/data/datasets/own_dataset.hpp>
#include <ringfuse/launch/train/host_batches.hpp>

namespace ringfuse::launch {
namespace {

std::int64_t count_samples(std::span<const float> inputs, const SampleForm& form) {
  const std::int64_t values = element_count(form.input);
  if (std::ssize(inputs) % values == 0) return std::ssize(inputs) / values;
  throw InputError(
      fmt::format("there are {} input values, but a sample has {}. Give whole samples", inputs.size(), values));
}

std::int64_t check_samples(const HostSamples& samples, const SampleForm& form, DType type) {
  const std::int64_t count = count_samples(samples.inputs, form);
  if (std::ssize(samples.targets) != count * form.targets ||
      std::ssize(samples.labels) != (form.classes > 0 ? count : 0)) {
    throw InputError(fmt::format("{} samples come with {} targets and {} labels. Give {} for each", count,
                                 samples.targets.size(), samples.labels.size(),
                                 form.classes > 0 ? "an int32 label" : fmt::format("{} targets", form.targets)));
  }
  const std::int64_t values = element_count(form.input);
  for (std::int64_t sample = 0; sample < count; ++sample) {
    const std::string fault = data::find_sample_error(form, type, samples.inputs.subspan(sample * values, values),
                                                      samples.targets.subspan(sample * form.targets, form.targets),
                                                      samples.labels.empty() ? 0 : samples.labels[sample]);
    if (!fault.empty()) throw InputError(fmt::format("sample {}: {}", sample, fault));
  }
  return count;
}

}  // namespace

// A rank with invalid samples sends -1 as its count, so that a valid step needs no second message.
std::vector<std::int64_t> HostBatches::gather_counts(const HostSamples& samples) {
  const Tensor own = Tensor::empty(engine_.host(), {1}, DType::int64);
  std::exception_ptr fault;
  try {
    *own.data<std::int64_t>() = check_samples(samples, form_, input_type_);
  } catch (const InputError&) {
    *own.data<std::int64_t>() = -1;
    fault = std::current_exception();
  }
  const Tensor all = comm::all_gather(engine_, "the count of samples", own).wait();
  std::vector<std::int64_t> counts(all.data<std::int64_t>(), all.data<std::int64_t>() + all.size());
  if (std::ranges::min(counts) >= 0) return counts;
  comm::barrier(engine_);
  engine_.world().run_and_sync_errors([&] {
    if (fault) std::rethrow_exception(fault);
  });
  return counts;
}

data::Batch HostBatches::upload(const HostSamples& samples, std::span<const std::int64_t> counts) {
  const int rank = engine_.world().rank();
  uploader_.start_step();
  return {uploader_.upload(shape_of(samples.inputs), DType::fp32, std::as_bytes(samples.inputs)).to(input_type_),
          form_.targets > 0
              ? uploader_.upload({counts[rank], form_.targets}, DType::fp32, std::as_bytes(samples.targets))
              : uploader_.upload({counts[rank]}, DType::int32, std::as_bytes(samples.labels)),
          std::reduce(counts.begin(), counts.end()), std::reduce(counts.begin(), counts.begin() + rank)};
}

Shape HostBatches::shape_of(std::span<const float> inputs) const {
  Shape shape = form_.input;
  shape.insert(shape.begin(), count_samples(inputs, form_));
  return shape;
}

}  // namespace ringfuse::launch
