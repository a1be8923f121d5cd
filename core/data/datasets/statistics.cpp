#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/statistics.hpp>
#include <ringfuse/core/image/decoder.hpp>

namespace ringfuse::data {
namespace {

bool has_colour(image::Decoder& decoder, Buffer& room) {
  if (decoder.is_stored_grey()) return false;
  if (decoder.has_16_bits()) return image::has_colour(decoder.decode_16_bits(3, room));
  const int shrink = decoder.largest_shrink();
  const image::Size size{divide_up(decoder.size().height, shrink), divide_up(decoder.size().width, shrink)};
  return image::has_colour(decoder.decode(image::box_of(size), 3, shrink, room));
}

void note_extreme(Spread& channel, double x, std::int64_t sample) {
  if (x < channel.least) channel.sample_of_least = sample;
  if (x > channel.most) channel.sample_of_most = sample;
  if (x != channel.least) channel.next_least = std::min(channel.next_least, std::max(x, channel.least));
  if (x != channel.most) channel.next_most = std::max(channel.next_most, std::min(x, channel.most));
  channel.least = std::min(channel.least, x);
  channel.most = std::max(channel.most, x);
}

/// `read` gives a sample's values, or none.
ValueSurvey survey_with(std::int64_t samples, const Shape& shape, std::int64_t most_samples, const auto& read) {
  ValueSurvey survey{std::vector<Spread>(shape.back())};
  const std::int64_t affordable = std::max<std::int64_t>((1 << 26) / element_count(shape), 64);
  double pixels = 0;
  std::vector<double> magnitudes;
  for (const std::int64_t sample : spread_over(samples, std::min(affordable, most_samples))) {
    const std::span<const double> values = read(sample);
    double largest = 0;
    for (const double* value = values.data(); value != values.data() + values.size();) {
      const double weight = 1 / ++pixels;
      for (Spread& channel : survey.channels) {
        const double x = *value++;
        if (x < channel.next_least || x > channel.next_most) note_extreme(channel, x, sample);
        largest = std::max(largest, std::abs(x));
        // Welford's method, since a feature's mean may be far larger than its spread.
        const double step = x - channel.mean;
        channel.mean += step * weight;
        channel.deviation += step * (x - channel.mean);
        survey.are_bytes = survey.are_bytes && x >= 0 && x <= 255 && x == std::floor(x);
        survey.are_scaled_bytes = survey.are_scaled_bytes && x >= 0 && x <= 1 && (x == 0 || x > 0.003) &&
                                  std::abs(255 * x - std::nearbyint(255 * x)) < 1e-3;
      }
    }
    if (largest > 0) magnitudes.push_back(largest);
  }
  std::ranges::sort(magnitudes);
  if (!magnitudes.empty()) survey.typical = magnitudes[magnitudes.size() / 2];
  for (Spread& channel : survey.channels) {
    channel.deviation = std::sqrt(channel.deviation / pixels);
    if (pixels == 0) channel = {0, 0};
    // The squares of very small or large values are beyond fp64.
    if (!std::isnormal(channel.deviation)) channel.deviation = channel.range() / 4;
  }
  return survey;
}

}  // namespace

FileSurvey survey_files(const Samples& samples, image::Alpha alpha) {
  std::optional<image::Size> size;
  bool any_is_grey = false;
  bool any_has_colour = false;
  bool any_has_8_bits = false;
  std::string first_fault;
  Room room;
  for (const std::int64_t sample : spread_over(samples.size(), 64)) {
    bool is_read = false;
    try {
      const std::span<const std::uint8_t> file = samples.read(sample, room.stored);
      is_read = true;
      const auto decoder = image::open_image({reinterpret_cast<const char*>(file.data()), file.size()}, alpha);
      any_has_colour = any_has_colour || has_colour(*decoder, room.decoded);
      any_is_grey = any_is_grey || decoder->is_stored_grey();
      any_has_8_bits = any_has_8_bits || !decoder->has_16_bits();
      size = !size || size == decoder->size() ? decoder->size() : image::Size();
    } catch (const image::Undecodable& error) {
      if (first_fault.empty()) first_fault = (is_read ? samples.place(sample) + " " : "") + error.what();
    }
  }
  if (size) return {*size, any_is_grey && !any_has_colour, !any_has_8_bits};
  throw InputError(
      fmt::format("{}, and no other image that was tried can be read. Convert them to JPEG or PNG, or copy them again",
                  first_fault));
}

double ValueSurvey::largest() const { return std::ranges::max(channels, {}, &Spread::largest).largest(); }

ValueSurvey survey_values(const Samples& samples, std::int64_t most_samples) {
  Buffer room;
  std::vector<double> widened;
  return survey_with(samples.size(), samples.shape, most_samples, [&](std::int64_t sample) {
    const std::span<const std::uint8_t> stored = samples.read(sample, room);
    if (samples.storage == Samples::Storage::doubles) return as_doubles(stored);
    widened.assign(stored.begin(), stored.end());
    return std::span<const double>(widened);
  });
}

ValueSurvey survey_values(const Dataset& dataset, std::int64_t most_samples) {
  const SampleLayout layout = dataset.layout();
  std::vector<float> input(element_count(layout.input));
  const std::span bytes = std::as_writable_bytes(std::span(input)).first(layout.input_bytes());
  std::vector<double> values(input.size());
  std::int32_t label = 0;
  Room room{.names_faults = false};
  return survey_with(dataset.size(), layout.input, most_samples, [&](std::int64_t sample) {
    try {
      dataset.read(sample, 0, bytes, {&label, 1}, room);
    } catch (const image::Undecodable&) {
      return std::span<const double>();
    }
    for (std::size_t at = 0; at < values.size(); ++at)
      values[at] = layout.type == DType::fp32 ? input[at] : static_cast<float>(bytes[at]);
    return std::span<const double>(values);
  });
}

}  // namespace ringfuse::data
