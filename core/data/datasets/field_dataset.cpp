#include <algorithm>
#include <array>
#include <cfloat>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/field_dataset.hpp>
#include <ringfuse/core/data/datasets/usual_range.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::data {
namespace {

/// How a sample's inputs, or its targets, are written.
struct FieldSide {
  const char* name;
  std::vector<std::string> channels;
  Normalization scale;
  float blank;  ///< Stands for a missing value.
  double limit;
  std::int64_t values;
  std::vector<UsualRange> usual{};  ///< For each channel, or empty.
};

struct PieceCounts {
  std::int64_t missing = 0;
  std::int64_t too_large = 0;
  std::int64_t unusual = 0;
};

/// Writes every `stride`th float. The mean is subtracted in fp64, which keeps small differences of large values.
PieceCounts normalize_piece(std::span<const double> values, const FieldSide& side, const UsualRange& usual, double mean,
                            double factor, float* out, std::int64_t stride) {
  constexpr std::size_t at_once = 256;
  std::array<float, at_once> dense;  // NOLINT(cppcoreguidelines-pro-type-member-init): it is written first.
  PieceCounts counts;
  cpu::vectorized(cpu::best_simd(), [&, blank = double{side.blank}, limit = side.limit,
                                     low = usual.low - usual.margin(), high = usual.high + usual.margin()] {
    std::int64_t unusual = 0;
    std::int64_t missing = 0;
    std::int64_t too_large = 0;
    for (std::size_t first = 0; first < values.size(); first += at_once) {
      const std::size_t count = std::min(at_once, values.size() - first);
      float* to = stride == 1 ? out + first : dense.data();
      for (std::size_t at = 0; at < count; ++at) {
        const double value = values[first + at];
        const double x = (value - mean) * factor;
        unusual += static_cast<int>(value < low) | static_cast<int>(value > high);
        missing += std::isnan(x) ? 1 : 0;
        too_large += std::abs(x) > limit ? 1 : 0;
        to[at] = static_cast<float>(std::isnan(x) ? blank : x);
      }
      if (stride == 1) continue;
      for (std::size_t at = 0; at < count; ++at) out[(first + at) * stride] = dense[at];
    }
    counts = {missing, too_large, unusual};
  });
  return counts;
}

class FieldDataset final : public Dataset {
 public:
  FieldDataset(Samples samples, const InputSpec& spec, const FieldSummary& summary, const FieldSummary& usual,
               DType type)
      : samples_(std::move(samples)),
        type_(type),
        layout_{samples_.shape, DType::fp32},
        summary_fingerprint_(summary.fingerprint),
        inputs_{"input", channel_names(spec.fields.inputs),         spec.normalization.value(),
                0,       type == DType::fp16 ? 65504 : FLT_MAX / 2, element_count(samples_.shape)} {
    inputs_.usual = usual_ranges(usual.inputs, inputs_.scale);
    if (!samples_.read_target_fields) return;
    layout_.labels = spec.fields.output();
    layout_.label_type = DType::fp32;
    layout_.has_missing_targets = std::ranges::max(summary.targets, {}, &FieldChannel::missing).missing > 0;
    layout_.finds_missing_targets = true;
    // The squared error must fit into fp32.
    targets_ = {"target",
                spec.targets.names,
                {spec.targets.mean, spec.targets.deviation},
                NAN,
                type == DType::fp16 ? 65504 : 1e18,
                element_count(layout_.labels)};
    targets_->usual = usual_ranges(usual.targets, targets_->scale);
  }

  std::int64_t size() const override { return samples_.size(); }
  SampleLayout layout() const override { return layout_; }

  void read(std::int64_t index, std::int64_t /*epoch*/, std::span<std::byte> input, std::span<std::int32_t> labels,
            Scratch& scratch) const override {
    const bool has_inputs = write(samples_.read_input_fields, inputs_, index, input.data(), scratch) < inputs_.values;
    if (!targets_) {
      labels[0] = samples_.labels.numbers.empty() ? 0 : samples_.labels.numbers[index];
    } else {
      const std::int64_t missing = write(samples_.read_target_fields, *targets_, index, labels.data(), scratch);
      if (missing == targets_->values) return;  // A record that was never written teaches nothing.
    }
    if (!has_inputs)
      io::reject(samples_.location(index),
                 "has only missing values as its inputs. Fill them in, or leave the sample out");
  }

  std::string name_of(std::int64_t index) const override {
    return samples_.file_name ? samples_.file_name(index) : Dataset::name_of(index);
  }

  /// Even a small sample may have to be decompressed.
  std::int64_t samples_per_task() const override {
    return divide_up(8 << 10, inputs_.values + element_count(layout_.labels));
  }

  /// The summary is the same on all ranks, so a sample of this rank's own copy of the files is added.
  std::string fingerprint() const override {
    io::Fingerprint hash;
    hash.add(std::as_bytes(std::span(summary_fingerprint_))).add(std::as_bytes(std::span(samples_.labels.numbers)));
    for (const std::string& name : samples_.labels.names)
      hash.add(std::as_bytes(std::span(name.data(), name.size() + 1)));
    Buffer scratch;
    samples_.read_input_fields(size() - 1, scratch,
                               [&](std::int64_t /*channel*/, std::int64_t /*point*/, std::span<const double> values) {
                                 hash.add(std::as_bytes(values));
                               });
    return hash.text();
  }

 private:
  /// Returns how many values are missing.
  std::int64_t write(const FieldReader& read, const FieldSide& side, std::int64_t index, void* out,
                     Scratch& scratch) const {
    const std::int64_t channels = std::ssize(side.channels);
    std::int64_t missing = 0;
    read(index, scratch.stored, [&](std::int64_t channel, std::int64_t point, std::span<const double> values) {
      const double mean = side.scale.mean.empty() ? 0 : side.scale.mean[channel];
      const double factor = side.scale.mean.empty() ? 1 : 1 / side.scale.deviation[channel];
      const UsualRange usual = side.usual.empty() ? UsualRange() : side.usual[channel];
      const PieceCounts counts = normalize_piece(values, side, usual, mean, factor,
                                                 static_cast<float*>(out) + point * channels + channel, channels);
      missing += counts.missing;
      if (const std::optional<double> fill = counts.unusual > 0 ? usual.find_fill_value(values) : std::nullopt) {
        io::reject(
            samples_.location(index),
            fmt::format("has the value {:g} in the {} {}, whose usual values lie from {:g} to {:g}. If it stands "
                        "for a missing one, declare it as the _FillValue; if it is correct, pass --normalize data",
                        *fill, side.name, io::quoted(side.channels[channel]), usual.low, usual.high));
      }
      if (counts.too_large == 0) return;
      const double value =
          *std::ranges::find_if(values, [&](double x) { return std::abs((x - mean) * factor) > side.limit; });
      io::reject(
          samples_.location(index),
          fmt::format("has the value {:g} in the {} {}, which is normalised to {:g} and too large for {}. If it "
                      "stands for a missing one, declare it as the _FillValue{}",
                      value, side.name, io::quoted(side.channels[channel]), (value - mean) * factor,
                      ringfuse::name_of(type_), type_ == DType::fp16 ? "; if it is correct, pass --amp fp32" : ""));
    });
    return missing;
  }

  Samples samples_;
  DType type_;
  SampleLayout layout_;
  std::string summary_fingerprint_;
  FieldSide inputs_;
  std::optional<FieldSide> targets_;
};

}  // namespace

std::unique_ptr<Dataset> make_field_dataset(Samples samples, const InputSpec& spec, const FieldSummary& summary,
                                            const FieldSummary& usual, DType type) {
  return std::make_unique<FieldDataset>(std::move(samples), spec, summary, usual, type);
}

}  // namespace ringfuse::data
