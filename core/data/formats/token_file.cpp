#include <algorithm>
#include <cstring>

#include <fmt/format.h>
#include <sys/mman.h>

#include <ringfuse/core/data/formats/token_file.hpp>
#include <ringfuse/core/io/gzip.hpp>

namespace ringfuse::data {
namespace {

std::int32_t word_at(std::string_view bytes, std::size_t index) {
  std::int32_t word = 0;
  if (bytes.size() >= 4 * (index + 1)) std::memcpy(&word, &bytes[4 * index], sizeof word);
  return word;
}

/// The header has 256 words: the magic number, a version and the count of tokens.
TokenLayout llm_c_layout(const io::Extent& file, std::string_view start, std::int32_t version, std::int64_t width) {
  constexpr std::int64_t header_bytes = 1024;
  if (file.size < header_bytes) io::refuse_damaged(file.name, "is truncated: it ends inside its header");
  if (word_at(start, 1) != version) {
    io::refuse(file.name,
               fmt::format("has version {} of llm.c's format. Write it as version {}", word_at(start, 1), version));
  }
  const TokenLayout layout{header_bytes, word_at(start, 2), width};
  if (file.size - header_bytes == layout.count * width) return layout;
  io::refuse_damaged(file.name, fmt::format("is {}: its header announces {} tokens, but it holds {}",
                                            file.size - header_bytes < layout.count * width ? "truncated" : "too long",
                                            layout.count, (file.size - header_bytes) / width));
}

/// Only advice, for the whole units of `mapping` that hold `part`.
void advise(std::span<const std::byte> mapping, std::span<const std::byte> part, std::uintptr_t unit, int advice) {
  const std::uintptr_t into_unit = reinterpret_cast<std::uintptr_t>(part.data()) % unit;
  const auto offset = static_cast<std::uintptr_t>(part.data() - mapping.data());
  const std::uintptr_t begin = offset - std::min(offset, into_unit);
  const std::uintptr_t end = offset - into_unit + (into_unit + part.size() + unit - 1) / unit * unit;
  madvise(const_cast<std::byte*>(mapping.data()) + begin, std::min<std::uintptr_t>(end, mapping.size()) - begin,
          advice);
}

}  // namespace

TokenLayout read_token_layout(const std::filesystem::path& path, bool is_called_binary) {
  const io::Extent file = io::open_extent(path);
  const std::string start = file.text(0, 1 << 16);
  if (word_at(start, 0) == 20240520) return llm_c_layout(file, start, 1, 2);
  if (word_at(start, 0) == 20240801) return llm_c_layout(file, start, 7, 4);
  if (word_at(start, 0) == 20240522) io::refuse(file.name, "is one of llm.c's question files. Name its token shards");
  if (is_called_binary) {
    if (file.size % 2 == 0) return {0, file.size / 2, 2};
    io::refuse(file.name, fmt::format("has {} bytes, which is no whole number of 16-bit tokens. Copy or write it again",
                                      file.size));
  }
  // Such a file would train without complaint, and teach the model nothing that was meant.
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
    io::refuse(file.name, "is UTF-16. Convert it, as with iconv -f UTF-16 -t UTF-8");
  if (io::is_gzip(start)) io::refuse(file.name, "is gzipped. Unpack it first");
  if (start.find('\0') != std::string::npos)
    io::refuse(file.name, "is not text: it has a zero byte. Name a text file, or tokens in a file such as train.bin");
  return {0, file.size, 1};
}

std::span<const std::byte> TokenFile::bytes() const {
  const std::scoped_lock lock(mutex_);
  if (mapped_.owner) return mapped_.view;
  const io::Bytes mapped = io::map_file(path_);
  if (std::ssize(mapped.view) < layout_.offset + layout_.count * layout_.width)
    io::refuse_damaged(path_.string(), "is shorter than on rank 0, or than when the job started");
  mapped_ = mapped;
  advise(mapped_.view, mapped_.view, 1, MADV_RANDOM);  // Reading ahead would fetch other ranks' samples.
  return mapped_.view;
}

void TokenFile::read(std::int64_t first, std::span<std::int32_t> tokens, std::int64_t vocabulary) const {
  constexpr std::uintptr_t largest_page = 1U << 16U;
  constexpr std::uintptr_t mapped_at_once = 1U << 21U;  // At most, by one fault.
  const std::span<const std::byte> all = bytes();
  const std::span<const std::byte> part =
      all.subspan(layout_.offset + first * layout_.width, tokens.size() * layout_.width);
  if (part.size() >= largest_page) advise(all, part, largest_page, MADV_WILLNEED);
  const auto widen = [&](auto stored) {
    std::copy_n(reinterpret_cast<const decltype(stored)*>(part.data()), tokens.size(), tokens.begin());
  };
  if (layout_.width == 1) widen(std::uint8_t{});
  if (layout_.width == 2) widen(std::uint16_t{});
  if (layout_.width == 4) widen(std::int32_t{});
  if (all.size() > mapped_at_once) advise(all, part, mapped_at_once, MADV_DONTNEED);

  const auto as_unsigned = [](std::int32_t token) { return static_cast<std::uint32_t>(token); };
  const std::int32_t largest = std::ranges::max(tokens, {}, as_unsigned);
  if (as_unsigned(largest) < vocabulary) return;
  io::refuse(
      path_.string() + ":",
      fmt::format("token {} has the value {}, but the vocabulary has {} (0 to {}). Pass a larger --vocabulary, or "
                  "use weights that were made for these tokens",
                  first + (std::ranges::find(tokens, largest) - tokens.begin()), as_unsigned(largest), vocabulary,
                  vocabulary - 1));
}

}  // namespace ringfuse::data
