#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/own_dataset.hpp>
#include <ringfuse/core/data/field_spec.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {
namespace {

constexpr std::int64_t max_own_values = max_field_values;

std::string find_value_error(std::span<const float> values, const char* what, float limit, bool may_be_nan) {
  // NaN fails the comparison too. Counting vectorises, and searching does not.
  const auto is_faulty = [=](float value) {
    return may_be_nan ? std::abs(value) > limit : !(std::abs(value) <= limit);
  };
  if (std::ranges::count_if(values, is_faulty) == 0) return {};
  const auto found = std::ranges::find_if(values, is_faulty);
  return fmt::format(
      "{} {} is {:g}{}", what, found - values.begin(), *found,
      std::isfinite(*found) ? ", beyond fp16. Scale the values, or use --amp bf16" : ". Give finite values only");
}

class OwnDataset final : public Dataset {
 public:
  OwnDataset(OwnSamples samples, std::string split, DType type, Random random, bool masks_targets)
      : samples_(std::move(samples)),
        split_(std::move(split)),
        type_(type),
        random_(random),
        masks_targets_(masks_targets) {}

  std::int64_t size() const override { return samples_.count; }

  SampleLayout layout() const override {
    const SampleForm& form = samples_.form;
    if (form.targets == 0) return {form.input, DType::fp32};
    return {.input = form.input,
            .type = DType::fp32,
            .labels = form.output.empty() ? Shape{form.targets} : form.output,
            .label_type = DType::fp32,
            .finds_missing_targets = masks_targets_};
  }

  void read(std::int64_t index, std::int64_t epoch, std::span<std::byte> input, std::span<std::int32_t> labels,
            Scratch& /*scratch*/) const override {
    fill(index, random_.fork(epoch), input, std::as_writable_bytes(labels));
  }

  /// What a sample costs is unknown, so even few may be worth a thread.
  std::int64_t samples_per_task() const override { return std::min<std::int64_t>(Dataset::samples_per_task(), 8); }

  std::string fingerprint() const override {
    io::Fingerprint hash;
    if (!samples_.identity.empty()) return hash.add(std::as_bytes(std::span(samples_.identity))).text();
    std::vector<std::byte> input(layout().input_bytes());
    std::vector<std::byte> labels(element_count(layout().labels) * sizeof(float));
    for (const std::int64_t index : evenly_spaced(size(), 32)) {
      fill(index, Random(0), input, labels);
      hash.add(input).add(labels);
    }
    return hash.text();
  }

 private:
  static std::span<float> zeroed_floats(std::span<std::byte> bytes) {
    std::ranges::fill(bytes, std::byte{});
    return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
  }

  void fill(std::int64_t index, Random random, std::span<std::byte> input, std::span<std::byte> labels) const {
    const std::span<float> values = zeroed_floats(input);
    const std::span<float> targets = zeroed_floats(labels).first(samples_.form.targets);
    Sample sample{index, random.fork(index), values, targets};
    std::string problem;
    try {
      samples_.read(sample);
      problem = sample.input.data() == values.data() && sample.targets.data() == targets.data()
                    ? find_sample_error(samples_.form, type_, values, targets, sample.label, masks_targets_)
                    : "a span was replaced. Copy the values into it";
    } catch (const std::exception& error) {
      problem = error.what();
    } catch (...) {
      problem = "reading it threw something that is not a std::exception";
    }
    if (!problem.empty()) throw InputError(fmt::format("{} sample {}: {}", split_, index, problem));
    if (targets.empty()) std::memcpy(labels.data(), &sample.label, sizeof sample.label);
  }

  OwnSamples samples_;
  std::string split_;
  DType type_;
  Random random_;
  bool masks_targets_;
};

/// In fp64, which cannot overflow; 0 if a side is not positive.
double count_form_values(const Shape& shape) {
  double values = 1;
  for (const std::int64_t side : shape) values *= static_cast<double>(std::max<std::int64_t>(side, 0));
  return values;
}

void check_output_form(const SampleForm& form) {
  const Shape& output = form.output;
  if (output.size() >= 2 && output.size() <= 4 && output.back() <= max_field_channels && form.targets > 0 &&
      count_form_values(output) == static_cast<double>(form.targets))
    return;
  throw InputError(
      fmt::format("the program's samples have {} targets and the output {}. Give one to three sides and then up to {} "
                  "channels as `output`, and their product as `targets`",
                  form.targets, to_string(output), max_field_channels));
}

}  // namespace

void check_form(const SampleForm& form) {
  const double values = count_form_values(form.input);
  if (form.input.empty() || values < 1 || values > max_own_values) {
    throw InputError(fmt::format("the program's samples have the shape {}. Give one with 1 to {} values",
                                 to_string(form.input), max_own_values));
  }
  if (!form.output.empty()) check_output_form(form);
  const auto [fewer, more] = std::minmax(form.classes, form.targets);
  if (fewer == 0 && more > 0 && more <= max_own_values) return;
  throw InputError(fmt::format("the program's samples have {} classes and {} targets. Set one of the two, from 1 to {}",
                               form.classes, form.targets, max_own_values));
}

std::string find_sample_error(const SampleForm& form, DType type, std::span<const float> input,
                              std::span<const float> targets, std::int32_t label, bool masks_targets) {
  const float largest = type == DType::fp16 ? 65504 : std::numeric_limits<float>::max();
  if (form.classes > 0 && (label < 0 || label >= form.classes))
    return fmt::format("its label is {}. Give one from 0 to {}", label, form.classes - 1);
  std::string problem = find_value_error(input, "input value", largest, /*may_be_nan=*/false);
  return problem.empty() ? find_value_error(targets, "target", largest, masks_targets) : problem;
}

std::unique_ptr<Dataset> make_own_dataset(OwnSamples samples, std::string split, DType type, Random random,
                                          bool masks_targets) {
  check_form(samples.form);
  if (samples.count < 1 || !samples.read)
    throw InputError(fmt::format("the program's {} data is empty. Give it a count above 0, and a `read`", split));
  return std::make_unique<OwnDataset>(std::move(samples), std::move(split), type, random, masks_targets);
}

}  // namespace ringfuse::data
