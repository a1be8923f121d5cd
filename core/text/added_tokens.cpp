#include <algorithm>

#include <ringfuse/core/text/added_tokens.hpp>
#include <ringfuse/core/text/characters.hpp>

namespace ringfuse::text {
namespace {

std::uint64_t edge_key(std::uint64_t node, char byte) { return node << 8U | static_cast<unsigned char>(byte); }

bool is_in(const CharacterSet& set, io::Character character) {
  return character.length > 0 && contains(set, character.code);
}

std::string_view without_leading_space(std::string_view text) {
  while (is_in(white_space(), io::first_character(text))) text.remove_prefix(io::first_character(text).length);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (is_in(white_space(), last_character(text))) text.remove_suffix(last_character(text).length);
  return text;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens, bool skips_special)
    : tokens_(std::move(tokens)), skips_special_(skips_special) {
  for (std::size_t index = 0; index < tokens_.size(); ++index) {
    const AddedToken& token = tokens_[index];
    std::uint32_t node = 0;
    for (const char byte : token.content) {
      node = edges_.try_emplace(edge_key(node, byte), token_of_node_.size()).first->second;
      if (node == token_of_node_.size()) token_of_node_.emplace_back();
    }
    if (!token_of_node_[node]) token_of_node_[node] = index;
    for (int second = 0; second < 256; ++second) {
      const char next = token.content.size() > 1 ? token.content[1] : static_cast<char>(second);
      first_two_bytes_.set(edge_key(static_cast<unsigned char>(token.content[0]), next));
    }

    std::string_view rest = token.content;
    io::Character last = io::first_character(rest);
    if (token.single_word) looking_behind_.insert(last.code);
    for (rest.remove_prefix(last.length); !rest.empty(); rest.remove_prefix(last.length)) {
      const io::Character before = std::exchange(last, io::first_character(rest));
      neighbours_.emplace(before.code, last.code);
    }
    last_characters_.insert(last.code);
    if (token.single_word || token.rstrip) looking_ahead_.insert(last.code);
    strips_ = strips_ || token.lstrip || token.rstrip;
  }
}

const AddedToken* AddedTokens::longest_at(std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::uint32_t node = 0;
  for (const char byte : text) {
    const auto edge = edges_.find(edge_key(node, byte));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (token_of_node_[node]) longest = &tokens_[*token_of_node_[node]];
  }
  return longest;
}

bool AddedTokens::is_accepted(const AddedToken& token, std::string_view text, std::size_t start) const {
  if (token.special && skips_special_) return false;
  return !token.single_word ||
         (!is_in(word_characters(), last_character(text.substr(0, start))) &&
          !is_in(word_characters(), io::first_character(text.substr(start + token.content.size()))));
}

void AddedTokens::split(std::string_view text, std::vector<Segment>& segments) const {
  std::size_t done = 0;
  for (std::size_t start = 0; start < text.size() && !tokens_.empty();) {
    while (start + 1 < text.size() &&
           !first_two_bytes_[edge_key(static_cast<unsigned char>(text[start]), text[start + 1])])
      ++start;
    const AddedToken* token = longest_at(text.substr(start));
    const std::size_t end = start + (token != nullptr ? token->content.size() : 1);
    if (token != nullptr && is_accepted(*token, text, start)) {
      // A token of white space may start in what the one before it has stripped.
      const std::string_view before = text.substr(done, start > done ? start - done : 0);
      segments.push_back({token->lstrip ? without_trailing_space(before) : before, token->id});
      done = token->rstrip ? text.size() - without_leading_space(text.substr(std::max(done, end))).size() : end;
    }
    start = end;
  }
  segments.push_back({text.substr(done), std::nullopt});
}

bool AddedTokens::may_join(char32_t before, char32_t after) const {
  return neighbours_.contains({before, after}) || looking_ahead_.contains(before) || looking_behind_.contains(after) ||
         (strips_ && contains(white_space(), before));
}

}  // namespace ringfuse::text
