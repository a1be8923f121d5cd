#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include <ringfuse/core/data/formats/token_file.hpp>
#include <ringfuse/core/data/tokens.hpp>
#include <ringfuse/core/io/extent.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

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

/// The files of a part, one after the other.
class TokenStream {
 public:
  TokenStream(Opening& opening, const Part& part, std::int64_t vocabulary) : vocabulary_(vocabulary) {
    const std::vector<TokenLayout> layouts = opening.crew.from_first([&] {
      std::vector<TokenLayout> found;
      found.reserve(part.files.size());
      for (const Entry& entry : part.files)
        found.push_back(read_token_layout(opening.path_of(entry), entry.kind == Entry::Kind::binary));
      return found;
    });
    for (std::size_t index = 0; index < layouts.size(); ++index) {
      files_.emplace_back(opening.path_of(part.files[index]), layouts[index]);
      starts_.push_back(size() + layouts[index].count);
    }
    first_layout_ = layouts[0];
    if (is_text()) vocabulary_ = byte_vocabulary;
  }

  std::int64_t size() const { return starts_.back(); }
  const char* format() const { return first_layout_.format(); }
  bool is_text() const { return first_layout_.width == 1; }

  void read(std::int64_t first, std::span<std::int32_t> tokens) const {
    while (!tokens.empty()) {
      const std::int64_t file = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
      const std::int64_t count = std::min(std::ssize(tokens), starts_[file + 1] - first);
      files_[file].read(first - starts_[file], tokens.first(count), vocabulary_);
      first += count;
      tokens = tokens.subspan(count);
    }
  }

 private:
  std::int64_t vocabulary_;
  std::deque<TokenFile> files_;
  std::vector<std::int64_t> starts_{0};
  TokenLayout first_layout_;
};

std::unique_ptr<Dataset> part_of(const std::shared_ptr<const TokenStream>& stream, Range tokens, std::int64_t length) {
  if (tokens.size <= length) return nullptr;
  return std::make_unique<TokenDataset>(std::bind_front(&TokenStream::read, stream), tokens, length);
}

/// Where the held-out tokens start, if no part of their own has them.
std::int64_t split_of(const TokenStream& stream, const Opening& opening) {
  const Request& request = opening.request;
  if (request.held_out_fraction)
    return stream.size() -
           std::llround(std::ceil(*request.held_out_fraction * static_cast<double>(stream.size()) - 1e-6));
  if (opening.parts.is_divided || request.held_out_part == "none") return stream.size();
  return stream.is_text() ? stream.size() * 9 / 10 : request.is_for_training ? stream.size() : 0;
}

}  // namespace

TokenParts open_tokens(Opening& opening, std::int64_t length, std::int64_t vocabulary) {
  const Parts& parts = opening.parts;
  TokenParts opened;
  const auto open = [&](const Part& part) {
    auto stream = std::make_shared<const TokenStream>(opening, part, vocabulary);
    if (!opened.format.empty() && opened.is_text != stream->is_text()) {
      io::refuse(opening.request.path,
                 "has text in one part and tokens in the other. Name two of a kind with "
                 "--train-part and --test-part");
    }
    opened.format = stream->format();
    opened.is_text = stream->is_text();
    return stream;
  };
  if (parts.held_out) {
    const auto stream = open(*parts.held_out);
    opened.held_out = part_of(stream, {0, stream->size()}, length);
  }
  if (parts.training && (opening.request.is_for_training || !parts.held_out)) {
    const auto stream = open(*parts.training);
    const std::int64_t split = parts.held_out ? stream->size() : split_of(*stream, opening);
    if (opening.request.is_for_training) opened.training = part_of(stream, {0, split}, length);
    if (!parts.held_out) opened.held_out = part_of(stream, {split, stream->size() - split}, length);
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
