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
using Values = Request::Values;

/// Values train well as they are up to this magnitude, and down to a range of one over it.
constexpr double ordinary = 16;

bool is_in_range(const Spread& values) {
  return values.largest() <= ordinary &&
         (values.range() == 0 || values.range() >= std::max(values.largest(), 1.0) / ordinary);
}

/// Whether the type has fewer than 16 steps between the least value and the most.
bool vanishes_in(DType type, const Spread& values) {
  const double step = type == DType::fp16 ? std::max(values.largest() * 0x1p-10, 0x1p-24)
                                          : values.largest() * (type == DType::bf16 ? 0x1p-7 : 0x1p-23);
  return values.range() > 0 && values.range() < 16 * step;
}

bool are_close(const std::vector<double>& some, const std::vector<double>& others) {
  return std::ranges::equal(some, others, [](double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(a); });
}

class ScaleChoice {
 public:
  ScaleChoice(OpenContext& context, StoredSplits& stored, const ImageRequest& asked, Preparation& how)
      : opening_(context),
        request_(context.request),
        trained_(context.trained),
        stored_(stored),
        asked_(asked),
        how_(how) {}

  void settle() {
    const ValueSurvey first = glance_at(stored_.first());
    InputSpec& fitted = opening_.fitted;
    fitted.values = request_.values != Values::automatic   ? request_.values
                    : trained_.values != Values::automatic ? trained_.values
                                                           : usual_values(first);
    how_.divisor = fitted.values == Values::plain ? 1.0F : how_.has_16_bits ? 65535.0F : 255.0F;
    fitted.has_16_bits = how_.has_16_bits;
    fitted.largest =
        trained_.largest > 0 && fitted.values == trained_.values ? trained_.largest : first.typical / how_.divisor;
    const bool is_confirmed =
        request_.values != Values::automatic && (request_.values == trained_.values || trained_.largest == 0);
    const bool is_measured_anew = asked_.measures_normalization && request_.is_for_training;
    const bool are_bytes_as_before = how_.divisor == 255 && trained_.values == Values::bytes;
    if (!is_confirmed && !is_measured_anew && !are_bytes_as_before) {
      require_one_depth();
      require_one_scale(stored_.first(), first, trained_.largest, trained_.origin);
    }
    if (!is_confirmed && stored_.training && stored_.held_out && fitted.values == Values::plain &&
        fitted.split.fraction == 0)
      require_one_scale(*stored_.held_out, glance_at(*stored_.held_out), fitted.largest, stored_.training->place(0));
    for (std::optional<Samples>* part : {&stored_.training, &stored_.held_out}) {
      if (*part && fitted.values == Values::bytes && !how_.has_16_bits) store_as_bytes(**part);
    }
    fitted.normalization = how_.normalization = choose_normalization();
  }

 private:
  /// Before any scaling. Arrays in fp64 are read as they are stored, since that keeps all their digits.
  ValueSurvey survey(const Samples& samples, std::int64_t most_samples) const {
    return opening_.group.from_first([&] {
      if (samples.storage == Storage::doubles && samples.shape[2] == how_.channels)
        return survey_values(samples, most_samples);
      Preparation unscaled = how_;
      std::tie(unscaled.divisor, unscaled.type, unscaled.refuses_colour) = std::tuple(1.0F, DType::fp32, false);
      return survey_values(*make_image_dataset(samples, unscaled), most_samples);
    });
  }

  /// Formats for 8-bit images are taken at their word.
  ValueSurvey glance_at(const Samples& samples) const {
    if (samples.storage == Storage::image_files && how_.has_16_bits) return survey(samples, 64);
    if (samples.storage == Storage::image_files || (samples.are_pixels && samples.storage == Storage::bytes))
      return {{{0, 255}}, 255};
    return opening_.group.from_first([&] { return survey_values(samples, 1024); });
  }

  Values usual_values(const ValueSurvey& found) const {
    const Samples& first = stored_.first();
    if (trained_.source == Source::version_1) return values_of_version_1(found);
    if (!how_.has_16_bits) {
      const bool are_pixels =
          !first.are_features && found.are_bytes && found.largest() >= (first.are_pixels ? 2 : ordinary);
      return are_pixels ? Values::bytes : Values::plain;
    }
    if (asked_.measures_normalization || (trained_.source == Source::none && !asked_.normalization))
      return Values::plain;
    if (found.largest() >= 1 << 14) return Values::bytes;
    throw InputError(fmt::format(
        "{} is among 16-bit images whose values reach only {:g}, so their scale is unclear. Pass --normalize "
        "data, or --values plain with --mean and --std in their own units",
        first.place(0), found.largest()));
  }

  /// Such weights do not say it, but it follows from their training part.
  Values values_of_version_1(const ValueSurvey& found) const {
    const Samples& first = stored_.first();
    const bool were_divided = first.storage != Storage::doubles ||
                              (found.are_bytes && found.largest() > 1 && (!first.are_features || first.shape[2] >= 64));
    if (!were_divided || stored_.training || !first.are_features) return were_divided ? Values::bytes : Values::plain;
    throw InputError(
        fmt::format("{} does not say whether its features were divided by 255, as those of {} could be. Pass --values "
                    "bytes or plain, as that run's log says; or name its whole data",
                    trained_.origin, request_.path));
  }

  void require_one_depth() const {
    if (!trained_.has_16_bits || how_.has_16_bits || stored_.first().storage == Storage::doubles) return;
    throw InputError(
        fmt::format("{} is among 8-bit images, but {} was trained on 16-bit ones. Use those; or pass --values plain if "
                    "the values are in the same units",
                    stored_.first().place(0), trained_.origin));
  }

  /// As when only one of two sets was divided by 255. Other values than pixels may well differ some.
  void require_one_scale(const Samples& samples, const ValueSurvey& found, double usual,
                         const std::string& origin) const {
    const double largest = found.typical / how_.divisor;
    const bool are_pixels = !samples.are_features && (found.are_bytes || found.are_scaled_bytes || how_.has_16_bits);
    if (std::min(largest, usual) == 0 || std::max(largest, usual) < (are_pixels ? 15 : 64) * std::min(largest, usual))
      return;
    throw InputError(fmt::format(
        "{} is among samples whose values reach about {:.3g}, but those of {} reach {:.3g}. Scale both alike, or "
        "say with --values bytes or plain whether to divide by 255",
        samples.place(0), largest, origin, usual));
  }

  Normalization choose_normalization() const {
    const std::optional<Normalization> known =
        trained_.normalization ? std::optional(for_each_channel(*trained_.normalization)) : std::nullopt;
    const bool keeps_known = known && (!request_.is_for_training || trained_.is_resumed);
    if (asked_.measures_normalization && keeps_known && !known->mean.empty()) return *known;
    if (!asked_.measures_normalization && !asked_.normalization) {
      return known && (keeps_known || !known->mean.empty()) ? *known : bring_into_range();
    }

    Normalization stated = for_each_channel(asked_.normalization.value_or(Normalization()));
    if (known && asked_.normalization && are_close(stated.mean, known->mean) &&
        are_close(stated.deviation, known->deviation))
      return *known;
    const bool describes_other_values =
        trained_.values != Values::automatic && opening_.fitted.values != trained_.values;
    if (known && !request_.is_for_training && !describes_other_values) {
      throw InputError(
          fmt::format("{} was trained with {} normalisation, and scoring applies that by itself. Leave --normalize, "
                      "--mean and --std out",
                      trained_.origin, known->mean.empty() ? "no" : "another"));
    }
    if (!asked_.measures_normalization) return stated;
    if (!stored_.training) {
      throw InputError(
          fmt::format("--normalize data measures the training part, but {} has none. Add it, or pass that run's "
                      "--mean and --std",
                      request_.path));
    }
    return standardize(survey(*stored_.training, 16384), INFINITY);
  }

  /// No value of the survey is left more than `most` from the mean.
  Normalization standardize(const ValueSurvey& found, double most) const {
    Normalization measured;
    for (const Spread& channel : found.channels) {
      measured.mean.push_back(channel.mean / how_.divisor);
      measured.deviation.push_back(channel.range() > 0
                                       ? std::max(channel.deviation, channel.range() / most) / how_.divisor
                                       : std::max(channel.largest() / how_.divisor, 1.0));
    }
    return measured;
  }

  Normalization bring_into_range() const {
    if (opening_.fitted.values == Values::bytes) return {};
    const ValueSurvey found = survey(stored_.first(), how_.has_16_bits ? 256 : 1 << 20);
    const bool is_free = trained_.source == Source::none && request_.values == Values::automatic;
    if (is_free && std::ranges::all_of(found.channels, is_in_range)) return {};
    for (std::size_t channel = 0; channel < found.channels.size(); ++channel) {
      const Spread& values = found.channels[channel];
      if (is_free) require_no_stray(channel, values);
      if (is_free || !vanishes_in(how_.type, values)) continue;
      throw InputError(fmt::format(
          "in {}, {} has values from {} to {}, which {} cannot tell apart. Pass --normalize data, or --mean and "
          "--std, or --normalize none with --amp fp32",
          request_.path, describe(channel), values.least, values.most, name_of(how_.type)));
    }
    return is_free ? standardize(found, 2 * ordinary) : Normalization();
  }

  /// Standardising with -9999 for "missing" among the values would squeeze the others into nothing.
  void require_no_stray(std::size_t channel, const Spread& values) const {
    const bool is_low = values.next_least - values.least > values.most - values.next_most;
    const double others = is_low ? values.most - values.next_least : values.next_most - values.least;
    const bool are_varied = values.next_least < values.next_most && stored_.first().size() >= 20;
    if (!are_varied || values.largest() <= ordinary || values.range() < 100 * others) return;
    throw InputError(fmt::format(
        "{} has the value {:g} in {}, whose other values lie from {:g} to {:g}. If it stands for a missing one, "
        "replace it; if it is meant, pass --normalize data",
        stored_.first().place(is_low ? values.sample_of_least : values.sample_of_most),
        is_low ? values.least : values.most, describe(channel), is_low ? values.next_least : values.least,
        is_low ? values.most : values.next_most));
  }

  std::string describe(std::size_t channel) const {
    if (!how_.feature_names.empty()) return "the column " + io::quoted(how_.feature_names[channel]);
    return fmt::format("{} {}", stored_.first().are_features ? "feature" : "channel", channel);
  }

  Normalization for_each_channel(Normalization given) const {
    for (std::vector<double>* values : {&given.mean, &given.deviation}) {
      if (values->size() == 1) values->resize(how_.channels, double{values->front()});
      if (values->empty() || std::ssize(*values) == how_.channels) continue;
      throw InputError(
          fmt::format("the normalisation has {} values, but the samples have {} channels. Give --mean and "
                      "--std one value, or one for each",
                      values->size(), how_.channels));
    }
    return given;
  }

  OpenContext& opening_;
  const Request& request_;
  const InputSpec& trained_;
  StoredSplits& stored_;
  const ImageRequest& asked_;
  Preparation& how_;
};

}  // namespace

void choose_scale(OpenContext& context, StoredSplits& stored, const ImageRequest& asked, Preparation& how) {
  ScaleChoice(context, stored, asked, how).settle();
}

}  // namespace ringfuse::data
