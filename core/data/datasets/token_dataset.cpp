#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/token_dataset.hpp>
#include <ringfuse/core/data/formats/staging_file.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

using ReadTokens = std::function<void(std::int64_t first, std::span<std::int32_t> tokens)>;

class TokenDataset final : public Dataset {
 public:
  TokenDataset(ReadTokens read, Range tokens, std::int64_t length)
      : read_(std::move(read)), tokens_(tokens), length_(length) {}

  std::int64_t size() const override { return (tokens_.size - 1) / length_; }
  SampleLayout layout() const override { return {{length_}, DType::int32, {length_}}; }

  void read(std::int64_t index, std::int64_t /*epoch*/, std::span<std::byte> input, std::span<std::int32_t> labels,
            Scratch& scratch) const override {
    scratch.stored.resize((length_ + 1) * sizeof(std::int32_t));
    const std::span tokens(reinterpret_cast<std::int32_t*>(scratch.stored.data()), length_ + 1);
    read_(tokens_.begin + index * length_, tokens);
    std::memcpy(input.data(), tokens.data(), input.size());
    std::ranges::copy(tokens.subspan(1), labels.begin());
  }

  /// Covers the token stream, so it does not depend on the sequence length.
  std::string fingerprint() const override {
    constexpr std::int64_t piece = 1 << 16;
    const std::int64_t stride = piece * divide_up(tokens_.size * size_of(DType::int32), fingerprint_bytes);
    io::Fingerprint hash;
    std::vector<std::int32_t> tokens;
    for (std::int64_t first = 0; first < tokens_.size; first += stride) {
      tokens.resize(std::min(piece, tokens_.size - first));
      read_(tokens_.begin + first, tokens);
      hash.add(std::as_bytes(std::span(tokens)));
    }
    return hash.text();
  }

 private:
  ReadTokens read_;
  Range tokens_;
  std::int64_t length_;
};

std::unique_ptr<Dataset> dataset_of(const std::shared_ptr<const TokenStream>& stream, Range tokens,
                                    std::int64_t length) {
  if (tokens.size <= length) return nullptr;
  return std::make_unique<TokenDataset>(std::bind_front(&TokenStream::read, stream), tokens, length);
}

std::int64_t held_out_tokens(double fraction, double tokens) {
  return std::llround(std::ceil(fraction * tokens - 1e-6));
}

/// The probes of tokens are a fingerprint of their start, a dash, and their count.
bool start_alike(const DataFingerprint& one, const DataFingerprint& other) {
  return one.probes.substr(0, one.probes.find('-')) == other.probes.substr(0, other.probes.find('-'));
}

/// How many tokens a run trained on; 0 if its weights do not say.
std::int64_t trained_tokens(const SplitSpec& split) {
  const std::string& probes = split.fingerprint.probes;
  const std::size_t dash = probes.find('-');
  const double count = dash == std::string::npos ? 0 : io::to_number(probes.substr(dash + 1)).value_or(0);
  return std::llround(count) - held_out_tokens(split.fraction, count);
}

/// Collective.
void tokenize_text(OpenContext& context, const Split& split, const TextEncoding& encoding, TokenStream& stream) {
  constexpr std::int64_t large_text_bytes = 1 << 30;
  const std::int64_t text_bytes = stream.size();
  StagingFile staged(context.group, "the tokenised text of " + context.options.path);
  const TokenSink append = [&](std::string_view tokens) { staged.append(tokens); };
  const std::int64_t count =
      encode_corpus(context, stream.text_files(), encoding, staged.is_written_here() ? append : nullptr);
  stream.replace_text(staged.finish().bytes, encoding.token_bytes(), encoding.tokenizer->vocabulary_size());
  context.notes.push_back(fmt::format("tokenised {} into {} tokens{}", split.describe(), count,
                                      text_bytes >= large_text_bytes
                                          ? "; to spare each start that work, train on the .npy of the command tokenize"
                                          : ""));
}

}  // namespace

TokenSplits open_tokens(OpenContext& context, std::int64_t length, std::int64_t vocabulary,
                        const ChooseEncoding& choose_encoding) {
  const Splits& splits = context.splits;
  const DataOptions& options = context.options;
  TokenSplits opened;
  std::shared_ptr<TokenStream> latest;
  std::optional<TextEncoding> encoding;
  const auto open = [&](const Split& split) {
    const auto before =
        std::exchange(latest, std::make_shared<TokenStream>(context, split, vocabulary, choose_encoding != nullptr));
    if (before) require_one_tokenizer(context, before->first_layout(), latest->first_layout());
    opened.format = latest->first_layout().format;
    opened.is_text = latest->is_text();
    if (opened.is_text && choose_encoding) {
      if (!encoding) encoding = choose_encoding();
      tokenize_text(context, split, *encoding, *latest);
    }
    return context.group.from_rank_0([&] { return latest->quick_fingerprint(); });
  };
  const SplitSpec& weights_spec = context.weights_spec.split;
  if (splits.training && (options.is_for_training || !splits.held_out || context.may_hold_out_as_trained())) {
    const DataFingerprint fingerprint = open(*splits.training);
    const bool overlaps = start_alike(fingerprint, weights_spec.fingerprint);
    double fraction = context.resolve_holdout(fingerprint, [&] { return overlaps && !options.is_for_training; });
    if (fraction == 0 && !splits.held_out && !splits.is_divided && options.held_out_split != "none") {
      context.evaluates_training_samples =
          !options.is_for_training && fingerprint.whole == weights_spec.fingerprint.whole;
      context.resolved_spec.split.fraction = fraction = opened.is_text ? 0.1 : options.is_for_training ? 0 : 1;
    }
    const std::int64_t held = held_out_tokens(fraction, static_cast<double>(latest->size()));
    // The end is held out, so training may go on with tokens that were appended.
    if (options.is_for_training && !context.weights_spec.is_resumed && overlaps && held > 0 &&
        latest->size() - held < trained_tokens(weights_spec))
      context.reject_trained_validation();
    if (options.is_for_training) opened.training = dataset_of(latest, {0, latest->size() - held}, length);
    opened.held_out = dataset_of(latest, {latest->size() - held, held}, length);
  }
  if (splits.held_out) {
    context.evaluates_training_samples =
        open(*splits.held_out).whole == weights_spec.fingerprint.whole && !options.is_for_training;
    opened.held_out = dataset_of(latest, {0, latest->size()}, length);
  }
  return opened;
}

std::unique_ptr<Dataset> make_synthetic_tokens(std::int64_t size, std::int64_t length, std::int64_t vocabulary,
                                               Random random) {
  const auto read = [=](std::int64_t first, std::span<std::int32_t> tokens) {
    for (std::int32_t& token : tokens)
      token = static_cast<std::int32_t>((random.bits(first++) >> 32U) * vocabulary >> 32U);
  };
  return std::make_unique<TokenDataset>(read, Range{0, size * length + 1}, length);
}

}  // namespace ringfuse::data
