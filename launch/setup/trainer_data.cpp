#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/setup/own_data.hpp>
#include <ringfuse/launch/setup/trainer_data.hpp>

namespace ringfuse::launch {
namespace {

using data::InputSpec;
using data::Normalization;

Normalization unless_identity(Normalization scale) {
  const bool is_identity = std::ranges::count(scale.mean, 0) == std::ssize(scale.mean) &&
                           std::ranges::count(scale.deviation, 1) == std::ssize(scale.deviation);
  return is_identity ? Normalization() : std::move(scale);
}

/// The shape that the weights were trained on; empty if they do not say.
Shape input_shape_in(const InputSpec& spec) {
  if (spec.fields.has_field_inputs) return data::stacked_shape(spec.fields.inputs);
  if (!spec.size || spec.channels == 0) return {};
  return *spec.size == image::Size{1, 1} ? Shape{spec.channels}
                                         : Shape{spec.size->height, spec.size->width, spec.channels};
}

/// Records the inputs as `train` would have, so that `predict` and `eval` take files of them.
void record_form_inputs(const SampleForm& form, InputSpec& spec) {
  const Shape& input = form.input;
  if (!form.output.empty() && input.size() >= 2 && input.size() <= 4 && input.back() <= data::max_field_channels) {
    spec.fields.inputs = data::numbered_variables("x", input);
    spec.fields.has_field_inputs = true;
  } else if (element_count(input) <= data::max_sample_values) {
    spec.size = input.size() == 3 ? image::Size{input[0], input[1]} : image::Size{1, 1};
    spec.channels = input.size() == 3 ? input[2] : element_count(input);
  }
}

/// The variables of the weights, so that their names and units stay; but on the grid of `shape`.
void keep_variables(const std::vector<data::VariableSpec>& trained, const Shape& shape,
                    std::vector<data::VariableSpec>& variables) {
  const Shape known = data::stacked_shape(trained);
  if (known.size() != shape.size() || known.back() != shape.back()) return;
  variables.clear();
  for (const data::VariableSpec& each : trained) variables.push_back(each.on_grid({shape.begin(), shape.end() - 1}));
}

/// The values of two flags, such as --mean and --std, for `count` values in a row of `channels`.
std::optional<Normalization> stated_scale(Normalization given, std::int64_t channels, std::int64_t count,
                                          const char* flags) {
  if (given.mean.empty() && given.deviation.empty()) return std::nullopt;
  if (given.mean.empty()) given.mean = {0};
  if (given.deviation.empty()) given.deviation = {1};
  for (std::vector<double>* values : {&given.mean, &given.deviation}) {
    const std::size_t period = values->size();
    if (period != 1 && std::ssize(*values) != channels)
      throw InputError(fmt::format("{} have {} values, but there are {} channels. Give one value, or one for each",
                                   flags, period, channels));
    values->resize(count);
    for (std::size_t at = period; at < values->size(); ++at) (*values)[at] = (*values)[at - period];
  }
  return given;
}

void require_scale_of_weights(const Normalization& stated, const Normalization& known, const std::string& origin,
                              const char* flags) {
  const auto is_close = [](double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(a); };
  const Normalization first = unless_identity(stated);
  const Normalization second = unless_identity(known);
  if (std::ranges::equal(first.mean, second.mean, is_close) &&
      std::ranges::equal(first.deviation, second.deviation, is_close))
    return;
  throw InputError(
      fmt::format("{} was trained with {} than {} give, and a Trainer applies that by itself. Leave them out", origin,
                  second.mean.empty() ? "no scale rather" : "another scale", flags));
}

class TrainerSpec {
 public:
  TrainerSpec(const DataConfig& config, const DataUse& use, const InputSpec& trained, InputSpec& spec)
      : config_(config),
        form_(config.trainer_samples.value()),
        trained_(trained),
        spec_(spec),
        keeps_outputs_(trained.classes > 0 || trained.targets.count() > 0),
        needs_same_grid_(keeps_outputs_ && !use.model.maps_fields && !use.model.is_own),
        has_classifier_(!use.model.classifier.empty()) {}

  void choose() {
    record_form_inputs(form_, spec_);
    take_inputs_of_weights();
    choose_values();
    choose_input_scale();
    take_outputs_of_weights();
    choose_target_scale();
  }

 private:
  [[noreturn]] void reject_shape(const char* what, const Shape& given, const Shape& known) const {
    throw InputError(
        fmt::format("the program's {} are {}, but {} was trained on {}; both are in C's order, with the channels last. "
                    "Give that shape",
                    what, to_string(given), trained_.origin, to_string(known)));
  }

  void take_inputs_of_weights() {
    const Shape known = input_shape_in(trained_);
    if (known.empty()) return;
    const bool is_same = known == form_.input || known == input_shape_in(spec_);
    if (!is_same && needs_same_grid_) reject_shape("inputs", form_.input, known);
    if (!is_same) {
      if (spec_.fields.has_field_inputs && trained_.fields.has_field_inputs)
        keep_variables(trained_.fields.inputs, form_.input, spec_.fields.inputs);
      return;
    }
    // With the names of the columns and the like, tuned weights read the same files as before.
    const InputSpec own = std::exchange(spec_, trained_);
    spec_.classes = own.classes;
    spec_.targets = own.targets;
    spec_.fields.has_field_targets = own.fields.has_field_targets;
    spec_.fields.targets = own.fields.targets;
    spec_.split = {};
    spec_.class_names.clear();
    if (!keeps_outputs_) spec_.columns.reset();
  }

  void choose_values() {
    const auto stated = config_.files.values;
    const bool may_be_bytes = trained_.values == data::DataOptions::Values::bytes ||
                              (trained_.source == InputSpec::Source::version_1 && trained_.size);
    if (stated == data::DataOptions::Values::automatic && may_be_bytes) {
      throw InputError(fmt::format(
          "{0} {1} trained on values that were divided by {2}. Pass --values bytes if the program's go up to {2}, or "
          "--values plain if they need no dividing",
          trained_.origin, trained_.values == data::DataOptions::Values::bytes ? "was" : "may have been",
          trained_.has_16_bits ? 65535 : 255));
    }
    if (stated == data::DataOptions::Values::bytes && !spec_.size)
      throw InputError("--values bytes is for images and features. Scale fields with --std");
    spec_.values = stated == data::DataOptions::Values::bytes ? data::DataOptions::Values::bytes
                                                              : data::DataOptions::Values::plain;
    spec_.has_16_bits = trained_.has_16_bits;
  }

  void choose_input_scale() {
    constexpr const char* flags = "--mean and --std";
    const Shape recorded = input_shape_in(spec_);
    const std::int64_t channels = recorded.empty() ? form_.input.back() : recorded.back();
    const auto stated = stated_scale(config_.mean_and_std, form_.input.back(), channels, flags);
    if (!trained_.normalization || (stated && !keeps_outputs_)) {
      spec_.normalization = stated.value_or(Normalization());
      return;
    }
    Normalization known = *trained_.normalization;
    if (known.mean.size() == 1) known = stated_scale(known, 1, channels, flags).value();
    if (!known.mean.empty() && std::ssize(known.mean) != channels) {
      throw InputError(fmt::format("the program's inputs have {} channels, but {} normalises {}. Give it those",
                                   channels, trained_.origin, known.mean.size()));
    }
    if (stated) require_scale_of_weights(*stated, known, trained_.origin, flags);
    spec_.normalization = known;
  }

  void take_outputs_of_weights() {
    if (form_.classes > 0 && form_.classes == trained_.classes) spec_.class_names = trained_.class_names;
    const Shape known = trained_.fields.output();
    if (needs_same_grid_ && !known.empty() && !form_.output.empty() && known != form_.output)
      reject_shape("targets", form_.output, known);
    if (trained_.targets.count() != spec_.targets.count()) {
      if (scale_of_targets(trained_).mean.empty()) return;
      throw InputError(fmt::format("{} predicts {} scaled targets, but the program has {}. Give it those{}",
                                   trained_.origin, trained_.targets.count(),
                                   form_.classes > 0 ? "classes" : fmt::to_string(spec_.targets.count()),
                                   has_classifier_ ? ", or pass --new-classifier" : ""));
    }
    spec_.targets = trained_.targets;
    if (!known.empty() && !form_.output.empty()) {
      keep_variables(trained_.fields.targets, form_.output, spec_.fields.targets);
    } else if (known.empty() && form_.output.empty()) {
      spec_.fields.targets = trained_.fields.targets;
    }
  }

  void choose_target_scale() {
    constexpr const char* flags = "--target-mean and --target-std";
    const Normalization& given = config_.trainer_target_scale;
    data::TargetSpec& targets = spec_.targets;
    if (given.mean.empty() && given.deviation.empty()) return;
    if (targets.count() == 0)
      throw InputError(fmt::format("{} are for targets, but the program has classes. Leave them out", flags));
    const Normalization stated = stated_scale(given, targets.count(), targets.count(), flags).value();
    if (trained_.targets.count() == targets.count())
      return require_scale_of_weights(stated, scale_of_targets(trained_), trained_.origin, flags);
    targets.mean = stated.mean;
    targets.deviation = stated.deviation;
  }

  const DataConfig& config_;
  const SampleForm& form_;
  const InputSpec& trained_;
  InputSpec& spec_;
  bool keeps_outputs_;    ///< There are weights, and no --new-classifier.
  bool needs_same_grid_;  ///< A grid with its sides swapped could fit the tensors, and give nonsense.
  bool has_classifier_;
};

/// For the run's identity; empty if nothing is scaled.
std::string describe_trainer_scale(const Normalization& scale, const char* what) {
  if (scale.mean.empty()) return {};
  if (scale.mean.size() <= 8)
    return fmt::format(", {} of mean {} and std {}", what, fmt::join(scale.mean, ","), fmt::join(scale.deviation, ","));
  io::Fingerprint hash;
  hash.add(std::as_bytes(std::span(scale.mean))).add(std::as_bytes(std::span(scale.deviation)));
  return fmt::format(", {} whose mean and std have the fingerprint {}", what, hash.text());
}

}  // namespace

Datasets describe_trainer_data(const DataConfig& config, const DataUse& use, const InputSpec& trained) {
  Datasets opened = describe_own_data(config.trainer_samples.value(), use.model);
  // A program that was written for weights of version 1 scales its inputs itself.
  InputSpec applied = trained;
  if (use.model.is_own && trained.source == InputSpec::Source::version_1 &&
      config.files.values == data::DataOptions::Values::automatic) {
    applied.size.reset();
    applied.normalization.reset();
  }
  TrainerSpec(config, use, applied, opened.spec).choose();
  opened.description += describe_trainer_scale(scale_of_inputs(opened.spec), "inputs") +
                        describe_trainer_scale(scale_of_targets(opened.spec), "targets");
  return opened;
}

Normalization scale_of_inputs(const InputSpec& spec) {
  Normalization scale = spec.normalization.value_or(Normalization());
  if (spec.values != data::DataOptions::Values::bytes) return unless_identity(scale);
  if (scale.mean.empty()) scale = {{0}, {1}};
  for (std::vector<double>* values : {&scale.mean, &scale.deviation}) {
    for (double& value : *values) value *= spec.has_16_bits ? 65535 : 255;
  }
  return scale;
}

Normalization scale_of_targets(const InputSpec& spec) {
  return unless_identity({spec.targets.mean, spec.targets.deviation});
}

}  // namespace ringfuse::launch
