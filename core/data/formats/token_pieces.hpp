#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/text/tokenizer.hpp>

// Cuts a text file into pieces that can be read and tokenised on their own. Piece k runs from the first safe cut at or
// after byte k * text_piece_bytes to the start of the next, so the pieces do not depend on who reads them.

namespace ringfuse::data {

inline constexpr std::int64_t text_piece_bytes = 128 << 10;

/// A piece grows to this before its file is refused. Tokenising a single word takes up to 50 times its size in memory.
inline constexpr std::int64_t max_text_piece_bytes = 32 << 20;

struct TextPiece {
  std::string text;  ///< Empty if the piece before covers all of it. A byte order mark at the file's start is left out.
  bool follows_cut = false;
};

/// `offset` is a multiple of `text_piece_bytes`. Throws InputError, which names the line, if the piece is not UTF-8 or
/// is too long.
TextPiece read_text_piece(const io::FileRange& file, std::int64_t offset, const text::Tokenizer& tokenizer);

}  // namespace ringfuse::data
