#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include <zlib.h>

#include <ringfuse/core/io/hdf5_filters.hpp>

namespace ringfuse::io {
namespace {

std::size_t inflate_chunk(std::span<const std::byte> packed, std::span<std::byte> out) {
  uLongf size = out.size();
  const int status = uncompress(reinterpret_cast<Bytef*>(out.data()), &size,
                                reinterpret_cast<const Bytef*>(packed.data()), packed.size());
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  return status == Z_OK ? size : 0;
}

/// The input has the first byte of every value, then the second, and so on. Bytes past the last value stay in place.
std::size_t unshuffle(std::span<const std::byte> planes, std::int64_t width, std::span<std::byte> out) {
  const std::size_t count = planes.size() / width;
  const auto interleave = [count, from = planes.data(), to = out.data()](auto bytes) {
#pragma omp simd
    for (std::size_t value = 0; value < count; ++value) {
      for (std::size_t byte = 0; byte < bytes; ++byte) to[value * bytes + byte] = from[byte * count + value];
    }
  };
  if (width == 2) interleave(std::integral_constant<std::size_t, 2>());
  if (width == 4) interleave(std::integral_constant<std::size_t, 4>());
  if (width == 8) interleave(std::integral_constant<std::size_t, 8>());
  const std::size_t done = width > 1 ? count * width : 0;
  std::ranges::copy(planes.subspan(done), out.subspan(done).begin());
  return planes.size();
}

/// Fletcher's two sums of big-endian 16-bit words, modulo 65,535, follow the data as little-endian halves.
bool has_fletcher32(std::span<const std::byte> bytes) {
  constexpr std::uint64_t modulus = 65535;
  constexpr std::size_t block = 1U << 20U;
  if (bytes.size() < 4) return false;
  const auto at = [&](std::size_t index) { return std::to_integer<std::uint64_t>(bytes[index]); };
  const std::size_t size = bytes.size() - 4;
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  for (std::size_t first = 0; first < size; first += block) {
    for (std::size_t index = first; index < std::min(first + block, size); index += 2) {
      low += at(index) << 8U | (index + 1 < size ? at(index + 1) : 0);
      high += low;
    }
    low %= modulus;
    high %= modulus;
  }
  const auto stored = [&](std::size_t index) { return (at(index) | at(index + 1) << 8U) % modulus; };
  return stored(size) == low && stored(size + 2) == high;
}

}  // namespace

/// A control byte below 32 starts that many literals, plus one. Any other starts a copy of earlier output: its top
/// three bits are the length less two, which the next byte extends if they are 7, and the rest is the distance less
/// one.
std::size_t unpack_lzf(std::span<const std::byte> packed, std::span<std::byte> out) {
  std::size_t in = 0;
  std::size_t done = 0;
  const auto next = [&] { return std::to_integer<std::size_t>(packed[in++]); };
  while (in < packed.size()) {
    const std::size_t control = next();
    const std::size_t code = control >> 5U;
    const std::size_t needed = code == 0 ? control + 1 : code == 7 ? 2 : 1;
    if (needed > packed.size() - in) return 0;
    const std::size_t length = code == 0 ? needed : code + 2 + (code == 7 ? next() : 0);
    if (length > out.size() - done) return 0;
    if (code == 0) {
      // A copy of a fixed size is far faster, and what it writes too much is overwritten next.
      if (packed.size() - in >= 32 && out.size() - done >= 32) {
        std::memcpy(&out[done], &packed[in], 32);
      } else {
        std::memcpy(&out[done], &packed[in], length);
      }
      in += length;
    } else {
      const std::size_t distance = ((control & 31U) << 8U | next()) + 1;
      if (distance > done) return 0;
      for (std::size_t at = done; at < done + length; ++at) out[at] = out[at - distance];
    }
    done += length;
  }
  return done;
}

std::optional<Bytes> decode_chunk(const Hdf5Dataset& dataset, const FileRange& stored, std::uint32_t skipped) {
  const std::size_t wanted = element_count(dataset.chunk) * dataset.type.bytes;
  // Between two filters the data may be a little larger than at either end.
  const std::size_t room = std::max<std::size_t>(wanted + wanted / 16, stored.size) + 1024;
  const std::shared_ptr<std::byte[]> memory(new std::byte[2 * room]);
  std::span<std::byte> data(memory.get(), stored.size);
  std::span<std::byte> spare(memory.get() + room, room);
  stored.read(0, data);
  for (std::size_t index = dataset.filters.size(); index-- > 0;) {
    if ((skipped >> index & 1U) != 0) continue;
    const int filter = dataset.filters[index].id;
    if (filter == Hdf5Filter::fletcher32) {
      if (!has_fletcher32(data)) return std::nullopt;
      data = data.first(data.size() - 4);
      continue;
    }
    const std::size_t size = filter == Hdf5Filter::shuffle ? unshuffle(data, dataset.type.bytes, spare)
                             : filter == Hdf5Filter::lzf   ? unpack_lzf(data, spare)
                                                           : inflate_chunk(data, spare);
    data = std::exchange(spare, std::span(data.data(), room)).first(size);
  }
  if (data.size() != wanted) return std::nullopt;
  return Bytes{memory, data};
}

}  // namespace ringfuse::io
