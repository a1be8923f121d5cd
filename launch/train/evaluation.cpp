#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/launch/train/evaluation.hpp>
#include <ringfuse/launch/train/global_loss.hpp>
#include <ringfuse/launch/train/metrics.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>

namespace ringfuse::launch {
namespace {

struct Totals {
  double loss = 0;
  double hits = 0;
  std::int64_t labels = 0;   ///< Without the missing targets.
  std::int64_t samples = 0;  ///< Those that count in a model's own loss.
  std::int64_t skipped = 0;
  bool was_stopped = false;
};

double sum_of(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_floats();
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void add_batch(Totals& totals, const Workload& workload, const Variable& output, const data::Batch& batch) {
  const models::ModelKind& kind = *workload.kind;
  const Tensor& labels = batch.labels;
  totals.labels += labels.size() - batch.missing_targets;
  if (labels.type() == DType::int32) {
    const ops::RowLosses rows = ops::cross_entropy_per_row(output.value(), labels);
    totals.hits += sum_of(rows.hits);
    if (!kind.loss) totals.loss += sum_of(rows.losses);
  } else if (!kind.loss) {
    const Variable mean = loss_of(kind, output, labels, {.regression = workload.regression_loss});
    totals.loss += sum_of(mean.value()) * static_cast<double>(labels.size());
  }
}

std::int64_t known_labels(const data::Batch& batch) { return batch.labels.size() - batch.missing_targets; }

/// Adds this rank's term of the global batch's loss times its samples, for a model's own loss.
void add_own_loss(Totals& totals, const LossPlan& plan, const Variable& loss, const data::Batch& batch) {
  if (batch.size() == 0) return;
  totals.samples += batch.size();
  totals.loss += sum_of(loss.value()) *
                 static_cast<double>(plan.method == LossPlan::Method::sum ? batch.global_size : batch.size());
}

Variable forward_in_parts(models::Model& model, const Tensor& inputs, std::int64_t parts) {
  const Range samples{0, inputs.shape()[0]};
  parts = std::min(parts, samples.size);
  if (parts == 1) return model.forward(inputs, {});
  std::vector<Variable> outputs(parts);
  for (std::int64_t i = 0; i < parts; ++i) outputs[i] = model.forward(inputs.rows(even_part(samples, parts, i)), {});
  return ops::cat(outputs, 0);
}

/// Ranks that share a loss take each batch together. Others meet only at the end.
bool shares_loss(const comm::World& world, const Workload& workload) {
  return workload.loss_plan.communicates() && world.size() > 1;
}

/// Calls `visit` with the outputs and labels of each batch of this rank, and the index of its first sample.
Totals evaluate_own_share(comm::World& world, const Workload& workload, const PrecisionConfig& precision,
                          const EvalOptions& options, EvalResult& result, const auto& visit) {
  const data::Dataset& dataset = *workload.data.held_out;
  const LossPlan& plan = workload.loss_plan;
  // A mean is the same in batches of any size. Another loss needs the batches of training, to be comparable.
  const std::int64_t parts = plan.method == LossPlan::Method::mean ? 1 : options.accumulate;
  const data::Sampler sampler{dataset.size(), divide_up(options.global_batch * parts, options.accumulate), std::nullopt,
                              world.rank(), world.size()};
  models::Model& model = *workload.model;
  const NoGrad no_grad;
  const Autocast autocast{precision.autocast()};
  Device& device = model.device();
  data::Loader loader(dataset, sampler, {0, sampler.steps_per_epoch()}, device, precision.input_type(),
                      options.reading);
  SkippedSamples named;
  Totals totals;
  Stopwatch stopwatch;
  const models::ModelKind& kind = *workload.kind;
  const GlobalLoss global_loss(world, workload);
  const bool is_joint = shares_loss(world, workload);
  for (std::int64_t step = 0; step < sampler.steps_per_epoch(); ++step) {
    bool stops = options.should_stop && options.should_stop();
    if (is_joint) stops = std::ranges::max(world.all_gather(static_cast<int>(stops))) != 0;
    if (stops) return {.was_stopped = true};
    world.activity().enter("the evaluation");
    data::Batch batch;
    Variable output;
    const auto run_forward = [&] {
      batch = loader.next();
      if (batch.missing_targets > 0) require_masked_targets(workload);
      if (options.is_detailed) named.add(batch);
      totals.skipped += std::ssize(batch.skipped);
      if (batch.size() == 0) return;
      output = forward_in_parts(model, batch.inputs, plan.output.empty() ? 1 : parts);
      add_batch(totals, workload, output, batch);
      visit(output.value(), batch.labels, sampler.positions(step).begin + batch.first);
    };
    is_joint ? world.run_and_sync_errors([&] { run_passes(workload, run_forward); }) : run_forward();
    // A batch without any target is passed over where its loss would be 0 / 0.
    if (is_joint) {
      const std::vector<std::int64_t> sizes = world.all_gather(batch.size());  // Corrupt samples are left out.
      const auto samples_below = [&](int rank) { return std::accumulate(sizes.begin(), sizes.begin() + rank, 0L); };
      if (std::ranges::max(world.all_gather(known_labels(batch))) > 0) {
        run_passes(workload, [&] {  // The loss may read weights.
          add_own_loss(totals, plan,
                       global_loss(output, batch.labels, samples_below(world.rank()), samples_below(world.size())),
                       batch);
        });
      }
    } else if (kind.loss && output && (known_labels(batch) > 0 || !plan.communicates())) {
      add_own_loss(totals, plan, loss_of(kind, output, batch.labels), batch);
    }
    result.times.add(stopwatch.lap(), batch.global_size, batch.global_size == sampler.global_batch);
  }
  result.input_wait = loader.seconds_waited();
  return totals;
}

}  // namespace

NamedNumbers EvalResult::rmse(std::size_t max_targets) const {
  NamedNumbers errors;
  for (const TargetErrors& each : std::span(targets).first(std::min(targets.size(), max_targets)))
    errors.emplace_back(each.name, each.rmse);
  return errors;
}

std::string EvalResult::describe_scores() const {
  if (accuracy) return fmt::format("loss {:.4f}, accuracy {:.2f}%", loss, 100 * *accuracy);
  constexpr std::size_t max_shown = 4;
  std::string text = fmt::format("loss {:.4g}", loss);
  for (const TargetErrors& each : std::span(targets).first(std::min(targets.size(), max_shown)))
    text += fmt::format(", {}{} for {}", &each == targets.data() ? "RMSE " : "",
                        each.count > 0 ? fmt::format("{:.4g}", each.rmse) : "unknown", each.name);
  return targets.size() > max_shown ? fmt::format("{} and {} more", text, targets.size() - max_shown) : text;
}

std::string EvalResult::describe(bool are_training_samples) const {
  return fmt::format("{} {} on {} samples{}", are_training_samples ? "training" : "validation", describe_scores(),
                     samples, skipped_samples > 0 ? fmt::format(" ({} corrupt ones skipped)", skipped_samples) : "");
}

std::string EvalResult::to_json(const data::InputSpec& spec) const {
  if (!targets.empty()) return format_evaluation(samples, targets, spec.fields.output());
  return confusion.empty() ? "" : format_evaluation(samples, spec, confusion);
}

std::optional<EvalResult> evaluate(comm::World& world, const Workload& workload, const PrecisionConfig& precision,
                                   const EvalOptions& options) {
  const data::TargetSpec& targets = workload.data.spec.targets;
  const bool counts_confusion = options.is_detailed && targets.count() == 0 && !workload.kind->reads_tokens();
  EvalResult result{.samples = workload.data.held_out->size()};
  ConfusionMatrix confusion;
  RegressionMetrics regression(workload.data.spec, result.samples, options.is_detailed);
  Totals own;
  const auto evaluate_share = [&] {
    own = evaluate_own_share(world, workload, precision, options, result,
                             [&](const Tensor& outputs, const Tensor& labels, std::int64_t first) {
                               if (counts_confusion) confusion.add(outputs, labels);
                               if (targets.count() > 0) regression.add(outputs, labels, first);
                             });
  };
  shares_loss(world, workload) ? evaluate_share()
                               : world.run_and_sync_errors([&] { run_passes(workload, evaluate_share); });
  Totals all;
  for (const Totals& totals : world.all_gather(own)) {
    if (totals.was_stopped) return std::nullopt;
    all = {all.loss + totals.loss, all.hits + totals.hits, all.labels + totals.labels, all.samples + totals.samples,
           all.skipped + totals.skipped};
  }
  result.skipped_samples = all.skipped;
  result.samples -= all.skipped;
  if (all.labels == 0) {
    throw comm::JobError(
        result.samples == 0 ? "every validation image is corrupt. Copy them again, or pass --test-part none"
                            : "every target of the validation split is missing. Fill some in, or pass --test-part none",
        /*bad_input=*/true);
  }
  result.loss = all.loss / static_cast<double>(workload.kind->loss ? all.samples : all.labels);
  if (counts_confusion) result.confusion = confusion.reduce(world);
  if (targets.count() == 0) {
    result.accuracy = all.hits / static_cast<double>(all.labels);
  } else {
    result.targets = regression.reduce(world);
    if (std::ranges::max(result.targets, {}, &TargetErrors::count).count == 0) result.targets.clear();
  }
  return result;
}

std::string explain_overflow(const LargestWeight& largest, const PrecisionConfig& precision) {
  return fmt::format("in {}{}. {}{}", name_of(precision.compute_type()),
                     largest.tensor.empty()
                         ? ""
                         : fmt::format("; the largest weight is {:g}, in {}", largest.magnitude, largest.tensor),
                     largest.magnitude < 16 ? "Look for very large values in that data" : "Train with a lower --lr",
                     precision.compute_type() == DType::fp16 ? ", or use --amp bf16, which has more range" : "");
}

void require_finite_loss(comm::World& world, const EvalResult& result, const Workload& workload,
                         const PrecisionConfig& precision) {
  if (std::isfinite(result.loss)) return;
  const bool has_finite_outputs = !result.targets.empty() && std::ranges::all_of(result.targets, [](const auto& each) {
    return each.count == 0 || std::isfinite(each.rmse);
  });
  const std::string cause =
      workload.kind->loss && has_finite_outputs
          ? fmt::format(
                "although the outputs are. Keep the loss of {} from dividing by 0, as for a sample whose targets "
                "are all missing",
                workload.kind->name)
          : explain_overflow(find_largest_weight(workload, &world), precision);
  throw comm::JobError("the validation loss is not finite " + cause, /*bad_input=*/false);
}

}  // namespace ringfuse::launch
