#include <array>

#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/core/text/tokenizer_spec.hpp>

namespace ringfuse::text {
namespace {

/// GPT-2 spells a visible byte as its Latin-1 character, and the others, in order, as U+0100 and up.
constexpr auto byte_of_character = [] {
  std::array<int, 0x144> bytes{};
  bytes.fill(-1);
  std::size_t next = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes.at(is_visible ? byte : next++) = byte;
  }
  return bytes;
}();

}  // namespace

std::optional<std::int32_t> TokenizerSpec::id_of(const std::string& token) const {
  if (const auto added = added_indices_.find(token); added != added_indices_.end())
    return added_tokens[added->second].id;
  const auto found = vocabulary.find(token);
  return found == vocabulary.end() ? std::nullopt : std::optional(found->second);
}

void TokenizerSpec::add(AddedToken token) {
  if (token.content.empty()) return;
  const std::optional<std::int32_t> known = id_of(token.content);
  token.id = known ? *known : static_cast<std::int32_t>(vocabulary.size()) + ids_added_++;
  const auto [place, is_new] = added_indices_.try_emplace(token.content, added_tokens.size());
  (is_new ? added_tokens.emplace_back() : added_tokens[place->second]) = std::move(token);
}

void TokenizerSpec::clear_added_tokens() {
  added_tokens.clear();
  added_indices_.clear();
  ids_added_ = 0;
}

std::optional<std::string> bytes_spelled_by(std::string_view token) {
  std::string bytes;
  while (!token.empty()) {
    const io::Character next = io::first_character(token);
    if (next.length == 0 || next.code >= byte_of_character.size() || byte_of_character[next.code] < 0)
      return std::nullopt;
    bytes += static_cast<char>(byte_of_character[next.code]);
    token.remove_prefix(next.length);
  }
  return bytes;
}

}  // namespace ringfuse::text
