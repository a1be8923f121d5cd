#include <algorithm>
#include <memory>
#include <numbers>
#include <vector>

#include <ringfuse/core/data/formats/fixed_size_records.hpp>
#include <ringfuse/core/data/formats/synthetic.hpp>

namespace ringfuse::data {

/// Each image is a window into one block of noise. Generating every byte afresh could not keep up with a GPU.
Samples make_synthetic(std::int64_t size, const Shape& shape, std::int64_t classes, Random random) {
  constexpr std::int64_t starts = 1 << 18;
  const std::string name = "synthetic data";
  check_sample_size(shape, name);
  const std::int64_t values = element_count(shape);
  const auto noise = std::make_shared<std::vector<std::uint64_t>>((starts + values) / 8 + 1);
  for (std::size_t word = 0; word < noise->size(); ++word) (*noise)[word] = random.fork(2).bits(word);

  Samples samples{.format = "synthetic",
                  .shape = shape,
                  .location = locate_by_index(name),
                  .label_location = locate_by_index(name),
                  .are_pixels = true};
  for (std::int64_t sample = 0; sample < size; ++sample)
    samples.labels.numbers.push_back(static_cast<std::int32_t>(random.fork(1).below(classes, sample)));
  samples.read = [noise, values, images = random.fork(0)](std::int64_t sample, Buffer& /*scratch*/) {
    return std::span(reinterpret_cast<const std::uint8_t*>(noise->data()) + images.below(starts, sample), values);
  };
  return samples;
}

void give_synthetic_targets(Samples& samples, const TargetSpec& spec, Random random) {
  samples.unlabelled_count = samples.size();
  samples.labels = {};
  samples.target_count = spec.count();
  samples.read_targets = [spec, draws = random.fork(3)](std::int64_t sample, TargetBuffer& buffer) {
    buffer.values.resize(spec.count());
    for (std::int64_t target = 0; target < spec.count(); ++target) {
      const double uniform = static_cast<double>(draws.bits(sample * spec.count() + target)) * 0x1p-63 - 1;
      buffer.values[target] = spec.mean[target] + spec.deviation[target] * std::numbers::sqrt3 * uniform;
    }
    return std::span<const double>(buffer.values);
  };
}

OwnSamples make_synthetic_fields(std::int64_t size, const SampleForm& form, Random random) {
  constexpr std::int64_t starts = 1 << 18;
  const auto noise = std::make_shared<std::vector<float>>(starts + std::max(element_count(form.input), form.targets));
  const Random values = random.fork(2);
  for (std::size_t at = 0; at < noise->size(); ++at)
    (*noise)[at] = std::numbers::sqrt3_v<float> * (2 * values.uniform(at) - 1);
  const auto read = [noise, windows = random.fork(0)](Sample& sample) {
    const auto window = [&](int side) { return noise->begin() + windows.below(starts, 2 * sample.index + side); };
    std::copy_n(window(0), sample.input.size(), sample.input.begin());
    std::copy_n(window(1), sample.targets.size(), sample.targets.begin());
  };
  return {form, size, read, "synthetic " + std::to_string(random.bits(0))};
}

}  // namespace ringfuse::data
