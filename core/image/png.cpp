#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <png.h>

#include <ringfuse/core/image/codecs.hpp>
#include <ringfuse/core/image/orientation.hpp>
#include <ringfuse/core/io/gzip.hpp>

namespace ringfuse::image {
namespace {

/// Blends the pixels onto white in place, and removes their alpha channel. With Alpha::blend, a mostly white drawing is
/// blended onto black, and an alpha that is the same everywhere is ignored.
template <class Value>
void blend(std::span<Value> values, std::size_t colours, Alpha way) {
  constexpr std::uint32_t full = std::numeric_limits<Value>::max();
  bool is_even = way == Alpha::blend;
  double darkness = 0;  // Negative if the visible pixels average above 3/4 of white.
  for (std::size_t at = 0; at < values.size(); at += colours + 1) {
    is_even = is_even && values[at + colours] == values[colours];
    darkness += values[at + colours] * (0.75 * full - std::ranges::min(values.subspan(at, colours)));
  }
  const std::uint32_t background = darkness < 0 && way == Alpha::blend ? 0 : full;
  for (std::size_t at = 0, out = 0; at < values.size(); at += colours + 1) {
    const std::uint32_t alpha = is_even ? full : values[at + colours];
    for (std::size_t colour = 0; colour < colours; ++colour)
      values[out++] = static_cast<Value>((values[at + colour] * alpha + background * (full - alpha) + full / 2) / full);
  }
}

class Png final : public Decoder {
 public:
  Png(std::string_view file, Alpha alpha)
      : unread_(file),
        alpha_(alpha),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~Png() override { png_destroy_read_struct(&png_, &info_, nullptr); }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;

  /// Returns the orientation.
  int read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    const std::string_view file = unread_;
    check_chunk_lengths(file);
    guarded([&] {
      png_set_read_fn(png_, this, read);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // Text and profiles can be huge.
      png_read_info(png_, info_);
    });
    const auto bytes = static_cast<double>(png_get_rowbytes(png_, info_)) * static_cast<double>(size().height);
    check_size(size(), bytes / io::best_deflate_ratio, file);
    is_grey_ = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) == 0;
    has_16_bits_ = png_get_bit_depth(png_, info_) == 16;
    return orientation_in(exif_);
  }

  Size size() const override { return {png_get_image_height(png_, info_), png_get_image_width(png_, info_)}; }
  bool is_stored_grey() const override { return is_grey_; }
  bool has_16_bits() const override { return has_16_bits_; }

  Picture<std::uint8_t> decode(Box /*wanted*/, int channels, int /*shrink*/,
                               std::vector<std::uint8_t>& buffer) override {
    if (!has_16_bits_) return read_pixels<std::uint8_t>(channels, buffer);
    constexpr int step = 257;
    const std::span values(read_pixels<std::uint16_t>(channels, buffer).values,
                           size().height * size().width * channels);
    // Scanners and microscopes fill 12 of the 16 bits, or fewer.
    if (const auto [least, most] = std::ranges::minmax(values);
        most - least < 64 * step && std::ranges::any_of(values, [](int value) { return value % step != 0; })) {
      throw Undecodable(
          fmt::format("is a 16-bit image with values from {} to {}, which would be lost in the 8 bits of "
                      "the other images, or of those that the weights were trained on",
                      least, most));
    }
    for (std::size_t at = 0; at < values.size(); ++at)
      buffer[at] = static_cast<std::uint8_t>((values[at] + step / 2) / step);
    return {buffer.data(), box_of(size()), channels};
  }

  Picture<std::uint16_t> decode_16_bits(int channels, std::vector<std::uint8_t>& buffer) override {
    return has_16_bits_ ? read_pixels<std::uint16_t>(channels, buffer) : Decoder::decode_16_bits(channels, buffer);
  }

 private:
  template <class Value>
  Picture<Value> read_pixels(int channels, std::vector<std::uint8_t>& buffer) {
    const std::int64_t height = size().height;
    const std::int64_t pixels = height * size().width;
    const int colours = is_grey_ ? channels : 3;
    const bool blends = alpha_ != Alpha::drop && ((png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 ||
                                                  png_get_valid(png_, info_, PNG_INFO_tRNS) != 0);
    const std::int64_t count = pixels * (colours + (blends ? 1 : 0));
    buffer.resize(std::max(buffer.size(), count * sizeof(Value)));
    guarded([&, row_bytes = count / height * sizeof(Value)] {
      png_set_expand(png_);
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      if (!blends) png_set_strip_alpha(png_);
      if (colours == 3) png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "unexpected kind of pixel");
      for (std::int64_t row = 0; row < passes * height; ++row)
        png_read_row(png_, buffer.data() + row % height * row_bytes, nullptr);
    });
    auto* values = reinterpret_cast<Value*>(buffer.data());
    if (blends) blend(std::span(values, count), colours, alpha_);
    for (std::int64_t pixel = 0; channels < colours && pixel < pixels; ++pixel)
      values[pixel] = luma(values[3 * pixel], values[3 * pixel + 1], values[3 * pixel + 2]);
    return {values, box_of(size()), channels};
  }

  /// The library reports errors by a jump, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw Undecodable(std::string("is a damaged PNG: ") + message_.data());
    calls();
  }

  /// libpng allocates the length that some chunks announce, so check those first. This also finds the Exif data, which
  /// may follow the pixels.
  void check_chunk_lengths(std::string_view file) {
    constexpr std::size_t frame_bytes = 12;
    for (file.remove_prefix(std::min<std::size_t>(8, file.size())); file.size() >= frame_bytes;) {
      const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(file.data()));
      const std::string_view type = file.substr(4, 4);
      if (type == "IEND") return;
      if (length > file.size() - frame_bytes) break;
      if (type == "eXIf") exif_ = file.substr(8, length);
      file.remove_prefix(frame_bytes + length);
    }
    throw Undecodable("is truncated: it has no end marker");
  }

  static void read(png_structp png, png_bytep out, std::size_t count) {
    std::string_view& unread = static_cast<Png*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it ends early");
    std::memcpy(out, unread.data(), count);
    unread.remove_prefix(count);
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    Png& self = *static_cast<Png*>(png_get_error_ptr(png));
    std::snprintf(self.message_.data(), self.message_.size(), "%s", message);
    png_longjmp(png, 1);
  }

  std::string_view unread_;
  Alpha alpha_;
  std::string_view exif_;
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
  bool is_grey_ = false;
  bool has_16_bits_ = false;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view file, Alpha alpha) {
  auto png = std::make_unique<Png>(file, alpha);
  const int orientation = png->read_header();
  return upright(std::move(png), orientation);
}

}  // namespace ringfuse::image
