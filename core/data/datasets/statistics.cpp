#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/statistics.hpp>
#include <ringfuse/core/image/decoder.hpp>

namespace ringfuse::data {
namespace {

bool has_colour(image::Decoder& decoder, Buffer& scratch) {
  if (decoder.is_stored_grey()) return false;
  if (decoder.has_16_bits()) return image::has_colour(decoder.decode_16_bits(3, scratch));
  const int shrink = decoder.largest_shrink();
  const image::Size size{divide_up(decoder.size().height, shrink), divide_up(decoder.size().width, shrink)};
  return image::has_colour(decoder.decode(image::box_of(size), 3, shrink, scratch));
}

/// `read` returns a sample's values, or an empty span to skip it.
ValueStats measure_with(std::int64_t samples, const Shape& shape, std::int64_t sample_limit, const auto& read) {
  ValueStats stats{std::vector<ChannelStats>(shape.back())};
  const std::int64_t affordable = std::max<std::int64_t>((1 << 26) / element_count(shape), 64);
  double pixels = 0;
  std::vector<double> magnitudes;
  for (const std::int64_t sample : evenly_spaced(samples, std::min(affordable, sample_limit))) {
    const std::span<const double> values = read(sample);
    double largest = 0;
    for (const double* value = values.data(); value != values.data() + values.size();) {
      const double weight = 1 / ++pixels;
      for (ChannelStats& channel : stats.channels) {
        const double x = *value++;
        channel.add(x, sample, weight);
        largest = std::max(largest, std::abs(x));
        stats.are_bytes = stats.are_bytes && x >= 0 && x <= 255 && x == std::floor(x);
        stats.are_scaled_bytes = stats.are_scaled_bytes && x >= 0 && x <= 1 && (x == 0 || x > 0.003) &&
                                 std::abs(255 * x - std::nearbyint(255 * x)) < 1e-3;
      }
    }
    if (largest > 0) magnitudes.push_back(largest);
  }
  std::ranges::sort(magnitudes);
  if (!magnitudes.empty()) stats.typical = magnitudes[magnitudes.size() / 2];
  for (ChannelStats& channel : stats.channels) channel.finish(pixels);
  return stats;
}

}  // namespace

ImageFileStats measure_image_files(const Samples& samples, image::Alpha alpha) {
  std::optional<image::Size> size;
  bool any_is_grey = false;
  bool any_has_colour = false;
  bool any_has_8_bits = false;
  std::string first_error;
  Scratch scratch;
  for (const std::int64_t sample : evenly_spaced(samples.size(), 64)) {
    bool is_read = false;
    try {
      const std::span<const std::uint8_t> file = samples.read(sample, scratch.stored);
      is_read = true;
      const auto decoder = image::open_image({reinterpret_cast<const char*>(file.data()), file.size()}, alpha);
      any_has_colour = any_has_colour || has_colour(*decoder, scratch.decoded);
      any_is_grey = any_is_grey || decoder->is_stored_grey();
      any_has_8_bits = any_has_8_bits || !decoder->has_16_bits();
      size = !size || size == decoder->size() ? decoder->size() : image::Size();
    } catch (const image::Undecodable& error) {
      if (first_error.empty()) first_error = (is_read ? samples.location(sample) + " " : "") + error.what();
    }
  }
  if (size) return {*size, any_is_grey && !any_has_colour, !any_has_8_bits};
  throw InputError(
      fmt::format("{}, and no other image that was tried can be read. Convert them to JPEG or PNG, or copy them again",
                  first_error));
}

void ChannelStats::note_extreme(double x, std::int64_t sample) {
  if (x < min) sample_of_min = sample;
  if (x > max) sample_of_max = sample;
  if (x != min) second_min = std::min(second_min, std::max(x, min));
  if (x != max) second_max = std::max(second_max, std::min(x, max));
  min = std::min(min, x);
  max = std::max(max, x);
}

void ChannelStats::finish(double count) {
  deviation = std::sqrt(deviation / count);
  if (count == 0) *this = {0, 0};
  // The squares of very small or large values are beyond fp64.
  if (!std::isnormal(deviation)) deviation = range() / 4;
}

double ValueStats::largest() const { return std::ranges::max(channels, {}, &ChannelStats::largest).largest(); }

ValueStats measure_values(const Samples& samples, std::int64_t sample_limit) {
  Buffer scratch;
  std::vector<double> widened;
  return measure_with(samples.size(), samples.shape, sample_limit, [&](std::int64_t sample) {
    const std::span<const std::uint8_t> stored = samples.read(sample, scratch);
    if (samples.storage == Samples::Storage::doubles) return as_doubles(stored);
    widened.assign(stored.begin(), stored.end());
    return std::span<const double>(widened);
  });
}

ValueStats measure_values(const Dataset& dataset, std::int64_t sample_limit) {
  const SampleLayout layout = dataset.layout();
  std::vector<float> input(element_count(layout.input));
  const std::span bytes = std::as_writable_bytes(std::span(input)).first(layout.input_bytes());
  std::vector<double> values(input.size());
  std::int32_t label = 0;
  Scratch scratch{.names_corrupt_samples = false};
  return measure_with(dataset.size(), layout.input, sample_limit, [&](std::int64_t sample) {
    try {
      dataset.read(sample, 0, bytes, {&label, 1}, scratch);
    } catch (const image::Undecodable&) {
      return std::span<const double>();
    }
    for (std::size_t at = 0; at < values.size(); ++at)
      values[at] = layout.type == DType::fp32 ? input[at] : static_cast<float>(bytes[at]);
    return std::span<const double>(values);
  });
}

}  // namespace ringfuse::data
