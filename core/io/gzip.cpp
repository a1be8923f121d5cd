#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <zlib.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/gzip.hpp>

namespace ringfuse::io {
namespace {

class Decompressor {
 public:
  Decompressor(Source compressed, std::string name) : compressed_(std::move(compressed)), name_(std::move(name)) {
    constexpr int expect_gzip_header = 16;
    if (inflateInit2(&stream_, MAX_WBITS + expect_gzip_header) != Z_OK) throw Error("zlib cannot start");
  }
  ~Decompressor() { inflateEnd(&stream_); }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  std::size_t read(std::span<std::byte> out) {
    std::size_t done = 0;
    while (done < out.size() && !has_ended_) {
      refill();
      const std::size_t wanted = std::min<std::size_t>(out.size() - done, 1U << 30U);  // zlib counts in 32 bits.
      stream_.next_out = reinterpret_cast<Bytef*>(out.data() + done);
      stream_.avail_out = static_cast<uInt>(wanted);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      done += wanted - stream_.avail_out;
      if (status == Z_STREAM_END) {
        // Parallel packers write several members, and tapes pad each with zeros. Anything else fails as a bad header.
        for (refill(); stream_.avail_in > 0 && *stream_.next_in == 0; refill()) ++stream_.next_in, --stream_.avail_in;
        has_ended_ = stream_.avail_in == 0;
        inflateReset(&stream_);
      } else if (status == Z_BUF_ERROR) {
        reject_damaged(name_, "is truncated: its gzip data ends early");
      } else if (status != Z_OK) {
        reject_damaged(name_, fmt::format("is damaged: {}", stream_.msg != nullptr ? stream_.msg : "bad gzip data"));
      }
    }
    return done;
  }

 private:
  void refill() {
    if (stream_.avail_in > 0) return;
    stream_.next_in = buffer_.data();
    stream_.avail_in = compressed_(std::as_writable_bytes(std::span(buffer_)));
  }

  Source compressed_;
  std::string name_;
  z_stream stream_{};
  std::array<Bytef, 1U << 16U> buffer_{};
  bool has_ended_ = false;
};

constexpr std::size_t magic_bytes = 10;

void reject_other_compression(std::string_view start, const std::string& name) {
  const std::string_view compressor = start.starts_with("\x28\xB5\x2F\xFD")                   ? "zstd"
                                      : start.starts_with("\xFD\x37zXZ")                      ? "xz"
                                      : start.starts_with("BZh") && start.ends_with("1AY&SY") ? "bzip2"
                                                                                              : "";
  if (!compressor.empty()) reject(name, fmt::format("is compressed with {0}. Unpack it with {0} -d", compressor));
}

}  // namespace

bool is_compressed(const FileRange& file) {
  const std::string start = file.text(0, magic_bytes);
  reject_other_compression(start, file.name);
  return is_gzip(start);
}

Source decompressed(Source source, const std::string& name) {
  const std::string start = read_up_to(source, magic_bytes);
  reject_other_compression(start, name);
  source = with_prefix(start, std::move(source));
  if (!is_gzip(start)) return source;
  return [decompressor = std::make_shared<Decompressor>(std::move(source), name)](std::span<std::byte> out) {
    return decompressor->read(out);
  };
}

}  // namespace ringfuse::io
