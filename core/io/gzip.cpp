#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <zlib.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/gzip.hpp>

namespace ringfuse::io {
namespace {

class Unpacker {
 public:
  Unpacker(Source packed, std::string name) : packed_(std::move(packed)), name_(std::move(name)) {
    constexpr int expect_gzip_header = 16;
    if (inflateInit2(&stream_, MAX_WBITS + expect_gzip_header) != Z_OK) throw Error("zlib cannot start");
  }
  ~Unpacker() { inflateEnd(&stream_); }
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;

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
        refuse_damaged(name_, "is truncated: its gzip data ends early");
      } else if (status != Z_OK) {
        refuse_damaged(name_, fmt::format("is damaged: {}", stream_.msg != nullptr ? stream_.msg : "bad gzip data"));
      }
    }
    return done;
  }

 private:
  void refill() {
    if (stream_.avail_in > 0) return;
    stream_.next_in = buffer_.data();
    stream_.avail_in = packed_(std::as_writable_bytes(std::span(buffer_)));
  }

  Source packed_;
  std::string name_;
  z_stream stream_{};
  std::array<Bytef, 1U << 16U> buffer_{};
  bool has_ended_ = false;
};

constexpr std::size_t magic_bytes = 10;

void refuse_other_packers(std::string_view start, const std::string& name) {
  const std::string_view packer = start.starts_with("\x28\xB5\x2F\xFD")                   ? "zstd"
                                  : start.starts_with("\xFD\x37zXZ")                      ? "xz"
                                  : start.starts_with("BZh") && start.ends_with("1AY&SY") ? "bzip2"
                                                                                          : "";
  if (!packer.empty()) refuse(name, fmt::format("is packed with {0}. Unpack it with {0} -d", packer));
}

}  // namespace

bool is_packed(const Extent& file) {
  const std::string start = file.text(0, magic_bytes);
  refuse_other_packers(start, file.name);
  return is_gzip(start);
}

Source unpacked(Source source, const std::string& name) {
  const std::string start = take(source, magic_bytes);
  refuse_other_packers(start, name);
  source = with_prefix(start, std::move(source));
  if (!is_gzip(start)) return source;
  return [unpacker = std::make_shared<Unpacker>(std::move(source), name)](std::span<std::byte> out) {
    return unpacker->read(out);
  };
}

}  // namespace ringfuse::io
