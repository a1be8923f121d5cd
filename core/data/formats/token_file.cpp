#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/token_file.hpp>
#include <ringfuse/core/io/array_header.hpp>

namespace ringfuse::data {
namespace {

std::int32_t word_at(std::string_view bytes, std::size_t index) {
  std::int32_t word = 0;
  if (bytes.size() >= 4 * (index + 1)) std::memcpy(&word, &bytes[4 * index], sizeof word);
  return word;
}

/// The header has 256 words: the magic number, a version and the count of tokens.
TokenLayout llm_c_layout(const io::FileRange& file, std::string_view start, std::int32_t version, std::int64_t width) {
  constexpr std::int64_t header_bytes = 1024;
  if (file.size < header_bytes) io::reject_damaged(file.name, "is truncated: it ends inside its header");
  if (word_at(start, 1) != version) {
    io::reject(file.name,
               fmt::format("has version {} of llm.c's format. Write it as version {}", word_at(start, 1), version));
  }
  const TokenLayout layout{header_bytes, word_at(start, 2), width, "llm.c shards"};
  if (file.size - header_bytes == layout.count * width) return layout;
  io::reject_damaged(file.name, fmt::format("is {}: its header announces {} tokens, but it holds {}",
                                            file.size - header_bytes < layout.count * width ? "truncated" : "too long",
                                            layout.count, (file.size - header_bytes) / width));
}

TokenLayout numpy_layout(const io::FileRange& file) {
  const io::ArrayHeader header = io::read_npy_header(file.source(), file.name);
  const io::ElementType& type = header.type;
  if ((type.kind != io::ElementType::Kind::natural && type.kind != io::ElementType::Kind::integer) ||
      (type.is_big_endian && type.bytes > 1) || header.is_fortran_order || header.length % type.bytes != 0)
    io::reject(file.name,
               "is a NumPy array, but not of little-endian integers in C order. Save tokens.ravel().astype('<u4')");
  if (file.size - header.length != header.value_bytes())
    io::reject_damaged(
        file.name, fmt::format("is truncated or too long: its header announces {} tokens", to_string(header.shape)));
  return {header.length, element_count(header.shape), type.bytes, "NumPy tokens"};
}

/// Infers the bytes per token of a file without a header. The default is nanoGPT's 16 bits. If every second 16-bit word
/// is close to zero, those are the upper halves of wider tokens.
std::int64_t find_width(const io::FileRange& file, std::int64_t vocabulary) {
  constexpr std::int64_t piece = 1 << 14;
  std::string bytes;
  for (int block = 0; block < 4; ++block)
    bytes += file.text(file.size / 4 * block / 8 * 8, std::min(piece, file.size / 32 * 8));
  std::vector<std::uint16_t> words(bytes.size() / 2);
  std::copy_n(bytes.begin(), bytes.size(), reinterpret_cast<char*>(words.data()));
  std::array<std::int64_t, 4> largest{};
  for (std::size_t word = 0; word < words.size(); ++word)
    largest[word % 4] = std::max<std::int64_t>(largest[word % 4], words[word]);
  // A million tokens reach 15 in the upper half.
  const std::int64_t upper = largest[0] > 255 ? 15 : (vocabulary - 1) >> 16;
  if (largest[0] == 0 || largest[1] > upper || largest[3] > upper) {
    const auto is_printed = [](unsigned char letter) { return letter >= ' ' || (letter >= '\t' && letter <= '\r'); };
    if (bytes.size() >= 256 && std::ranges::all_of(bytes, is_printed)) return 1;
    const std::set<unsigned char> values(bytes.begin(), bytes.end());
    if (largest[0] < 4096 || values.size() < 32 || *values.rbegin() >= 128) return 2;
    io::reject(file.name, "has no byte above 127, so its tokens could have 8 bits or 16. Pass --token-bits");
  }
  return largest[2] == 0 && largest[3] == 0 ? 8 : 4;
}

}  // namespace

TokenLayout read_token_layout(const std::filesystem::path& path, bool is_called_binary, std::int64_t width,
                              std::int64_t vocabulary, bool has_tokenizer) {
  const io::FileRange file = io::open_file_range(path);
  const std::string start = file.text(0, 1 << 16);
  if (word_at(start, 0) == 20240520) return llm_c_layout(file, start, 1, 2);
  if (word_at(start, 0) == 20240801) return llm_c_layout(file, start, 7, 4);
  if (word_at(start, 0) == 20240522) io::reject(file.name, "is one of llm.c's question files. Name its token shards");
  if (start.starts_with("\x93NUMPY")) return numpy_layout(file);
  // A compressed file would train without an error, but as noise.
  if (start.starts_with("\x1F\x8B\x08")) io::reject(file.name, "is gzipped. Unpack it first");
  if (start.starts_with("PK\x03\x04"))
    io::reject(file.name, "is a zip archive, as torch.save and numpy.savez write. Save the tokens with numpy.save");
  if (is_called_binary || width > 0) {
    if (width == 0) width = find_width(file, vocabulary);
    if (file.size % width == 0)
      return {0, file.size / width, width, width == 2 ? "nanoGPT tokens" : fmt::format("{}-bit tokens", 8 * width)};
    io::reject(
        file.name,
        fmt::format("has {} bytes, which is not a whole number of {}-bit tokens. Copy it again, or pass --token-bits",
                    file.size, 8 * width));
  }
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
    io::reject(file.name, "is UTF-16. Convert it, as with iconv -f UTF-16 -t UTF-8");
  // A tokenizer checks for UTF-8 itself, which only UTF-16 and small tokens may pass. Those are full of zeros.
  if (std::ranges::count(start, '\0') > (has_tokenizer ? 1 + std::ssize(start) / 4 : 0))
    io::reject(file.name, "is not text: it has a zero byte. Name a text file, or tokens in a file such as train.bin");
  return {0, file.size, 1};
}

void read_tokens(const io::FileRange& file, const TokenLayout& layout, std::int64_t first,
                 std::span<std::int32_t> tokens, std::int64_t vocabulary) {
  if (file.size < layout.offset + layout.count * layout.width)
    io::reject_damaged(file.name, "is shorter than on rank 0, or than when the job started");
  const auto widen = [&]<class Stored>(Stored /*type*/) {
    std::vector<Stored> stored(tokens.size());
    file.read(layout.offset + first * layout.width, std::as_writable_bytes(std::span(stored)));
    const Stored largest = std::ranges::max(stored);
    if (std::cmp_less(largest, vocabulary)) return static_cast<void>(std::ranges::copy(stored, tokens.begin()));
    io::reject(
        file.name + ":",
        fmt::format(
            "token {} has the value {}, but the vocabulary has {} (0 to {}). Pass a larger --vocabulary, or "
            "use weights that were made for these tokens{}",
            first + (std::ranges::find(stored, largest) - stored.begin()), largest, vocabulary, vocabulary - 1,
            layout.offset > 0 ? "" : fmt::format("; if they are not {}-bit, pass --token-bits", 8 * layout.width)));
  };
  if (layout.width == 1) widen(std::uint8_t{});
  if (layout.width == 2) widen(std::uint16_t{});
  if (layout.width == 4) widen(std::uint32_t{});
  if (layout.width == 8) widen(std::uint64_t{});
}

}  // namespace ringfuse::data
