#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include <fmt/format.h>
#define ZLIB_CONST
#include <zlib.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/idx.hpp>

namespace ringfuse::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& path, std::string_view reason) {
  throw InputError(fmt::format("{} {}", path.string(), reason));
}

[[noreturn]] void refuse_damaged(const fs::path& path, std::string_view reason) {
  refuse(path, fmt::format("{}. Copy or download it again", reason));
}

[[noreturn]] void refuse_size(const fs::path& path, const Shape& shape, std::string_view found, bool too_short) {
  refuse_damaged(path, fmt::format("is {}: its header announces {} values, but it holds {}",
                                   too_short ? "truncated" : "too long", to_string(shape), found));
}

bool is_gzip(std::span<const std::byte> bytes) {
  return bytes.size() >= 2 && bytes[0] == std::byte{0x1F} && bytes[1] == std::byte{0x8B};
}

class Unpacker {
 public:
  Unpacker(const fs::path& path, std::span<const std::byte> packed) : path_(path), packed_(packed) {
    constexpr int expect_gzip_header = 16;
    if (inflateInit2(&stream_, MAX_WBITS + expect_gzip_header) != Z_OK) throw Error("zlib cannot start");
  }
  ~Unpacker() { inflateEnd(&stream_); }
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;

  /// Returns how many bytes it wrote: fewer than asked for only at the end of the data.
  std::size_t read(std::span<std::byte> out) {
    constexpr std::size_t piece = 1U << 30U;  // zlib counts in 32 bits.
    std::size_t done = 0;
    while (done < out.size() && !ended_) {
      const std::size_t offered = std::min(packed_.size(), piece);
      const std::size_t wanted = std::min(out.size() - done, piece);
      stream_.next_in = reinterpret_cast<const Bytef*>(packed_.data());
      stream_.avail_in = static_cast<uInt>(offered);
      stream_.next_out = reinterpret_cast<Bytef*>(out.data() + done);
      stream_.avail_out = static_cast<uInt>(wanted);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      packed_ = packed_.subspan(offered - stream_.avail_in);
      done += wanted - stream_.avail_out;
      if (status == Z_STREAM_END) {
        ended_ = !is_gzip(packed_);  // Parallel packers write several members.
        inflateReset(&stream_);
      } else if (status == Z_BUF_ERROR) {
        refuse_damaged(path_, "is truncated: its gzip data ends early");
      } else if (status != Z_OK) {
        refuse_damaged(path_, fmt::format("is damaged: {}", stream_.msg != nullptr ? stream_.msg : "bad gzip data"));
      }
    }
    return done;
  }

 private:
  const fs::path& path_;
  std::span<const std::byte> packed_;
  z_stream stream_{};
  bool ended_ = false;
};

/// `read` fills a span and returns the number of bytes that it had.
template <class Read>
Shape read_header(const fs::path& path, const Read& read) {
  const auto next_word = [&] {
    std::array<std::uint8_t, 4> word{};
    if (read(std::as_writable_bytes(std::span(word))) != word.size()) {
      refuse_damaged(path, "is truncated: it ends inside its header");
    }
    return word;
  };
  const auto [zero, other_zero, type, dimensions] = next_word();
  if (zero != 0 || other_zero != 0 || type < 0x08 || type > 0x0E || dimensions < 1 || dimensions > 4) {
    refuse_damaged(path, "is not an IDX file, plain or gzipped");
  }
  if (type != 0x08) refuse(path, fmt::format("holds IDX type {:#04x}. Convert it to unsigned bytes (0x08)", type));

  Shape shape;
  double count = 1;
  for (int dimension = 0; dimension < dimensions; ++dimension) {
    std::int64_t size = 0;
    for (const std::uint8_t byte : next_word()) size = size * 256 + byte;
    shape.push_back(size);
    count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  if (count >= static_cast<double>(max_elements)) refuse_size(path, shape, "far fewer", true);
  return shape;
}

IdxArray read_plain(const fs::path& path, Bytes bytes) {
  const Shape shape = read_header(path, [&](std::span<std::byte> out) -> std::size_t {
    if (bytes.view.size() < out.size()) return 0;
    std::memcpy(out.data(), bytes.view.data(), out.size());
    bytes.view = bytes.view.subspan(out.size());
    return out.size();
  });
  const std::int64_t found = std::ssize(bytes.view);
  if (found != element_count(shape)) refuse_size(path, shape, std::to_string(found), found < element_count(shape));
  return {shape, bytes};
}

IdxArray read_gzipped(const fs::path& path, const Bytes& packed) {
  Unpacker unpacker(path, packed.view);
  const Shape shape = read_header(path, [&](std::span<std::byte> out) { return unpacker.read(out); });
  const std::int64_t count = element_count(shape);
  constexpr std::int64_t best_deflate_ratio = 1032;
  if (count / best_deflate_ratio > std::ssize(packed.view)) refuse_size(path, shape, "far fewer", true);

  // One byte more, to notice excess data and to reach gzip's checksum.
  const auto room = static_cast<std::size_t>(count) + 1;
  const std::shared_ptr<void> memory(count <= max_unpacked_idx_bytes ? std::malloc(room) : nullptr, std::free);
  if (!memory) {
    refuse(path, fmt::format("unpacks to {} bytes, more than this rank's memory or the limit of {} GiB. Unpack it with "
                             "gunzip: a plain file may have any size",
                             count, max_unpacked_idx_bytes >> 30));
  }
  const std::span values(static_cast<std::byte*>(memory.get()), room);
  const std::size_t found = unpacker.read(values);
  if (found == room) refuse_size(path, shape, "more", false);
  if (found < room - 1) refuse_size(path, shape, std::to_string(found), true);
  return {shape, {memory, values.first(found)}};
}

}  // namespace

IdxArray read_idx(const fs::path& path) {
  const Bytes bytes = map_file(path);
  return is_gzip(bytes.view) ? read_gzipped(path, bytes) : read_plain(path, bytes);
}

}  // namespace ringfuse::io
