#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/launch/setup/loss_plan.hpp>

// A loss is tried on three samples, whole and in parts of one and two. Made-up samples may never trigger a mask, so the
// way from the reductions to the loss is tried apart from them, by putting other values in place of their results.

namespace ringfuse::launch {
namespace {

using LossMethod = LossPlan::Method;
using ReductionKind = ReductionHook::Kind;

/// The values of each reduction's result; none for one that is not over the samples.
using ReducedValues = std::vector<std::vector<float>>;

constexpr Range all_trial_samples{0, 3};
constexpr std::array trial_parts{Range{0, 1}, Range{1, 2}};

double share_of(Range part) { return static_cast<double>(part.size) / all_trial_samples.size; }

Shape for_trial_samples(Shape shape) {
  shape.at(0) *= all_trial_samples.size;
  return shape;
}

/// Values from 0.1 to 0.9, which a loss may take for probabilities.
std::vector<float> trial_values(std::int64_t count, const Random& random) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = 0.1F + 0.8F * random.uniform(i);
  return values;
}

Tensor trial_tensor(Device& device, const Shape& shape, const Random& random) {
  return Tensor::from_floats(device, shape, trial_values(element_count(shape), random));
}

Tensor trial_labels(Device& device, const LossInputs& inputs) {
  const Shape shape = for_trial_samples(inputs.labels);
  if (inputs.classes == 0) return trial_tensor(device, shape, Random(2));
  // Samples of both parts share a label, so that a term for such pairs shows.
  std::vector<std::int32_t> labels(element_count(shape));
  for (std::int64_t i = 0; i < std::ssize(labels); ++i) labels[i] = static_cast<std::int32_t>(i / 2 % inputs.classes);
  return Tensor::from_bytes(device, shape, DType::int32, std::as_bytes(std::span(labels)));
}

/// Whether `whole` is first + second, but for rounding.
bool adds_up(double whole, double first, double second = 0) {
  return std::abs(whole - first - second) <= 1e-4 * (std::abs(first) + std::abs(second));
}

/// What one call of the loss did.
struct LossTrace {
  double loss = 0;
  std::vector<ReductionHook::Reduction> reductions{};
  std::vector<Shape> shapes{};
  ReducedValues values{};
  bool copies_to_host = false;
  bool uses_parameters = false;
};

class LossTrial {
 public:
  LossTrial(Device& device, const models::Loss& loss, const LossInputs& inputs)
      : loss_(loss),
        output_(trial_tensor(device, for_trial_samples(inputs.output), Random(1))),
        labels_(trial_labels(device, inputs)),
        plan_{.method = LossMethod::all_gather, .output = inputs.output} {}

  LossPlan choose() {
    whole_ = run(all_trial_samples);
    parts_ = {run(trial_parts[0]), run(trial_parts[1])};
    if (whole_.copies_to_host || !find_reductions() || !reductions_add_up() || feeds_reductions_back() ||
        ignores_a_reduction())
      return plan_;
    if (is_linear({share_of(trial_parts[0]), share_of(trial_parts[1])})) {
      plan_.method = LossMethod::mean;
    } else if (whole_.uses_parameters) {
      return plan_;  // A term in a parameter that starts at 0 would not show.
    } else if (is_linear({1, 1})) {
      plan_.method = LossMethod::sum;
    } else if (follows_from_reductions()) {
      plan_.method = LossMethod::all_reduce;
    }
    return plan_;
  }

 private:
  /// The reductions over the samples give `replacements`, if there are any, in place of their own results.
  LossTrace run(Range samples, const ReducedValues& replacements = {}) const {
    const auto rows = [&](const Tensor& all) {
      const std::int64_t each = all.shape()[0] / all_trial_samples.size;
      return all.rows({samples.begin * each, samples.size * each});
    };
    LossTrace trace;
    Variable loss;
    {
      const ReductionHook hook([&](ReductionHook::Reduction reduction, const Variable& result) {
        const std::size_t index = trace.reductions.size();
        trace.reductions.push_back(reduction);
        trace.shapes.push_back(result.shape());
        trace.values.push_back(result.to(DType::fp32).value().to_floats());
        if (index >= replacements.size() || replacements[index].empty()) return result;
        return Variable(Tensor::from_floats(output_.device(), result.shape(), replacements[index])).to(result.type());
      });
      loss = loss_(Variable(rows(output_)), rows(labels_));
      trace.copies_to_host = hook.saw_copy_to_host();
    }
    trace.uses_parameters = loss.tracks_gradient();
    trace.loss = loss.value().to_floats().at(0);
    return trace;
  }

  /// A reduction is over the samples if it takes more values from a larger batch. It must take equally many from each.
  bool find_reductions() {
    const LossTrace& one = parts_[0];
    if (one.shapes.size() != whole_.shapes.size() || parts_[1].shapes.size() != whole_.shapes.size()) return false;
    for (std::size_t i = 0; i < one.shapes.size(); ++i) {
      const auto [kind, count] = one.reductions[i];
      const bool is_over_samples = count != whole_.reductions[i].count;
      if (is_over_samples &&
          (kind == ReductionKind::other || whole_.reductions[i].count != all_trial_samples.size * count ||
           one.shapes[i] != whole_.shapes[i] || one.shapes[i] != parts_[1].shapes[i]))
        return false;
      plan_.reductions.push_back({kind, is_over_samples, one.shapes[i]});
    }
    return true;
  }

  /// Calls `visit` with the index of each reduction over the samples, that of each of its values, and the weights of
  /// the two parts in it.
  void for_each_value(const auto& visit) const {
    for (std::size_t i = 0; i < plan_.reductions.size(); ++i) {
      if (!plan_.reductions[i].is_over_samples) continue;
      const bool is_mean = plan_.reductions[i].kind == ReductionKind::mean;
      for (std::size_t at = 0; at < whole_.values[i].size(); ++at)
        visit(i, at, is_mean ? share_of(trial_parts[0]) : 1, is_mean ? share_of(trial_parts[1]) : 1);
    }
  }

  ReducedValues fill(const auto& value_of) const {
    ReducedValues values(plan_.reductions.size());
    for_each_value([&](std::size_t i, std::size_t at, double first, double second) {
      values[i].push_back(static_cast<float>(value_of(i, at, first, second)));
    });
    return values;
  }

  /// Values of both signs, around `scale` for the reduction `only`, or for all; and else around 1.
  ReducedValues made_up(double scale, std::optional<std::size_t> only, std::uint64_t seed) const {
    return fill([&](std::size_t i, std::size_t at, double, double) {
      return (i == only.value_or(i) ? scale : 1) * (2 * Random(seed).fork(i).uniform(at) - 1);
    });
  }

  /// Values that any loss can take: from 1 to 2.
  ReducedValues positive() const {
    return fill([](std::size_t i, std::size_t at, double, double) { return 1 + Random(i).uniform(at); });
  }

  /// Fails if samples see each other before they are reduced.
  bool reductions_add_up() const {
    bool all = true;
    for_each_value([&](std::size_t i, std::size_t at, double first, double second) {
      all = all && adds_up(whole_.values[i][at], first * parts_[0].values[i][at], second * parts_[1].values[i][at]);
    });
    return all;
  }

  /// Whether one reduction over the samples goes into another, as in mean(weights / mean(weights) * errors).
  bool feeds_reductions_back() const {
    const LossTrace poisoned = run(all_trial_samples, fill([](auto...) { return NAN; }));
    bool any = false;
    for_each_value([&](std::size_t i, std::size_t at, double, double) {
      any = any || poisoned.values.at(i).at(at) != whole_.values[i][at];
    });
    return any;
  }

  /// A term whose factor is 0 for now, as during a warm-up, cannot be judged.
  bool ignores_a_reduction() const {
    const double usual = run(all_trial_samples, positive()).loss;
    for (std::size_t i = 0; i < plan_.reductions.size(); ++i) {
      ReducedValues changed = positive();
      for (float& value : changed[i]) value *= 1e6F;
      if (!changed[i].empty() && run(all_trial_samples, changed).loss == usual) return true;
    }
    return false;
  }

  /// Whether the loss is the weighted sum of the parts' losses, whatever their reductions come to.
  bool is_linear(std::array<double, 2> weights) const {
    if (!adds_up(whole_.loss, weights[0] * parts_[0].loss, weights[1] * parts_[1].loss)) return false;
    std::uint64_t seed = 0;
    const auto holds_for = [&](double scale, std::optional<std::size_t> only) {
      seed += scale > 0 ? 2 : 0;
      const std::array parts{made_up(scale, only, seed), made_up(scale, only, seed + 1)};
      const ReducedValues both = fill([&](std::size_t i, std::size_t at, double first, double second) {
        return first * parts[0][i][at] + second * parts[1][i][at];
      });
      return adds_up(run(all_trial_samples, both).loss, weights[0] * run(trial_parts[0], parts[0]).loss,
                     weights[1] * run(trial_parts[1], parts[1]).loss);
    };
    for (const double scale : {1e-6, -1e-6, 1.0, -1.0, 1e6, -1e6}) {
      if (!holds_for(scale, {})) return false;
    }
    // A term with a tiny factor shows only when it alone is huge.
    for (std::size_t i = 0; i < plan_.reductions.size(); ++i) {
      if (plan_.reductions[i].is_over_samples && !holds_for(1e15, i)) return false;
    }
    return true;
  }

  /// Whether any part gets the whole batch's loss from the whole batch's reductions. It does not if the loss uses the
  /// number of samples.
  bool follows_from_reductions() const {
    const ReducedValues real =
        fill([&](std::size_t i, std::size_t at, double, double) { return whole_.values[i][at]; });
    const ReducedValues other = positive();
    return std::ranges::all_of(std::array{&real, &other}, [&](const ReducedValues* values) {
      const double whole = run(all_trial_samples, *values).loss;
      return std::ranges::all_of(trial_parts, [&](Range part) {
        const double loss = run(part, *values).loss;
        return adds_up(whole, loss) || (values == &real && std::isnan(whole) && std::isnan(loss));
      });
    });
  }

  const models::Loss& loss_;
  Tensor output_;
  Tensor labels_;
  LossPlan plan_;
  LossTrace whole_;
  std::array<LossTrace, 2> parts_;
};

}  // namespace

std::string_view LossPlan::describe() const {
  constexpr std::array texts{"a mean over the samples", "a sum over the samples",
                             "a function of sums over the samples, which are all-reduced",
                             "computed on every rank from all outputs and labels, which are all-gathered"};
  return texts.at(static_cast<std::size_t>(method));
}

LossPlan plan_loss(Device& device, const models::Loss& loss, const LossInputs& inputs) {
  try {
    return LossTrial(device, loss, inputs).choose();
  } catch (const std::exception&) {  // It needs a batch of some size, which only the whole batch is sure to have.
    return {.method = LossMethod::all_gather, .output = inputs.output};
  }
}

bool masks_missing_targets(Device& device, const models::Loss& loss, const LossInputs& inputs) {
  const Shape shape = for_trial_samples(inputs.labels);
  std::vector<float> targets = trial_values(element_count(shape), Random(2));
  targets.front() = NAN;
  Parameter output(trial_tensor(device, for_trial_samples(inputs.output), Random(1)));
  Variable value;
  try {
    value = loss(output.variable(), Tensor::from_floats(device, shape, targets));
  } catch (const std::exception&) {  // It checks its targets.
    return false;
  }
  if (value.tracks_gradient()) value.backward();
  const auto is_finite = [](const Tensor& tensor) {
    return std::ranges::all_of(tensor.to_floats(), [](float each) { return std::isfinite(each); });
  };
  return is_finite(value.value()) && (!output.has_gradient() || is_finite(output.gradient()));
}

}  // namespace ringfuse::launch
