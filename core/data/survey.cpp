#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/survey.hpp>
#include <ringfuse/core/image/decoder.hpp>

namespace ringfuse::data {
namespace {

bool has_colour(image::Decoder& decoder, Buffer& room) {
  if (decoder.is_stored_grey()) return false;
  const int shrink = decoder.largest_shrink();
  const image::Size size{divide_up(decoder.size().height, shrink), divide_up(decoder.size().width, shrink)};
  const std::uint8_t* values = decoder.decode(image::box_of(size), 3, shrink, room).values;
  for (const std::uint8_t* pixel = values; pixel < values + 3 * size.height * size.width; pixel += 3) {
    const auto [least, most] = std::minmax({pixel[0], pixel[1], pixel[2]});
    if (most - least > 2) return true;  // A JPEG's rounding gives less.
  }
  return false;
}

}  // namespace

FileSurvey survey_files(const Samples& samples) {
  std::optional<image::Size> size;
  bool any_is_grey = false;
  bool any_has_colour = false;
  std::string first_fault;
  Room room;
  for (const std::int64_t sample : spread_over(samples.size(), 64)) {
    bool is_read = false;
    try {
      const std::span<const std::uint8_t> file = samples.read(sample, room.stored);
      is_read = true;
      const auto decoder = image::open_image({reinterpret_cast<const char*>(file.data()), file.size()});
      any_has_colour = any_has_colour || has_colour(*decoder, room.decoded);
      any_is_grey = any_is_grey || decoder->is_stored_grey();
      size = !size || size == decoder->size() ? decoder->size() : image::Size();
    } catch (const image::Undecodable& error) {
      if (first_fault.empty()) first_fault = (is_read ? samples.place(sample) + " " : "") + error.what();
    }
  }
  if (size) return {*size, any_is_grey && !any_has_colour};
  throw InputError(
      fmt::format("{}, and no other image that was tried can be read. Convert them to JPEG or PNG, or copy them again",
                  first_fault));
}

ValueSurvey survey_values(const Samples& samples) {
  ValueSurvey survey{.are_bytes = true};
  Buffer room;
  for (const std::int64_t sample :
       spread_over(samples.size(), std::min<std::int64_t>(1024, (1 << 24) / element_count(samples.shape)))) {
    for (const float value : as_floats(samples.read(sample, room))) {
      survey.are_bytes = survey.are_bytes && value >= 0 && value <= 255 && value == std::floor(value);
      survey.largest = std::max(survey.largest, std::abs(value));
    }
  }
  survey.are_bytes = survey.are_bytes && survey.largest > 1;
  return survey;
}

Normalization measure_normalization(const Dataset& dataset) {
  const SampleLayout layout = dataset.layout();
  const std::int64_t channels = layout.input.back();
  const std::int64_t count = element_count(layout.input);
  std::vector<float> input(count);
  const std::span bytes = std::as_writable_bytes(std::span(input)).first(layout.input_bytes());
  std::int32_t label = 0;
  Room room{.names_faults = false};

  // Welford's method, since a feature's mean may be far larger than its spread.
  std::vector<double> means(channels);
  std::vector<double> squares(channels);
  double pixels = 0;
  for (const std::int64_t sample :
       spread_over(dataset.size(), std::clamp<std::int64_t>((1 << 26) / count, 64, 16384))) {
    try {
      dataset.read(sample, 0, bytes, {&label, 1}, room);
    } catch (const image::Undecodable&) {
      continue;
    }
    for (std::int64_t at = 0; at < count; at += channels) {
      const double weight = 1 / ++pixels;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const double value = layout.type == DType::fp32 ? input[at + channel] : static_cast<float>(bytes[at + channel]);
        const double step = value - means[channel];
        means[channel] += step * weight;
        squares[channel] += step * (value - means[channel]);
      }
    }
  }
  Normalization found;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const auto deviation = static_cast<float>(std::sqrt(squares[channel] / pixels) / layout.divisor);
    found.mean.push_back(static_cast<float>(means[channel] / layout.divisor));
    found.deviation.push_back(std::isnormal(deviation) ? deviation : 1);
  }
  return found;
}

}  // namespace ringfuse::data
