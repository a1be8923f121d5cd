#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ringfuse/core/text/tokenizer_spec.hpp>

namespace ringfuse::text {

/// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokens {
 public:
  /// With `skips_special`, a special token is passed over as ordinary text.
  AddedTokens(std::vector<AddedToken> tokens, bool skips_special);

  /// Ordinary text, which may be empty, and the token after it. The last segment has no token.
  struct Segment {
    std::string_view text;
    std::optional<std::int32_t> id;
  };

  void split(std::string_view text, std::vector<Segment>& segments) const;

  /// Whether a cut between these characters could change which tokens are found, or the white space that they take.
  bool may_join(char32_t before, char32_t after) const;

  bool may_end_with(char32_t code) const { return last_characters_.contains(code); }

 private:
  const AddedToken* longest_at(std::string_view text) const;
  bool is_accepted(const AddedToken& token, std::string_view text, std::size_t start) const;

  std::vector<AddedToken> tokens_;
  bool skips_special_;

  // A trie. The key of an edge is its node and its byte.
  std::unordered_map<std::uint64_t, std::uint32_t> edges_;
  std::vector<std::optional<std::size_t>> token_of_node_{std::nullopt};
  std::bitset<1 << 16> first_two_bytes_;

  std::set<std::pair<char32_t, char32_t>> neighbours_;
  std::set<char32_t> last_characters_;
  std::set<char32_t> looking_behind_;  ///< The first characters of tokens that look at the text before them.
  std::set<char32_t> looking_ahead_;   ///< The last characters of those that look at the text after them.
  bool strips_ = false;
};

}  // namespace ringfuse::text
