#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <string>
#include <utility>

#include <png.h>

#include <ringfuse/core/image/codecs.hpp>
#include <ringfuse/core/image/orientation.hpp>
#include <ringfuse/core/io/gzip.hpp>

namespace ringfuse::image {
namespace {

class Png final : public Decoder {
 public:
  explicit Png(std::string_view file)
      : unread_(file),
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
    return orientation_in(exif_);
  }

  Size size() const override { return {png_get_image_height(png_, info_), png_get_image_width(png_, info_)}; }
  bool is_stored_grey() const override { return is_grey_; }

  Picture<std::uint8_t> decode(Box /*wanted*/, int channels, int /*shrink*/, std::vector<std::uint8_t>& room) override {
    const auto [height, width] = size();
    const int decoded_channels = is_grey_ ? channels : 3;
    room.resize(std::max<std::size_t>(room.size(), height * width * decoded_channels));
    guarded([&, rows = height, row_bytes = width * decoded_channels] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_strip_alpha(png_);
      if (decoded_channels == 3) png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (std::cmp_not_equal(png_get_rowbytes(png_, info_), row_bytes)) png_error(png_, "unexpected kind of pixel");
      for (std::int64_t row = 0; row < passes * rows; ++row)
        png_read_row(png_, room.data() + row % rows * row_bytes, nullptr);
    });
    for (std::int64_t pixel = 0; channels < decoded_channels && pixel < height * width; ++pixel)
      room[pixel] = luma(room[3 * pixel], room[3 * pixel + 1], room[3 * pixel + 2]);
    return {room.data(), box_of(size()), channels};
  }

 private:
  /// The library reports errors by a jump, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw Undecodable(std::string("is a damaged PNG: ") + message_.data());
    calls();
  }

  /// The library allocates what some chunks announce. This also finds the Exif data, which may follow the pixels.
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
  std::string_view exif_;
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
  bool is_grey_ = false;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view file) {
  auto png = std::make_unique<Png>(file);
  const int orientation = png->read_header();
  return upright(std::move(png), orientation);
}

}  // namespace ringfuse::image
