#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/text/added_tokens.hpp>
#include <ringfuse/core/text/normalizer.hpp>
#include <ringfuse/core/text/pattern.hpp>
#include <ringfuse/core/text/word_cache.hpp>

namespace ringfuse::text {

/// A byte-level BPE tokenizer, which gives the ids that transformers gives. Safe to use from several threads.
class Tokenizer {
 public:
  /// Throws InputError for a pattern that is not supported.
  explicit Tokenizer(const TokenizerSpec& spec);

  /// As `tokenizer(text, add_special_tokens=False)`. Throws InputError if the text is not UTF-8.
  std::vector<std::int32_t> encode(std::string_view text) const;

  /// As `tokenizer(text)`: with what the post-processor adds, such as Llama's <|begin_of_text|>.
  std::vector<std::int32_t> encode_prompt(std::string_view text) const;

  /// What the id decodes to, which may be a part of a character. Empty for an id that has no token.
  std::string_view bytes_of(std::int32_t id) const;

  bool is_special(std::int32_t id) const;
  std::optional<std::int32_t> eos_id() const { return eos_id_; }

  /// One more than the largest id.
  std::int64_t vocabulary_size() const { return std::ssize(bytes_); }

  /// Covers all that decides the ids of `encode`, and not how the files spell it. Weights store it, so its value must
  /// not change.
  const std::string& fingerprint() const { return fingerprint_; }

  /// The first place from `from` on where any text that contains `window` may be cut without changing its ids; npos if
  /// there is none. It takes one character before a place and two after it to tell.
  std::size_t find_cut(std::string_view window, std::size_t from) const;

  /// How many bytes of the text have no token. They are left out, as in transformers.
  std::int64_t count_dropped_bytes(std::string_view text) const;

 private:
  friend class Encoder;

  bool words_end_between(char32_t before, char32_t after) const;
  bool may_cut(std::string_view before, std::string_view after, std::string_view next) const;

  Pipeline pipeline_;
  Normalizer normalizer_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
  std::vector<Pattern> patterns_;  ///< One for each of the pipeline's splits, and GPT-2's if it uses that.
  Bpe bpe_;
  bool drops_bytes_ = false;
  std::vector<std::string> bytes_;
  std::vector<bool> is_special_;
  std::vector<std::int32_t> prompt_prefix_;
  std::vector<std::int32_t> prompt_suffix_;
  std::optional<std::int32_t> eos_id_;
  std::string fingerprint_;
};

/// One thread's working memory, for encoding many texts or pieces. The tokenizer must outlive it.
class Encoder {
 public:
  /// `text_bytes` is about how much text there is in all.
  Encoder(const Tokenizer& tokenizer, std::size_t text_bytes);

  /// Appends the ids of valid UTF-8. `follows_cut` says that the text goes on from a place that `find_cut` gave.
  void encode(std::string_view text, bool follows_cut, std::vector<std::int32_t>& ids);

 private:
  void encode_ordinary(std::string_view text, bool follows_cut, std::vector<std::int32_t>& ids);
  std::string_view add_prefix_spaces(bool follows_cut);
  void split_words(std::size_t step, bool keeps_gaps);

  const Tokenizer* tokenizer_;
  std::vector<Splitter> splitters_;
  WordCache cache_;
  std::vector<AddedTokens::Segment> raw_segments_;
  std::vector<AddedTokens::Segment> normalized_segments_;
  std::string normalized_;
  std::string prefixed_;
  std::vector<std::string_view> words_;
  std::vector<std::string_view> finer_words_;
};

}  // namespace ringfuse::text
