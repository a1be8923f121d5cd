#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/text/characters.hpp>
#include <ringfuse/core/text/tokenizer.hpp>

namespace ringfuse::text {
namespace {

constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Normalisation can make a text 11 times as long, and offsets have 31 bits.
constexpr std::size_t max_text_bytes = 128 << 20;

AddedTokens added_tokens_of(const TokenizerSpec& spec, bool normalized) {
  const Normalizer normalizer(spec.pipeline.normalizations);
  std::vector<AddedToken> tokens;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.normalized != normalized) continue;
    std::string buffer;
    tokens.push_back(token);
    if (normalized) tokens.back().content = normalizer.normalize(token.content, buffer);
  }
  return {std::move(tokens), spec.split_special_tokens};
}

/// The token of each id, as the files spell it.
std::vector<std::string> tokens_by_id(const TokenizerSpec& spec) {
  std::vector<std::string> tokens(spec.vocabulary.size());
  const auto put = [&](std::size_t id, const std::string& token) {
    tokens.resize(std::max(tokens.size(), id + 1));
    tokens[id] = token;
  };
  for (const auto& [token, id] : spec.vocabulary) put(id, token);
  for (const AddedToken& token : spec.added_tokens) put(token.id, token.content);
  return tokens;
}

std::string fingerprint_of(const TokenizerSpec& spec, const std::vector<std::string>& tokens) {
  const Pipeline& pipeline = spec.pipeline;
  std::string settings = fmt::format("{} {} {} {} {}", pipeline.add_prefix_space, pipeline.use_regex,
                                     pipeline.ignore_merges, pipeline.unknown_id.value_or(-1), pipeline.fuse_unknown);
  for (const Normalization step : pipeline.normalizations) settings += fmt::format(" {}", static_cast<int>(step));
  for (const SplitStep& step : pipeline.splits) settings += fmt::format("\n{} {}", step.keeps_gaps, step.pattern);
  std::vector<AddedToken> added = spec.added_tokens;
  std::ranges::sort(added, {}, &AddedToken::id);
  // transformers changes `normalized` when a token is also made the pad token.
  for (const AddedToken& token : added) {
    settings +=
        fmt::format("\n{} {} {} {} {} {}", token.id, token.single_word, token.lstrip, token.rstrip,
                    token.normalized && !pipeline.normalizations.empty(), token.special && spec.split_special_tokens);
  }
  for (const std::string& token : tokens) settings.append(1, '\0').append(token);
  return io::Fingerprint().add(std::as_bytes(std::span(settings))).add(std::as_bytes(std::span(spec.merges))).text();
}

}  // namespace

Tokenizer::Tokenizer(const TokenizerSpec& spec)
    : pipeline_(spec.pipeline),
      normalizer_(pipeline_.normalizations),
      raw_tokens_(added_tokens_of(spec, /*normalized=*/false)),
      normalized_tokens_(added_tokens_of(spec, /*normalized=*/true)),
      bpe_(spec),
      bytes_(tokens_by_id(spec)),
      is_special_(bytes_.size()),
      prompt_prefix_(spec.prompt_prefix),
      prompt_suffix_(spec.prompt_suffix),
      eos_id_(spec.eos_id),
      fingerprint_(fingerprint_of(spec, bytes_)) {
  for (const SplitStep& step : pipeline_.splits) patterns_.emplace_back(step.pattern);
  if (pipeline_.use_regex) patterns_.emplace_back(gpt2_pattern);
  for (std::string& token : bytes_) token = bytes_spelled_by(token).value_or(token);
  for (const AddedToken& token : spec.added_tokens) is_special_[token.id] = token.special;
  for (int byte = 0; byte < 256; ++byte) drops_bytes_ = drops_bytes_ || bpe_.drops(static_cast<char>(byte));
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text) const {
  if (text.size() > max_text_bytes)
    throw InputError(fmt::format("the text has more than {} MiB. Shorten it", max_text_bytes >> 20U));
  if (const std::size_t valid = valid_utf8_length(text); valid < text.size()) {
    throw InputError(fmt::format("the text is not UTF-8: line {} has the byte 0x{}. Convert it, as with iconv -t UTF-8",
                                 std::ranges::count(text.substr(0, valid), '\n') + 1,
                                 io::hexadecimal(text.substr(valid, 1))));
  }
  std::vector<std::int32_t> ids;
  Encoder(*this, text.size()).encode(text, /*follows_cut=*/false, ids);
  return ids;
}

std::vector<std::int32_t> Tokenizer::encode_prompt(std::string_view text) const {
  std::vector<std::int32_t> ids = encode(text);
  ids.insert(ids.begin(), prompt_prefix_.begin(), prompt_prefix_.end());
  ids.insert(ids.end(), prompt_suffix_.begin(), prompt_suffix_.end());
  return ids;
}

std::string_view Tokenizer::bytes_of(std::int32_t id) const {
  return id >= 0 && id < vocabulary_size() ? bytes_[id] : std::string_view();
}

bool Tokenizer::is_special(std::int32_t id) const { return id >= 0 && id < vocabulary_size() && is_special_[id]; }

std::int64_t Tokenizer::count_dropped_bytes(std::string_view text) const {
  return drops_bytes_ ? std::ranges::count_if(text, [this](char byte) { return bpe_.drops(byte); }) : 0;
}

// Why a cut is safe. No pattern looks behind. If a pattern cannot try `after` once it has matched `before`, then
// `after` stops it just as the end of the text does, so both sides match as they do in the whole. A word then ends at
// the cut, unless both characters lie between matches; in that case the next pattern must pass the same test.
bool Tokenizer::words_end_between(char32_t before, char32_t after) const {
  for (std::size_t step = 0; step < patterns_.size(); ++step) {
    // It is not known whether an earlier step starts a word here, which would get a space.
    if (step > 0 && step == pipeline_.splits.size() && pipeline_.add_prefix_space && after != ' ') return false;
    const Pattern& pattern = patterns_[step];
    if (pattern.may_join(before, after)) return false;
    if (pattern.always_matches(before) || pattern.always_matches(after)) return true;
  }
  return false;
}

bool Tokenizer::may_cut(std::string_view before, std::string_view after, std::string_view next) const {
  const auto tokens_join = [&](const AddedTokens& tokens, char32_t left, char32_t right) {
    // The text after a token gets a prefix space.
    return tokens.may_join(left, right) || (pipeline_.add_prefix_space && tokens.may_end_with(left));
  };
  if (tokens_join(raw_tokens_, last_character(before).code, io::first_character(after).code)) return false;
  const std::optional<std::string> normal_before = normalizer_.normalize_alone(before);
  const std::optional<std::string> normal_after = normalizer_.normalize_alone(after);
  if (!normal_before || !normal_after || !normalizer_.normalize_alone(next)) return false;
  const char32_t left = last_character(*normal_before).code;
  const char32_t right = io::first_character(*normal_after).code;
  return !tokens_join(normalized_tokens_, left, right) && words_end_between(left, right);
}

std::size_t Tokenizer::find_cut(std::string_view window, std::size_t from) const {
  for (std::size_t at = from; at < window.size(); ++at) {
    const io::Character after = io::first_character(window.substr(at));
    if (after.length == 0) continue;
    const io::Character before = last_character(window.substr(0, at));
    // This test is repeated after normalisation. Here it only makes the search through a long word fast.
    if (before.length == 0 || !words_end_between(before.code, after.code)) continue;
    const io::Character next = io::first_character(window.substr(at + after.length));
    if (next.length > 0 && may_cut(window.substr(at - before.length, before.length), window.substr(at, after.length),
                                   window.substr(at + after.length, next.length)))
      return at;
  }
  return std::string_view::npos;
}

Encoder::Encoder(const Tokenizer& tokenizer, std::size_t text_bytes)
    : tokenizer_(&tokenizer), cache_(tokenizer.bpe_, text_bytes) {
  for (const Pattern& pattern : tokenizer.patterns_) splitters_.emplace_back(pattern);
}

void Encoder::encode(std::string_view text, bool follows_cut, std::vector<std::int32_t>& ids) {
  raw_segments_.clear();
  tokenizer_->raw_tokens_.split(text, raw_segments_);
  for (const AddedTokens::Segment& raw : raw_segments_) {
    normalized_segments_.clear();
    tokenizer_->normalized_tokens_.split(tokenizer_->normalizer_.normalize(raw.text, normalized_),
                                         normalized_segments_);
    for (const AddedTokens::Segment& segment : normalized_segments_) {
      if (!segment.text.empty()) encode_ordinary(segment.text, follows_cut, ids);
      if (segment.id) ids.push_back(*segment.id);
      follows_cut = false;
    }
    if (raw.id) ids.push_back(*raw.id);
  }
}

void Encoder::encode_ordinary(std::string_view text, bool follows_cut, std::vector<std::int32_t>& ids) {
  const Pipeline& pipeline = tokenizer_->pipeline_;
  words_.assign(1, text);
  for (std::size_t step = 0; step < pipeline.splits.size(); ++step) split_words(step, pipeline.splits[step].keeps_gaps);
  if (pipeline.add_prefix_space) text = add_prefix_spaces(follows_cut && pipeline.splits.empty());
  if (pipeline.use_regex) split_words(pipeline.splits.size(), /*keeps_gaps=*/true);
  cache_.encode(words_, text, ids);
}

void Encoder::split_words(std::size_t step, bool keeps_gaps) {
  finer_words_.clear();
  for (const std::string_view word : words_) splitters_[step].split(word, keeps_gaps, finer_words_);
  std::swap(words_, finer_words_);
}

/// Returns the text that the words now lie in.
std::string_view Encoder::add_prefix_spaces(bool follows_cut) {
  std::size_t bytes = 0;
  for (const std::string_view word : words_) bytes += word.size() + 1;
  prefixed_.clear();
  prefixed_.reserve(bytes);
  for (std::string_view& word : words_) {
    const std::size_t start = prefixed_.size();
    if (!follows_cut && !word.starts_with(' ')) prefixed_ += ' ';
    word = std::string_view(prefixed_.append(word)).substr(start);
  }
  return prefixed_;
}

}  // namespace ringfuse::text
