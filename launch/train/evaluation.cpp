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
  bool is_called_off = false;
};

double sum_of(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_floats();
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void add_scores(Totals& totals, const models::ModelKind& kind, const Variable& output, const Tensor& labels) {
  const bool has_classes = labels.type() == DType::int32;
  if (has_classes) {
    const ops::RowScores rows = ops::score_rows(output.value(), labels);
    totals.hits += sum_of(rows.hits);
    if (!kind.loss) totals.loss += sum_of(rows.losses);
  }
  if (kind.loss || !has_classes)
    totals.loss += sum_of(loss_of(kind, output, labels).value()) * static_cast<double>(labels.size());
}

Totals score_own_share(models::Model& model, const data::Dataset& dataset, const data::Sampler& sampler,
                       const Options& options, const data::ReadOptions& reading, EvalResult& score,
                       comm::Activity& activity, const std::function<bool()>& before_batch) {
  const NoGrad no_grad;
  const Autocast autocast{options.autocast()};
  Device& device = model.parameters().front().parameter->value().device();
  data::Loader loader(dataset, sampler, {0, sampler.steps_per_epoch()}, device, options.image_type(), reading);
  SkippedSamples skipped;
  Totals totals;
  Stopwatch stopwatch;
  for (std::int64_t step = 0; step < sampler.steps_per_epoch(); ++step) {
    if (before_batch && !before_batch()) return {.is_called_off = true};
    activity.enter("the evaluation");
    const data::Batch batch = loader.next();
    skipped.add(batch);
    if (batch.size() > 0) add_scores(totals, *options.model, model.forward(batch.inputs, {}), batch.labels);
    score.times.add(stopwatch.lap(), batch.global_size, batch.global_size == sampler.global_batch);
  }
  totals.skipped = skipped.count();
  score.input_wait = loader.seconds_waited();
  return totals;
}

}  // namespace

std::string EvalResult::describe(std::string_view kind) const {
  return fmt::format(
      "test loss {} on {} {} samples{}",
      accuracy ? fmt::format("{:.4f}, accuracy {:.2f}%", loss, 100 * *accuracy) : fmt::format("{:.4g}", loss), samples,
      kind, skipped_samples > 0 ? fmt::format(" ({} corrupt ones left out)", skipped_samples) : "");
}

std::optional<EvalResult> evaluate(comm::World& world, models::Model& model, const data::Dataset& dataset,
                                   const Options& options, const data::ReadOptions& reading, std::int64_t global_batch,
                                   const std::function<bool()>& before_batch) {
  EvalResult score{.samples = dataset.size()};
  const data::Sampler sampler{dataset.size(), global_batch, std::nullopt, world.rank(), world.size()};
  Totals own;
  world.together(
      [&] { own = score_own_share(model, dataset, sampler, options, reading, score, world.activity(), before_batch); });
  double hits = 0;
  for (const Totals& totals : world.all_gather(own)) {
    if (totals.is_called_off) return std::nullopt;
    score.loss += totals.loss;
    hits += totals.hits;
    score.skipped_samples += totals.skipped;
  }
  score.samples -= score.skipped_samples;
  if (score.samples == 0)
    throw comm::JobError("every held-out image is corrupt. Copy them again, or pass --test-part none",
                         /*bad_input=*/true);
  const auto labels = static_cast<double>(score.samples * element_count(dataset.layout().labels));
  score.loss /= labels;
  if (dataset.layout().label_type == DType::int32) score.accuracy = hits / labels;
  if (std::isfinite(score.loss)) return score;

  const LargestWeight largest = find_largest_weight(model);
  throw comm::JobError(
      fmt::format(
          "the loss on the held-out data is not finite in {}; the largest weight is {:g}, in {}. "
          "{}{}",
          name_of(options.amp), largest.magnitude, largest.tensor,
          largest.magnitude < 16 ? "Look for very large values in that data" : "Train with a lower learning rate",
          options.amp == DType::fp16 ? ", or use --amp bf16, which has more range" : ""),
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
