#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/train/evaluation.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>

namespace ringfuse::launch {
namespace {

struct Totals {
  double loss = 0;
  double hits = 0;
  std::int64_t skipped = 0;
  bool was_stopped = false;
};

double sum_of(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_floats();
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void add_batch(Totals& totals, const models::ModelKind& kind, const Variable& output, const Tensor& labels) {
  const bool has_classes = labels.type() == DType::int32;
  if (has_classes) {
    const ops::RowLosses rows = ops::cross_entropy_per_row(output.value(), labels);
    totals.hits += sum_of(rows.hits);
    if (!kind.loss) totals.loss += sum_of(rows.losses);
  }
  if (kind.loss || !has_classes)
    totals.loss += sum_of(loss_of(kind, output, labels).value()) * static_cast<double>(labels.size());
}

Totals evaluate_own_share(const Workload& workload, const data::Sampler& sampler, const PrecisionConfig& precision,
                          const data::ReadOptions& reading, EvalResult& result, comm::Activity& activity,
                          const std::function<bool()>& should_stop) {
  models::Model& model = *workload.model;
  const NoGrad no_grad;
  const Autocast autocast{precision.autocast()};
  Device& device = model.parameters().front().parameter->value().device();
  data::Loader loader(*workload.data.held_out, sampler, {0, sampler.steps_per_epoch()}, device, precision.input_type(),
                      reading);
  SkippedSamples skipped;
  Totals totals;
  Stopwatch stopwatch;
  for (std::int64_t step = 0; step < sampler.steps_per_epoch(); ++step) {
    if (should_stop && should_stop()) return {.was_stopped = true};
    activity.enter("the evaluation");
    const data::Batch batch = loader.next();
    skipped.add(batch);
    if (batch.size() > 0) add_batch(totals, *workload.kind, model.forward(batch.inputs, {}), batch.labels);
    result.times.add(stopwatch.lap(), batch.global_size, batch.global_size == sampler.global_batch);
  }
  totals.skipped = skipped.count();
  result.input_wait = loader.seconds_waited();
  return totals;
}

}  // namespace

std::string EvalResult::describe(bool are_training_samples) const {
  return fmt::format(
      "{} loss {} on {} samples{}", are_training_samples ? "training" : "validation",
      accuracy ? fmt::format("{:.4f}, accuracy {:.2f}%", loss, 100 * *accuracy) : fmt::format("{:.4g}", loss), samples,
      skipped_samples > 0 ? fmt::format(" ({} corrupt ones skipped)", skipped_samples) : "");
}

std::optional<EvalResult> evaluate(comm::World& world, const Workload& workload, const PrecisionConfig& precision,
                                   const data::ReadOptions& reading, std::int64_t global_batch,
                                   const std::function<bool()>& should_stop) {
  const data::Dataset& dataset = *workload.data.held_out;
  EvalResult result{.samples = dataset.size()};
  const data::Sampler sampler{dataset.size(), global_batch, std::nullopt, world.rank(), world.size()};
  Totals own;
  world.run_and_sync_errors(
      [&] { own = evaluate_own_share(workload, sampler, precision, reading, result, world.activity(), should_stop); });
  double hits = 0;
  for (const Totals& totals : world.all_gather(own)) {
    if (totals.was_stopped) return std::nullopt;
    result.loss += totals.loss;
    hits += totals.hits;
    result.skipped_samples += totals.skipped;
  }
  result.samples -= result.skipped_samples;
  if (result.samples == 0)
    throw comm::JobError("every validation image is corrupt. Copy them again, or pass --test-part none",
                         /*bad_input=*/true);
  const auto labels = static_cast<double>(result.samples * element_count(dataset.layout().labels));
  result.loss /= labels;
  if (dataset.layout().label_type == DType::int32) result.accuracy = hits / labels;
  if (std::isfinite(result.loss)) return result;

  const LargestWeight largest = find_largest_weight(*workload.model);
  throw comm::JobError(
      fmt::format("the validation loss is not finite in {}; the largest weight is {:g}, in {}. "
                  "{}{}",
                  name_of(precision.compute_type()), largest.magnitude, largest.tensor,
                  largest.magnitude < 16 ? "Look for very large values in that data" : "Train with a lower --lr",
                  precision.compute_type() == DType::fp16 ? ", or use --amp bf16, which has more range" : ""),
      /*bad_input=*/false);
}

LargestWeight find_largest_weight(const models::Module& model) {
  LargestWeight largest;
  for (const NamedParameter& each : model.parameters()) {
    for (const float value : each.parameter->value().to_floats()) {
      if (std::isnan(value)) return {each.name, value};
      if (std::abs(value) > largest.magnitude) largest = {each.name, std::abs(value)};
    }
  }
  return largest;
}

}  // namespace ringfuse::launch
