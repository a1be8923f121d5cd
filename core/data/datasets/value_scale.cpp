#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/statistics.hpp>
#include <ringfuse/core/data/datasets/value_scale.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

using Source = InputSpec::Source;
using Storage = Samples::Storage;
using Values = DataOptions::Values;

/// Values need no normalisation if their magnitude is at most this, and their range at least its inverse.
constexpr double max_plain_magnitude = 16;

bool is_in_range(const ChannelStats& values) {
  return values.largest() <= max_plain_magnitude &&
         (values.range() == 0 || values.range() >= std::max(values.largest(), 1.0) / max_plain_magnitude);
}

/// Whether `type` can represent fewer than 16 steps between the minimum and the maximum.
bool vanishes_in(DType type, const ChannelStats& values) {
  const double step = type == DType::fp16 ? std::max(values.largest() * 0x1p-10, 0x1p-24)
                                          : values.largest() * (type == DType::bf16 ? 0x1p-7 : 0x1p-23);
  return values.range() > 0 && values.range() < 16 * step;
}

bool are_close(const std::vector<double>& some, const std::vector<double>& others) {
  return std::ranges::equal(some, others, [](double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(a); });
}

class ScaleChooser {
 public:
  ScaleChooser(OpenContext& context, StoredSplits& stored, const ImageOptions& requested, ImageTransform& transform)
      : context_(context),
        options_(context.options),
        trained_(context.weights_spec),
        stored_(stored),
        requested_(requested),
        transform_(transform) {}

  void choose() {
    const ValueStats first = quick_stats(stored_.first());
    InputSpec& resolved_spec = context_.resolved_spec;
    resolved_spec.values = options_.values != Values::automatic   ? options_.values
                           : trained_.values != Values::automatic ? trained_.values
                                                                  : default_values(first);
    transform_.divisor = resolved_spec.values == Values::plain ? 1.0F : transform_.has_16_bits ? 65535.0F : 255.0F;
    resolved_spec.has_16_bits = transform_.has_16_bits;
    resolved_spec.largest = trained_.largest > 0 && resolved_spec.values == trained_.values
                                ? trained_.largest
                                : first.typical / transform_.divisor;
    const bool is_confirmed =
        options_.values != Values::automatic && (options_.values == trained_.values || trained_.largest == 0);
    const bool is_measured_anew = requested_.measures_normalization && options_.is_for_training;
    const bool are_bytes_as_before = transform_.divisor == 255 && trained_.values == Values::bytes;
    if (!is_confirmed && !is_measured_anew && !are_bytes_as_before) {
      require_one_depth();
      require_one_scale(stored_.first(), first, trained_.largest, trained_.origin);
      if (may_extrapolate(stored_.first()) && !trained_.is_resumed) require_same_units(first);
    }
    if (!is_confirmed && stored_.training && stored_.held_out && resolved_spec.values == Values::plain &&
        resolved_spec.split.fraction == 0)
      require_one_scale(*stored_.held_out, quick_stats(*stored_.held_out), resolved_spec.largest,
                        stored_.training->location(0));
    for (std::optional<Samples>* split : {&stored_.training, &stored_.held_out}) {
      if (*split && resolved_spec.values == Values::bytes && !transform_.has_16_bits) store_as_bytes(**split);
    }
    resolved_spec.normalization = transform_.normalization = choose_normalization();
  }

 private:
  /// Measures unscaled values. Arrays in fp64 are read as they are stored, which keeps all their digits.
  ValueStats measure(const Samples& samples, std::int64_t sample_limit) const {
    return context_.group.from_rank_0([&] {
      if (samples.storage == Storage::doubles && samples.shape[2] == transform_.channels)
        return measure_values(samples, sample_limit);
      ImageTransform unscaled = transform_;
      std::tie(unscaled.divisor, unscaled.type, unscaled.rejects_colour) = std::tuple(1.0F, DType::fp32, false);
      return measure_values(*make_image_dataset(samples, unscaled), sample_limit);
    });
  }

  /// A quick estimate. Formats for 8-bit images are assumed to span 0 to 255, and are not read.
  ValueStats quick_stats(const Samples& samples) const {
    if (samples.storage == Storage::image_files && transform_.has_16_bits) return measure(samples, 64);
    if (samples.storage == Storage::image_files || (samples.are_pixels && samples.storage == Storage::bytes))
      return {{{0, 255}}, 255};
    return context_.group.from_rank_0([&] { return measure_values(samples, 1024); });
  }

  Values default_values(const ValueStats& found) const {
    const Samples& first = stored_.first();
    if (trained_.source == Source::version_1) return values_of_version_1(found);
    if (!transform_.has_16_bits) {
      const bool are_pixels =
          !first.are_features && found.are_bytes && found.largest() >= (first.are_pixels ? 2 : max_plain_magnitude);
      return are_pixels ? Values::bytes : Values::plain;
    }
    if (requested_.measures_normalization || (trained_.source == Source::none && !requested_.normalization))
      return Values::plain;
    if (found.largest() >= 1 << 14) return Values::bytes;
    throw InputError(fmt::format(
        "{} is among 16-bit images whose values reach only {:g}, so their scale is unclear. Pass --normalize "
        "data, or --values plain with --mean and --std in their own units",
        first.location(0), found.largest()));
  }

  /// Version 1 weights do not store whether values were divided by 255, so infer it as their training did.
  Values values_of_version_1(const ValueStats& found) const {
    const Samples& first = stored_.first();
    const bool were_divided = first.storage != Storage::doubles ||
                              (found.are_bytes && found.largest() > 1 && (!first.are_features || first.shape[2] >= 64));
    if (!were_divided || stored_.training || !first.are_features) return were_divided ? Values::bytes : Values::plain;
    throw InputError(
        fmt::format("{} does not say whether its features were divided by 255, as those of {} could be. Pass --values "
                    "bytes or plain, as that run's log says; or name its whole data",
                    trained_.origin, options_.path));
  }

  void require_one_depth() const {
    if (!trained_.has_16_bits || transform_.has_16_bits || stored_.first().storage == Storage::doubles) return;
    throw InputError(
        fmt::format("{} is among 8-bit images, but {} was trained on 16-bit ones. Use those; or pass --values plain if "
                    "the values are in the same units",
                    stored_.first().location(0), trained_.origin));
  }

  /// Catches two sets of which only one was divided by 255. Values other than pixels get a wider tolerance.
  void require_one_scale(const Samples& samples, const ValueStats& found, double usual,
                         const std::string& origin) const {
    const double largest = found.typical / transform_.divisor;
    const bool are_pixels =
        !samples.are_features && (found.are_bytes || found.are_scaled_bytes || transform_.has_16_bits);
    if (std::min(largest, usual) == 0 || std::max(largest, usual) < (are_pixels ? 15 : 64) * std::min(largest, usual))
      return;
    if (may_extrapolate(samples) && !shows_other_scale(samples, found, usual)) return;
    throw InputError(fmt::format(
        "{} is among samples whose values reach about {:.3g}, but those of {} reach {:.3g}. Scale both alike, or "
        "say with --values bytes or plain whether to divide by 255",
        samples.location(0), largest, origin, usual));
  }

  /// Features for a prediction or a regression may be few, and from one end of the training range or beyond it.
  bool may_extrapolate(const Samples& samples) const {
    return samples.are_features && (options_.is_for_prediction || context_.task == Task::regression);
  }

  /// The weights' mean and deviation of each feature, if they have them.
  const Normalization* trained_features() const {
    const auto& known = trained_.normalization;
    return known && std::ssize(known->mean) == transform_.channels && transform_.divisor == 1 ? &*known : nullptr;
  }

  /// Whether features that differ from the `usual` magnitude cannot just be small or large ones of the same scale.
  bool shows_other_scale(const Samples& samples, const ValueStats& found, double usual) const {
    if (found.typical / transform_.divisor < usual) {
      const bool are_few = samples.size() * transform_.channels < 16;
      return found.largest() / transform_.divisor * (are_few ? 4096 : 64) <= usual;
    }
    const Normalization* known = trained_features();
    for (std::size_t each = 0; known != nullptr && each < known->mean.size(); ++each) {
      if (found.typical <= std::abs(known->mean[each]) + 2 * max_plain_magnitude * known->deviation[each]) return false;
    }
    return true;
  }

  /// Catches one feature in other units, which the largest feature would hide from `require_one_scale`.
  void require_same_units(const ValueStats& found) const {
    const Normalization* known = trained_features();
    for (std::size_t each = 0; known != nullptr && each < found.channels.size(); ++each) {
      const ChannelStats& values = found.channels[each];
      const double least = std::max(values.min, -values.max);
      if (least < 64 * (std::abs(known->mean[each]) + known->deviation[each])) continue;
      throw InputError(fmt::format(
          "in {}, {} has values from {:g} to {:g}, but {} was trained on a mean of {:.3g} and a standard deviation of "
          "{:.3g}. Use the same units, or pass --values plain if they are",
          options_.path, describe(each), values.min, values.max, trained_.origin, known->mean[each],
          known->deviation[each]));
    }
  }

  Normalization choose_normalization() const {
    const std::optional<Normalization> known =
        trained_.normalization ? std::optional(for_each_channel(*trained_.normalization)) : std::nullopt;
    const bool keeps_known = known && (!options_.is_for_training || trained_.is_resumed);
    if (requested_.measures_normalization && keeps_known && !known->mean.empty()) return *known;
    if (!requested_.measures_normalization && !requested_.normalization) {
      return known && (keeps_known || !known->mean.empty()) ? *known : bring_into_range();
    }

    Normalization stated = for_each_channel(requested_.normalization.value_or(Normalization()));
    if (known && requested_.normalization && are_close(stated.mean, known->mean) &&
        are_close(stated.deviation, known->deviation))
      return *known;
    const bool describes_other_values =
        trained_.values != Values::automatic && context_.resolved_spec.values != trained_.values;
    if (known && !options_.is_for_training && !describes_other_values) {
      throw InputError(
          fmt::format("{} was trained with {} normalisation, and evaluation applies that by itself. Leave --normalize, "
                      "--mean and --std out",
                      trained_.origin, known->mean.empty() ? "no" : "another"));
    }
    if (!requested_.measures_normalization) return stated;
    if (!stored_.training) {
      throw InputError(
          fmt::format("--normalize data measures the training split, but {} has none. Add it, or pass that run's "
                      "--mean and --std",
                      options_.path));
    }
    return standardize(measure(*stored_.training, 16384), INFINITY);
  }

  /// Widens the deviation so that no measured value is normalised to more than `limit`.
  Normalization standardize(const ValueStats& found, double limit) const {
    Normalization measured;
    for (const ChannelStats& channel : found.channels) {
      measured.mean.push_back(channel.mean / transform_.divisor);
      measured.deviation.push_back(channel.range() > 0
                                       ? std::max(channel.deviation, channel.range() / limit) / transform_.divisor
                                       : std::max(channel.largest() / transform_.divisor, 1.0));
    }
    return measured;
  }

  Normalization bring_into_range() const {
    if (context_.resolved_spec.values == Values::bytes) return {};
    const ValueStats found = measure(stored_.first(), transform_.has_16_bits ? 256 : 1 << 20);
    const bool is_free = trained_.source == Source::none && options_.values == Values::automatic;
    const bool always_standardizes = context_.task == Task::regression && stored_.first().are_features;
    if (is_free && !always_standardizes && std::ranges::all_of(found.channels, is_in_range)) return {};
    for (std::size_t channel = 0; channel < found.channels.size(); ++channel) {
      const ChannelStats& values = found.channels[channel];
      if (is_free) require_no_outlier(channel, values);
      if (is_free || !vanishes_in(transform_.type, values)) continue;
      throw InputError(fmt::format(
          "in {}, {} has values from {} to {}, which {} cannot tell apart. Pass --normalize data, or --mean and "
          "--std, or --normalize none with --amp fp32",
          options_.path, describe(channel), values.min, values.max, name_of(transform_.type)));
    }
    return is_free ? standardize(found, 2 * max_plain_magnitude) : Normalization();
  }

  /// Rejects a far outlier, such as -9999 for "missing": standardising with it would flatten all other values.
  void require_no_outlier(std::size_t channel, const ChannelStats& values) const {
    const bool is_low = values.second_min - values.min > values.max - values.second_max;
    const double others = is_low ? values.max - values.second_min : values.second_max - values.min;
    const bool are_varied = values.second_min < values.second_max && stored_.first().size() >= 20;
    if (!are_varied || values.largest() <= max_plain_magnitude || values.range() < 100 * others) return;
    throw InputError(fmt::format(
        "{} has the value {:g} in {}, whose other values lie from {:g} to {:g}. If it stands for a missing one, "
        "replace it; if it is correct, pass --normalize data",
        stored_.first().location(is_low ? values.sample_of_min : values.sample_of_max),
        is_low ? values.min : values.max, describe(channel), is_low ? values.second_min : values.min,
        is_low ? values.max : values.second_max));
  }

  std::string describe(std::size_t channel) const {
    if (!transform_.feature_names.empty()) return "the column " + io::quoted(transform_.feature_names[channel]);
    return fmt::format("{} {}", stored_.first().are_features ? "feature" : "channel", channel);
  }

  Normalization for_each_channel(Normalization given) const {
    for (std::vector<double>* values : {&given.mean, &given.deviation}) {
      if (values->size() == 1) values->resize(transform_.channels, double{values->front()});
      if (values->empty() || std::ssize(*values) == transform_.channels) continue;
      throw InputError(
          fmt::format("the normalisation has {} values, but the samples have {} channels. Give --mean and "
                      "--std one value, or one for each",
                      values->size(), transform_.channels));
    }
    return given;
  }

  OpenContext& context_;
  const DataOptions& options_;
  const InputSpec& trained_;
  StoredSplits& stored_;
  const ImageOptions& requested_;
  ImageTransform& transform_;
};

}  // namespace

void choose_scale(OpenContext& context, StoredSplits& stored, const ImageOptions& requested,
                  ImageTransform& transform) {
  ScaleChooser(context, stored, requested, transform).choose();
}

}  // namespace ringfuse::data
