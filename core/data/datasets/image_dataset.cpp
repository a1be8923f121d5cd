#include <algorithm>
#include <cfloat>
#include <cmath>
#include <mutex>
#include <type_traits>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/fingerprints.hpp>
#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/image/crops.hpp>
#include <ringfuse/core/image/decoder.hpp>
#include <ringfuse/core/image/exact_resample.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::data {
namespace {

using image::Picture;
using image::View;
using Storage = Samples::Storage;

/// Each random choice has its own stream. Changing these numbers would change the results of a seed.
enum class Draw : std::uint8_t { resized_crop = 0, shift = 1, flip = 2 };

template <class Value>
Value* reserve_values(Buffer& scratch, std::int64_t count) {
  scratch.resize(std::max<std::size_t>(scratch.size(), count * sizeof(Value)));
  return reinterpret_cast<Value*>(scratch.data());
}

/// Converts the channel count: grey is repeated, alpha dropped, and colour weighted into grey.
template <class Value>
Picture<Value> with_channels(const Picture<Value>& picture, std::int64_t channels, Buffer& scratch) {
  if (picture.channels == channels) return picture;
  const std::int64_t pixels = picture.box.rows.size * picture.box.columns.size;
  Value* out = reserve_values<Value>(scratch, pixels * channels);
  for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
    const Value* in = picture.values + pixel * picture.channels;
    for (std::int64_t channel = 0; channel < channels; ++channel)
      out[pixel * channels + channel] = in[picture.channels < 3 ? 0 : channel];
    if (channels == 1 && picture.channels >= 3) out[pixel] = image::luma(in[0], in[1], in[2]);
  }
  return {out, picture.box, channels};
}

/// The result's pixel at (y, x) is the picture's at (y + down, x + right), or `blank` outside it.
template <class Value>
void copy_shifted(const Picture<Value>& picture, image::Size size, std::int64_t down, std::int64_t right,
                  const std::vector<float>& blank, Value* out) {
  const std::int64_t channels = picture.channels;
  const std::int64_t first = std::max<std::int64_t>(-right, 0);
  const std::int64_t columns = size.width - std::abs(right);
  if (down != 0 || right != 0) {
    std::fill_n(out, size.height * size.width * channels, Value{});
    if constexpr (std::is_floating_point_v<Value>) {
      for (std::int64_t pixel = 0; pixel < size.height * size.width; ++pixel)
        std::ranges::copy(blank, out + pixel * channels);
    }
  }
  for (std::int64_t row = std::max<std::int64_t>(-down, 0); row < size.height - std::max<std::int64_t>(down, 0);
       ++row) {
    if (columns > 0)
      std::copy_n(picture.at(row + down, first + right), columns * channels,
                  out + (row * size.width + first) * channels);
  }
}

template <class Value>
void mirror(Value* values, image::Size size, std::int64_t channels) {
  const auto swap_pixels = [&](auto count) {
    for (Value* row = values; row < values + size.height * size.width * count; row += size.width * count) {
      for (Value *left = row, *right = row + (size.width - 1) * count; left < right; left += count, right -= count)
        std::swap_ranges(left, left + count, right);
    }
  };
  if (channels == 3) return swap_pixels(std::integral_constant<int, 3>());
  swap_pixels(channels);
}

template <class Value>
void resample_view(const Picture<Value>& picture, const View& view, Value* out) {
  if constexpr (std::is_same_v<Value, std::uint8_t>) {
    if (view.follows_pillow) return image::resample_exactly(picture, view.rows, view.columns, out);
  }
  image::resample(picture, view.rows, view.columns, out);
}

class ImageDataset final : public Dataset {
 public:
  ImageDataset(Samples samples, ImageTransform preparation)
      : samples_(std::move(samples)),
        transform_(std::move(preparation)),
        shape_{transform_.size.height, transform_.size.width, transform_.channels} {
    is_as_stored_ = samples_.shape == shape_ && !transform_.augmentation.resized_crop &&
                    !view_of(transform_.size, std::nullopt) &&
                    (!transform_.random || transform_.augmentation == Augmentation());
    if (!is_scaled_here()) return;
    const auto& [means, deviations] = transform_.normalization;
    const std::int64_t period = transform_.channels * divide_up(256, transform_.channels);  // Long enough to vectorise.
    for (std::int64_t position = 0; position < period; ++position) {
      means_.push_back(means.empty() ? 0 : means[position % transform_.channels] * transform_.divisor);
      factors_.push_back(1 / (transform_.divisor * (means.empty() ? 1 : deviations[position % transform_.channels])));
      // Padding is black, unless zero is far from all values.
      const double black = -means_.back() * factors_.back();
      if (position < transform_.channels) blank_.push_back(std::abs(black) <= 16 ? static_cast<float>(black) : 0);
    }
  }

  std::int64_t size() const override { return samples_.size(); }

  SampleLayout layout() const override {
    if (is_scaled_here()) return {shape_, DType::fp32};
    return {shape_, DType::uint8, {}, transform_.divisor, transform_.normalization};
  }

  void read(std::int64_t index, std::int64_t epoch, std::span<std::byte> input, std::span<std::int32_t> labels,
            Scratch& scratch) const override {
    labels[0] = samples_.labels.numbers.empty() ? 0 : samples_.labels.numbers[index];
    const std::span<const std::uint8_t> stored = samples_.read(index, scratch.stored);
    const std::optional<Random> random =
        transform_.random && !is_as_stored_ ? std::optional(transform_.random->fork(epoch).fork(index)) : std::nullopt;
    auto* bytes = reinterpret_cast<std::uint8_t*>(input.data());
    auto* floats = reinterpret_cast<float*>(input.data());
    if (samples_.storage == Storage::doubles)
      return prepare_scaled(picture_of(as_doubles(stored).data(), scratch), index, random, floats, scratch);
    if (is_as_stored_) return static_cast<void>(std::ranges::copy(stored, bytes));
    if (samples_.storage == Storage::bytes)
      return finish(picture_of(stored.data(), scratch), view_of({samples_.shape[0], samples_.shape[1]}, random), random,
                    bytes, scratch);
    try {
      const std::unique_ptr<image::Decoder> decoder =
          image::open_image({reinterpret_cast<const char*>(stored.data()), stored.size()}, transform_.alpha);
      if (!transform_.has_16_bits) return prepare_file(*decoder, index, random, bytes, scratch);
      const Picture<std::uint16_t> picture = decoder->decode_16_bits(channels_to_decode(*decoder), scratch.decoded);
      prepare_scaled(as_wanted(picture, index, scratch.stored), index, random, floats, scratch);
    } catch (const image::Undecodable& error) {
      throw image::Undecodable(
          fmt::format("{} {}", scratch.names_corrupt_samples ? samples_.location(index) : "an image", error.what()));
    } catch (const std::bad_alloc&) {
      throw Error(fmt::format("{} is too large for the memory that is left. Scale it down", samples_.location(index)));
    }
  }

  std::string name_of(std::int64_t index) const override {
    return samples_.file_name ? samples_.file_name(index) : Dataset::name_of(index);
  }

  std::int64_t samples_per_task() const override {
    return samples_.storage == Storage::image_files ? 1 : divide_up(Dataset::samples_per_task(), is_as_stored_ ? 1 : 8);
  }

  std::string fingerprint() const override { return fingerprint_of(samples_); }

  std::optional<std::uint64_t> files_fingerprint_term(int rank, int ranks) const override {
    if (samples_.storage != Samples::Storage::image_files) return std::nullopt;
    return fingerprint_files(samples_, rank, ranks);
  }

 private:
  static Random for_draw(Random random, Draw draw) { return random.fork(static_cast<std::uint64_t>(draw)); }

  /// The crop to resample, or nothing if the whole image is used at its own size.
  std::optional<View> view_of(image::Size image, const std::optional<Random>& random) const {
    if (const auto& resize = transform_.resize; resize && !(random && transform_.augmentation.resized_crop)) {
      const image::Size resized =
          resize->keeps_aspect ? image::with_shortest_edge(image, resize->resized.height) : resize->resized;
      if (image == resized && image == transform_.size) return std::nullopt;
      return image::processor_crop(image, resized, transform_.size, resize->filter);
    }
    if (!transform_.augmentation.resized_crop)
      return image == transform_.size ? std::nullopt : std::optional(image::centre_crop(image, transform_.size, 1));
    return random ? image::random_resized_crop(image, transform_.size, for_draw(*random, Draw::resized_crop))
                  : image::centre_crop(image, transform_.size, 8.0 / 7);
  }

  bool is_scaled_here() const { return samples_.storage == Storage::doubles || transform_.has_16_bits; }

  template <class Value>
  Picture<Value> picture_of(const Value* stored, Scratch& scratch) const {
    const Picture<Value> picture{stored, image::box_of({samples_.shape[0], samples_.shape[1]}), samples_.shape[2]};
    return with_channels(picture, transform_.channels, scratch.decoded);
  }

  int channels_to_decode(const image::Decoder& decoder) const {
    return transform_.rejects_colour && !decoder.is_stored_grey() ? 3 : static_cast<int>(transform_.channels);
  }

  template <class Value>
  Picture<Value> as_wanted(const Picture<Value>& picture, std::int64_t index, Buffer& scratch) const {
    if (picture.channels == transform_.channels || !image::has_colour(picture))
      return with_channels(picture, transform_.channels, scratch);
    throw InputError(
        fmt::format("{} has colours, but the images that were sampled at start-up are grey. Pass --channels 3, or 1 to "
                    "make all grey",
                    samples_.location(index)));
  }

  /// Subtracts the mean in fp64, since fp32 would lose small differences of large values, such as timestamps.
  template <class Value>
  void prepare_scaled(const Picture<Value>& picture, std::int64_t index, const std::optional<Random>& random,
                      float* out, Scratch& scratch) const {
    const image::Size size{picture.box.rows.size, picture.box.columns.size};
    const std::int64_t count = size.height * size.width * transform_.channels;
    const auto is_beyond = [limit = transform_.type == DType::fp16 ? 65504.0F : FLT_MAX / 2](float x) {
      return std::abs(x) > limit;
    };
    float* scaled = is_as_stored_ ? out : reserve_values<float>(scratch.scaled, count);
    const std::int64_t period = std::ssize(means_);
    std::int64_t invalid_count = 0;
    cpu::vectorized(cpu::best_simd(), [&] {
      for (std::int64_t first = 0; first < count; first += period) {
        const Value* values = picture.values + first;
        const std::int64_t length = std::min(period, count - first);
        for (std::int64_t at = 0; at < length; ++at)
          scaled[first + at] = static_cast<float>((values[at] - means_[at]) * factors_[at]);
        invalid_count += std::count_if(scaled + first, scaled + first + length, is_beyond);
      }
    });
    if (invalid_count > 0) {
      const std::int64_t at = std::find_if(scaled, scaled + count, is_beyond) - scaled;
      reject_value(index, at % transform_.channels, picture.values[at],
                   (picture.values[at] - means_[at % period]) * factors_[at % period]);
    }
    if (!is_as_stored_)
      finish(Picture<float>{scaled, picture.box, transform_.channels}, view_of(size, random), random, out, scratch);
  }

  [[noreturn]] void reject_value(std::int64_t index, std::int64_t channel, double value, double scaled) const {
    const std::string column = !samples_.are_features ? ""
                               : transform_.feature_names.empty()
                                   ? fmt::format(" as feature {}", channel)
                                   : " in the column " + io::quoted(transform_.feature_names[channel]);
    throw InputError(fmt::format(
        "{} has the value {:g}{}, which {}is beyond {}. Correct it{}", samples_.location(index), value, column,
        transform_.normalization.mean.empty() ? "" : fmt::format("is normalised to {:g} and ", scaled),
        ringfuse::name_of(transform_.type),
        transform_.type == DType::fp16 ? ", train with --normalize data, or pass --amp bf16"
                                       : ", or train with --normalize data"));
  }

  void prepare_file(image::Decoder& decoder, std::int64_t index, const std::optional<Random>& random, std::uint8_t* out,
                    Scratch& scratch) const {
    std::optional<View> view = view_of(decoder.size(), random);
    image::Box wanted = image::box_of(decoder.size());
    int shrink = 1;
    if (view) {
      // A JPEG decodes faster at a reduced size. With two source pixels left for each output pixel, the loss hardly
      // shows, but the pixels are no longer Pillow's.
      while (!view->follows_pillow && shrink < decoder.largest_shrink() &&
             std::min(view->rows.step, view->columns.step) >= 4 * shrink)
        shrink *= 2;
      view = {view->rows.on_shrunk(shrink), view->columns.on_shrunk(shrink), view->follows_pillow};
      wanted = {view->rows.reach(), view->columns.reach()};
    }
    // To bound memory, workers decode huge images one at a time, and do not keep the buffer.
    constexpr std::int64_t huge_pixels = 1 << 24;
    const bool is_huge = decoder.size().height * decoder.size().width > huge_pixels * shrink * shrink;
    const auto turn = is_huge ? std::unique_lock(huge_image_) : std::unique_lock<std::mutex>();
    Buffer own;
    const Picture<std::uint8_t> picture =
        decoder.decode(wanted, channels_to_decode(decoder), shrink, is_huge ? own : scratch.decoded);
    finish(as_wanted(picture, index, scratch.scaled), view, random, out, scratch);
  }

  template <class Value>
  void finish(Picture<Value> picture, const std::optional<View>& view, const std::optional<Random>& random, Value* out,
              Scratch& scratch) const {
    const std::int64_t padding = random ? transform_.augmentation.padding : 0;
    if (view) {
      Value* resized = padding > 0 ? reserve_values<Value>(scratch.resized, element_count(shape_)) : out;
      resample_view(picture, *view, resized);
      picture = {resized, image::box_of(transform_.size), transform_.channels};
    }
    const auto shift = [&](std::uint64_t axis) {
      return random ? for_draw(*random, Draw::shift).below(2 * padding + 1, axis) - padding : 0;
    };
    if (picture.values != out) copy_shifted(picture, transform_.size, shift(0), shift(1), blank_, out);
    if (random && transform_.augmentation.flips && for_draw(*random, Draw::flip).below(2, 0) == 1)
      mirror(out, transform_.size, transform_.channels);
  }

  Samples samples_;
  ImageTransform transform_;
  Shape shape_;
  bool is_as_stored_ = false;
  std::vector<double> means_;  ///< This and `factors_` repeat the channels' values.
  std::vector<double> factors_;
  std::vector<float> blank_;
  mutable std::mutex huge_image_;
};

}  // namespace

std::unique_ptr<Dataset> make_image_dataset(Samples samples, ImageTransform preparation) {
  return std::make_unique<ImageDataset>(std::move(samples), std::move(preparation));
}

}  // namespace ringfuse::data
