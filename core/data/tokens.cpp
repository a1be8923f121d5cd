#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/data/tokens.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;

class TokenDataset : public Dataset {
 public:
  TokenDataset(std::int64_t tokens, std::int64_t length) : tokens_(tokens), length_(length) {}

  std::int64_t size() const final { return (tokens_ - 1) / length_; }
  SampleLayout layout() const final { return {{length_}, DType::int32, {length_}}; }

  void read(std::int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const final {
    read_tokens(index * length_, labels);
    std::memcpy(input.data(), labels.data(), input.size());
    read_tokens(index * length_ + 1, labels);
  }

  /// Of the stream, so the length of a sample does not change it.
  std::string fingerprint() const final {
    constexpr std::int64_t piece = 1 << 16;
    const std::int64_t stride = piece * divide_up(tokens_ * size_of(DType::int32), fingerprint_bytes);
    io::Fingerprint print;
    std::vector<std::int32_t> tokens;
    for (std::int64_t first = 0; first < tokens_; first += stride) {
      tokens.resize(std::min(piece, tokens_ - first));
      read_tokens(first, tokens);
      print.add(std::as_bytes(std::span(tokens)));
    }
    return print.text();
  }

 private:
  virtual void read_tokens(std::int64_t first, std::span<std::int32_t> tokens) const = 0;

  std::int64_t tokens_;
  std::int64_t length_;
};

template <class Stored>
class StoredTokens final : public TokenDataset {
 public:
  StoredTokens(fs::path path, io::Bytes bytes, std::int64_t length, std::int64_t vocabulary)
      : TokenDataset(std::ssize(bytes.view) / std::int64_t{sizeof(Stored)}, length),
        path_(std::move(path)),
        bytes_(std::move(bytes)),
        vocabulary_(vocabulary) {}

 private:
  void read_tokens(std::int64_t first, std::span<std::int32_t> tokens) const override {
    std::copy_n(reinterpret_cast<const Stored*>(bytes_.view.data()) + first, tokens.size(), tokens.begin());
    const std::int32_t largest = std::ranges::max(tokens);
    if (largest < vocabulary_) return;
    throw InputError(
        fmt::format("{}: token {} has the value {}, but the vocabulary has {} (0 to {}). Pass a larger --vocabulary, "
                    "or use weights that were made for these tokens",
                    path_.string(), first + (std::ranges::find(tokens, largest) - tokens.begin()), largest, vocabulary_,
                    vocabulary_ - 1));
  }

  fs::path path_;
  io::Bytes bytes_;
  std::int64_t vocabulary_;
};

class SyntheticTokens final : public TokenDataset {
 public:
  SyntheticTokens(std::int64_t size, std::int64_t length, std::int64_t vocabulary, Random random)
      : TokenDataset(size * length + 1, length), vocabulary_(vocabulary), random_(random) {}

 private:
  void read_tokens(std::int64_t first, std::span<std::int32_t> tokens) const override {
    for (std::int32_t& token : tokens)
      token = static_cast<std::int32_t>((random_.bits(first++) >> 32U) * vocabulary_ >> 32U);
  }

  std::uint64_t vocabulary_;
  Random random_;
};

template <class Stored>
std::unique_ptr<Dataset> part_of(const fs::path& path, const io::Bytes& bytes, std::int64_t length,
                                 std::int64_t vocabulary) {
  if (std::ssize(bytes.view) / std::int64_t{sizeof(Stored)} <= length) return nullptr;
  return std::make_unique<StoredTokens<Stored>>(path, bytes, length, vocabulary);
}

/// Such a file would train without complaint, and teach the model nothing that was meant.
void refuse_unless_text(const fs::path& file, std::string_view text) {
  const auto refuse = [&](std::string_view fault) { throw InputError(fmt::format("{} {}", file.string(), fault)); };
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    refuse("is UTF-16. Convert it, as with iconv -f UTF-16 -t UTF-8");
  if (text.starts_with("\x1F\x8B")) refuse("is gzipped. Unpack it first");
  if (text.substr(0, 1U << 16U).find('\0') != std::string_view::npos) {
    refuse("is not text: it has a zero byte. Name a text file, or the folder that holds train.bin and val.bin");
  }
}

std::unique_ptr<Dataset> open_token_file(const fs::path& file, std::int64_t length, std::int64_t vocabulary) {
  std::error_code unknown;
  if (fs::symlink_status(file, unknown).type() == fs::file_type::not_found) return nullptr;
  const io::Bytes bytes = io::map_file(file);
  if (bytes.view.size() % 2 != 0) {
    throw InputError(fmt::format("{} has {} bytes, which is no whole number of 16-bit tokens. Copy or write it again",
                                 file.string(), bytes.view.size()));
  }
  return part_of<std::uint16_t>(file, bytes, length, vocabulary);
}

}  // namespace

TokenParts open_text(const fs::path& file, std::int64_t length) {
  const io::Bytes all = io::map_file(file);
  refuse_unless_text(file, all.text());
  const std::size_t split = all.view.size() * 9 / 10;
  return {part_of<std::uint8_t>(file, {all.owner, all.view.first(split)}, length, byte_vocabulary),
          part_of<std::uint8_t>(file, {all.owner, all.view.subspan(split)}, length, byte_vocabulary)};
}

TokenParts open_token_files(const fs::path& folder, std::int64_t length, std::int64_t vocabulary) {
  return {open_token_file(folder / "train.bin", length, vocabulary),
          open_token_file(folder / "val.bin", length, vocabulary)};
}

std::unique_ptr<Dataset> make_synthetic_tokens(std::int64_t size, std::int64_t length, std::int64_t vocabulary,
                                               Random random) {
  return std::make_unique<SyntheticTokens>(size, length, vocabulary, random);
}

}  // namespace ringfuse::data
