#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

// What a tokenizer's files say. Text passes through added tokens, normalisation, splitting into words, and merges.

namespace ringfuse::text {

enum class Normalization : std::uint8_t { nfc, nfd, nfkc, nfkd, lowercase };

/// A token that is found in the text before that is split. The options are those of tokenizers.AddedToken.
struct AddedToken {
  std::string content;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
  bool normalized = false;
  bool special = true;
  std::int32_t id = 0;
};

/// Splits each word further.
struct SplitStep {
  std::string pattern;
  bool keeps_gaps = true;  ///< Whether the text between matches makes words too.

  bool operator==(const SplitStep&) const = default;
};

struct Merge {
  std::int32_t left = 0;
  std::int32_t right = 0;
  std::int32_t merged = 0;
};

/// The settings that a tokenizer class of transformers replaces with its own.
struct Pipeline {
  std::vector<Normalization> normalizations;
  std::vector<SplitStep> splits;
  bool add_prefix_space = false;           ///< For each word of `splits`.
  bool use_regex = true;                   ///< Whether GPT-2's pattern then splits those words.
  bool ignore_merges = false;              ///< Whether a word that is in the vocabulary is taken whole.
  std::optional<std::int32_t> unknown_id;  ///< For a byte that is not in the vocabulary, which is otherwise left out.
  bool fuse_unknown = false;

  bool operator==(const Pipeline&) const = default;
};

struct TokenizerSpec {
  std::unordered_map<std::string, std::int32_t> vocabulary;  ///< Spelled with GPT-2's character for each byte.
  std::vector<Merge> merges;                                 ///< The first has priority.
  std::vector<AddedToken> added_tokens;
  Pipeline pipeline;
  bool split_special_tokens = false;  ///< Whether special tokens in the text count as ordinary text.

  // What the post-processor puts around a prompt.
  std::vector<std::int32_t> prompt_prefix;
  std::vector<std::int32_t> prompt_suffix;

  std::optional<std::int32_t> eos_id;
  std::string class_name;  ///< The class of transformers that reads the files this way.

  std::optional<std::int32_t> id_of(const std::string& token) const;

  /// Gives the token its id in the vocabulary, or the next free one. It replaces an added token of the same content.
  void add(AddedToken token);

  void clear_added_tokens();

 private:
  std::unordered_map<std::string, std::size_t> added_indices_;
  std::int32_t ids_added_ = 0;
};

/// Ids and the ranks of merges are below this.
inline constexpr std::int32_t max_vocabulary = 1 << 21;

/// The bytes that a token of the vocabulary stands for; nothing if it has a character that stands for no byte.
std::optional<std::string> bytes_spelled_by(std::string_view token);

/// `Json` is nlohmann::json, which headers do not include.
template <class Json>
AddedToken added_token_from(const Json& entry) {
  if (entry.is_string()) return {.content = entry.template get<std::string>()};
  const bool special = entry.value("special", false);
  return {.content = entry.at("content").template get<std::string>(),
          .single_word = entry.value("single_word", false),
          .lstrip = entry.value("lstrip", false),
          .rstrip = entry.value("rstrip", false),
          .normalized = entry.value("normalized", !special),
          .special = special};
}

}  // namespace ringfuse::text
