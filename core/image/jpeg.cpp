#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>
#include <utility>

// jpeglib.h defines macros that jerror.h tests.
#include <jerror.h>
#include <jpeglib.h>
// clang-format on

#include <ringfuse/core/image/codecs.hpp>
#include <ringfuse/core/image/orientation.hpp>

namespace ringfuse::image {
namespace {

/// Each scan of a progressive file is a pass over the whole image. Encoders write about ten.
constexpr int max_scans = 256;

class Jpeg final : public Decoder {
 public:
  Jpeg() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = fail_if_pixels_are_lost;
    progress_.progress_monitor = limit_scans;
  }
  ~Jpeg() override { jpeg_destroy_decompress(&info_); }
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;

  /// Returns the orientation.
  int read_header(std::string_view file) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    // A crop may end before the damage does, and a file should be bad in every epoch or in none.
    if (file.substr(file.size() - info_.src->bytes_in_buffer).rfind("\xFF\xD9") == std::string_view::npos)
      throw Undecodable("is truncated: it has no end marker");
    constexpr double max_pixels_per_byte = 8 * DCTSIZE2;  // Huffman codes take a bit for each block.
    const auto pixels = static_cast<double>(size().height * size().width);
    check_size(size(), info_.arith_code != 0 ? 0 : pixels / max_pixels_per_byte, file);
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view text(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (text.starts_with("Exif") && text.size() > 6) return orientation_in(text.substr(6));
    }
    return 1;
  }

  Size size() const override { return {info_.image_height, info_.image_width}; }
  bool is_stored_grey() const override { return info_.num_components == 1; }
  int largest_shrink() const override { return 8; }

  Picture<std::uint8_t> decode(Box wanted, int channels, int shrink, std::vector<std::uint8_t>& buffer) override {
    const bool is_cmyk = info_.num_components == 4;
    info_.out_color_space = is_cmyk ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    info_.scale_denom = shrink;
    JDIMENSION left = 0;
    JDIMENSION width = 0;
    guarded([&] {
      jpeg_start_decompress(&info_);
      // Colour is interpolated between neighbours, which the edge of a crop lacks.
      constexpr std::int64_t margin = 8;
      left = static_cast<JDIMENSION>(std::max<std::int64_t>(wanted.columns.begin - margin, 0));
      width = static_cast<JDIMENSION>(std::min<std::int64_t>(wanted.columns.end() + margin, info_.output_width)) - left;
      jpeg_crop_scanline(&info_, &left, &width);
    });
    const std::int64_t row_bytes = std::int64_t{width} * info_.output_components;
    buffer.resize(std::max<std::size_t>(buffer.size(), wanted.rows.size * row_bytes));
    guarded([&] {
      if (wanted.rows.begin > 0) jpeg_skip_scanlines(&info_, static_cast<JDIMENSION>(wanted.rows.begin));
      for (std::int64_t row = 0; row < wanted.rows.size; ++row) {
        JSAMPROW out = buffer.data() + row * row_bytes;
        jpeg_read_scanlines(&info_, &out, 1);
      }
    });
    if (is_cmyk) convert_cmyk(buffer.data(), wanted.rows.size * width, channels);
    return {buffer.data(), {wanted.rows, {left, width}}, channels};
  }

 private:
  /// The library reports errors by a jump, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(jump_) != 0) throw Undecodable(std::string("is a damaged or unsupported JPEG: ") + message_.data());
    calls();
  }

  /// Converts CMYK, which files store inverted, following Photoshop.
  static void convert_cmyk(std::uint8_t* values, std::int64_t pixels, int channels) {
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      const std::uint8_t* inks = values + 4 * pixel;
      const auto light = [&](int ink) { return static_cast<std::uint8_t>((inks[ink] * inks[3] + 127) / 255); };
      std::array colour{light(0), light(1), light(2)};
      if (channels == 1) colour[0] = luma(colour[0], colour[1], colour[2]);
      std::copy_n(colour.begin(), channels, values + channels * pixel);
    }
  }

  [[noreturn]] static void fail(j_common_ptr info) {
    Jpeg& self = *static_cast<Jpeg*>(info->client_data);
    info->err->format_message(info, self.message_.data());
    std::longjmp(self.jump_, 1);
  }

  /// The library would fill in grey. Other warnings, as of stray bytes between segments, are harmless.
  static void fail_if_pixels_are_lost(j_common_ptr info, int /*level*/) {
    constexpr std::array<int, 4> losses{JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC};
    if (std::ranges::count(losses, info->err->msg_code) > 0) fail(info);
  }

  static void limit_scans(j_common_ptr info) {
    Jpeg& self = *static_cast<Jpeg*>(info->client_data);
    if (self.info_.input_scan_number <= max_scans) return;
    std::snprintf(self.message_.data(), self.message_.size(), "it has more than %d scans", max_scans);
    std::longjmp(self.jump_, 1);
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view file) {
  auto jpeg = std::make_unique<Jpeg>();
  const int orientation = jpeg->read_header(file);
  return upright(std::move(jpeg), orientation);
}

}  // namespace ringfuse::image
