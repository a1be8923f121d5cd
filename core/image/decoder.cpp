#include <fmt/format.h>

#include <ringfuse/core/image/codecs.hpp>

namespace ringfuse::image {

void check_size(Size size, double min_bytes, std::string_view file) {
  if (min_bytes > static_cast<double>(file.size())) {
    throw Undecodable(fmt::format("is truncated: its header announces {}x{} pixels, but it has only {} bytes",
                                  size.width, size.height, file.size()));
  }
  if (size.height * size.width > max_pixels)
    throw Undecodable(fmt::format("has {}x{} pixels, more than the limit of {}", size.width, size.height, max_pixels));
}

bool is_jpeg_or_png(std::string_view start) {
  return start.starts_with("\xFF\xD8\xFF") || start.starts_with("\x89PNG");
}

std::unique_ptr<Decoder> open_image(std::string_view file, Alpha alpha) {
  if (is_jpeg_or_png(file)) return file[1] == 'P' ? open_png(file, alpha) : open_jpeg(file);
  if (file.empty()) throw Undecodable("is empty");
  const std::string_view other = file.starts_with("GIF8")                           ? "a GIF"
                                 : file.starts_with("RIFF")                         ? "a WebP"
                                 : file.starts_with("BM")                           ? "a BMP"
                                 : file.starts_with("II") || file.starts_with("MM") ? "a TIFF"
                                 : file.starts_with('<')                            ? "a web page"
                                                                                    : "";
  throw Undecodable(other.empty() ? "is neither JPEG nor PNG" : fmt::format("seems to be {}, not JPEG or PNG", other));
}

}  // namespace ringfuse::image
