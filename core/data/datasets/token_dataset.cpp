#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/token_dataset.hpp>
#include <ringfuse/core/data/formats/token_file.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/open_files.hpp>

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
            Room& room) const override {
    room.stored.resize((length_ + 1) * sizeof(std::int32_t));
    const std::span tokens(reinterpret_cast<std::int32_t*>(room.stored.data()), length_ + 1);
    read_(tokens_.begin + index * length_, tokens);
    std::memcpy(input.data(), tokens.data(), input.size());
    std::ranges::copy(tokens.subspan(1), labels.begin());
  }

  /// Of the stream, so the length of a sample does not change it.
  std::string fingerprint() const override {
    constexpr std::int64_t piece = 1 << 16;
    const std::int64_t stride = piece * divide_up(tokens_.size * size_of(DType::int32), fingerprint_bytes);
    io::Fingerprint print;
    std::vector<std::int32_t> tokens;
    for (std::int64_t first = 0; first < tokens_.size; first += stride) {
      tokens.resize(std::min(piece, tokens_.size - first));
      read_(tokens_.begin + first, tokens);
      print.add(std::as_bytes(std::span(tokens)));
    }
    return print.text();
  }

 private:
  ReadTokens read_;
  Range tokens_;
  std::int64_t length_;
};

/// llm.c's two formats are those of two tokenizers.
void require_one_tokenizer(const OpenContext& context, const TokenLayout& one, const TokenLayout& other) {
  const bool are_shards = one.format == other.format && one.format == "llm.c shards";
  if ((one.format == "text") == (other.format == "text") && (!are_shards || one.width == other.width)) return;
  io::refuse(context.request.path,
             fmt::format("has {}. Name files of one kind with --train-part and --test-part",
                         are_shards ? "shards of 16-bit and of 32-bit tokens" : "both text and tokens"));
}

/// The files of a part, one after the other.
class TokenStream {
 public:
  TokenStream(OpenContext& context, const Split& part, std::int64_t vocabulary) : vocabulary_(vocabulary) {
    layouts_ = context.group.from_first([&] {
      std::vector<TokenLayout> found;
      found.reserve(part.files.size());
      for (const Entry& entry : part.files)
        found.push_back(read_token_layout(context.path_of(entry), entry.kind == Entry::Kind::binary,
                                          context.request.token_bytes, vocabulary));
      return found;
    });
    std::vector<io::Extent> files;
    for (std::size_t index = 0; index < layouts_.size(); ++index) {
      files.push_back({.name = context.path_of(part.files[index])});
      starts_.push_back(size() + layouts_[index].count);
      require_one_tokenizer(context, layouts_[0], layouts_[index]);
    }
    files_ = std::make_unique<io::OpenFiles>(std::move(files));
    if (is_text()) vocabulary_ = byte_vocabulary;
  }

  std::int64_t size() const { return starts_.back(); }
  const TokenLayout& first_layout() const { return layouts_[0]; }
  bool is_text() const { return first_layout().format == "text"; }

  DataFingerprint quick_print() const {
    io::Fingerprint print;
    std::vector<std::int32_t> tokens;
    const auto add_from = [&](std::int64_t first) {
      tokens.resize(std::min<std::int64_t>(2048, size() - first));
      read(first, tokens);
      print.add(std::as_bytes(std::span(tokens)));
    };
    add_from(0);
    const std::string start = print.text();
    for (int part = 1; part < 16; ++part) add_from(size() / 16 * part);
    return {print.add(std::as_bytes(std::span(&starts_.back(), 1))).text(), start};
  }

  void read(std::int64_t first, std::span<std::int32_t> tokens) const {
    while (!tokens.empty()) {
      const std::int64_t file = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
      const std::int64_t count = std::min(std::ssize(tokens), starts_[file + 1] - first);
      read_tokens(files_->at(file), layouts_[file], first - starts_[file], tokens.first(count), vocabulary_);
      first += count;
      tokens = tokens.subspan(count);
    }
  }

 private:
  std::int64_t vocabulary_;
  std::vector<TokenLayout> layouts_;
  std::unique_ptr<io::OpenFiles> files_;
  std::vector<std::int64_t> starts_{0};
};

std::unique_ptr<Dataset> part_of(const std::shared_ptr<const TokenStream>& stream, Range tokens, std::int64_t length) {
  if (tokens.size <= length) return nullptr;
  return std::make_unique<TokenDataset>(std::bind_front(&TokenStream::read, stream), tokens, length);
}

}  // namespace

TokenSplits open_tokens(OpenContext& context, std::int64_t length, std::int64_t vocabulary) {
  const Splits& splits = context.splits;
  const Request& request = context.request;
  TokenSplits opened;
  std::shared_ptr<const TokenStream> latest;
  const auto open = [&](const Split& part) {
    const auto before = std::exchange(latest, std::make_shared<const TokenStream>(context, part, vocabulary));
    if (before) require_one_tokenizer(context, before->first_layout(), latest->first_layout());
    opened.format = latest->first_layout().format;
    opened.is_text = latest->is_text();
    return context.group.from_first([&] { return latest->quick_print(); });
  };
  const SplitSpec& trained = context.trained.split;
  if (splits.training && (request.is_for_training || !splits.held_out || context.may_hold_out_as_trained())) {
    const DataFingerprint print = open(*splits.training);
    double fraction = context.settle_holdout(print, [&] { return print.some == trained.print.some; });
    if (fraction == 0 && !splits.held_out && !splits.is_divided && request.held_out_split != "none") {
      context.scores_training_samples = !request.is_for_training && print.whole == trained.print.whole;
      context.fitted.split.fraction = fraction = opened.is_text ? 0.1 : request.is_for_training ? 0 : 1;
    }
    const std::int64_t held = std::llround(std::ceil(fraction * static_cast<double>(latest->size()) - 1e-6));
    if (request.is_for_training) opened.training = part_of(latest, {0, latest->size() - held}, length);
    opened.held_out = part_of(latest, {latest->size() - held, held}, length);
  }
  if (splits.held_out) {
    context.scores_training_samples = open(*splits.held_out).whole == trained.print.whole && !request.is_for_training;
    opened.held_out = part_of(latest, {0, latest->size()}, length);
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
