#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/token_pieces.hpp>
#include <ringfuse/core/text/characters.hpp>

namespace ringfuse::data {
namespace {

constexpr std::int64_t max_character_bytes = 4;

/// The first safe cut in [from, until).
std::optional<std::int64_t> first_cut(const io::FileRange& file, std::int64_t from, std::int64_t until,
                                      const text::Tokenizer& tokenizer) {
  until = std::min(until, file.size);
  for (std::int64_t length = 256; from < until; from += std::exchange(length, text_piece_bytes)) {
    const std::int64_t start = from - max_character_bytes;
    const std::size_t found =
        tokenizer.find_cut(file.text(start, length + 3 * max_character_bytes), max_character_bytes);
    if (found == std::string_view::npos) continue;
    const std::int64_t cut = start + static_cast<std::int64_t>(found);
    return cut < until ? std::optional(cut) : std::nullopt;
  }
  return std::nullopt;
}

std::int64_t line_of_byte(const io::FileRange& file, std::int64_t offset) {
  std::int64_t line = 1;
  for (std::int64_t at = 0; at < offset; at += text_piece_bytes)
    line += std::ranges::count(file.text(at, std::min(text_piece_bytes, offset - at)), '\n');
  return line;
}

}  // namespace

TextPiece read_text_piece(const io::FileRange& file, std::int64_t offset, const text::Tokenizer& tokenizer) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::int64_t mark = offset == 0 && file.text(0, 3) == byte_order_mark ? 3 : 0;
  const std::optional<std::int64_t> start =
      offset == 0 ? mark : first_cut(file, offset, offset + text_piece_bytes, tokenizer);
  if (!start) return {};
  const std::int64_t limit = *start + max_text_piece_bytes;
  const std::optional<std::int64_t> end = first_cut(file, offset + text_piece_bytes, limit, tokenizer);
  const bool is_too_long = !end && file.size > limit;

  TextPiece piece{file.text(*start, end.value_or(std::min(file.size, limit)) - *start), offset > 0};
  const auto valid = static_cast<std::int64_t>(text::valid_utf8_length(piece.text));
  // The limit may fall inside a character.
  if (valid + (is_too_long ? max_character_bytes : 0) < std::ssize(piece.text)) {
    io::reject(file.name,
               fmt::format("is not UTF-8: line {} has the byte 0x{}. Convert it, as with iconv -f LATIN1 -t "
                           "UTF-8, or drop such bytes with iconv -c -f UTF-8 -t UTF-8",
                           line_of_byte(file, *start + valid), io::hexadecimal(piece.text.substr(valid, 1))));
  }
  if (is_too_long) {
    io::reject(file.name, fmt::format("has about {} MiB or more that the tokenizer must take as one word, from line {} "
                                      "on. Break that up with spaces, or into several files",
                                      max_text_piece_bytes >> 20, line_of_byte(file, offset + text_piece_bytes)));
  }
  return piece;
}

}  // namespace ringfuse::data
