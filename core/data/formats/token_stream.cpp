#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/token_stream.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {

void require_one_tokenizer(const OpenContext& context, const TokenLayout& one, const TokenLayout& other) {
  const bool are_shards = one.format == other.format && one.format == "llm.c shards";
  if ((one.format == "text") == (other.format == "text") && (!are_shards || one.width == other.width)) return;
  io::reject(context.options.path,
             fmt::format("has {}. Name files of one kind with --train-part and --test-part",
                         are_shards ? "shards of 16-bit and of 32-bit tokens" : "both text and tokens"));
}

TokenStream::TokenStream(OpenContext& context, const Split& split, std::int64_t vocabulary, bool has_tokenizer)
    : vocabulary_(vocabulary) {
  layouts_ = context.group.from_rank_0([&] {
    std::vector<TokenLayout> found;
    found.reserve(split.files.size());
    for (const Entry& entry : split.files)
      found.push_back(read_token_layout(context.path_of(entry), entry.kind == FileKind::binary,
                                        context.options.token_bytes, vocabulary, has_tokenizer));
    return found;
  });
  std::vector<io::FileRange> files;
  for (std::size_t index = 0; index < layouts_.size(); ++index) {
    files.push_back({.name = context.path_of(split.files[index])});
    if (is_text() && has_tokenizer) text_files_.push_back({.size = layouts_[index].count, .name = files.back().name});
    starts_.push_back(size() + layouts_[index].count);
    require_one_tokenizer(context, layouts_[0], layouts_[index]);
  }
  files_ = std::make_unique<io::OpenFiles>(std::move(files));
  if (is_text()) vocabulary_ = byte_vocabulary;
}

void TokenStream::replace_text(io::FileRange tokens, std::int64_t width, std::int64_t vocabulary) {
  vocabulary_ = vocabulary;
  layouts_ = {{.count = tokens.size / width, .width = width}};
  starts_ = {0, layouts_[0].count};
  files_ = std::make_unique<io::OpenFiles>(std::vector{std::move(tokens)});
}

DataFingerprint TokenStream::quick_fingerprint() const {
  io::Fingerprint hash;
  std::vector<std::int32_t> tokens;
  const auto add_from = [&](std::int64_t first) {
    tokens.resize(std::min<std::int64_t>(2048, size() - first));
    read(first, tokens);
    hash.add(std::as_bytes(std::span(tokens)));
  };
  add_from(0);
  const std::string start = hash.text();
  for (int block = 1; block < 16; ++block) add_from(size() / 16 * block);
  return {hash.add(std::as_bytes(std::span(&starts_.back(), 1))).text(), fmt::format("{}-{}", start, size())};
}

void TokenStream::read(std::int64_t first, std::span<std::int32_t> tokens) const {
  while (!tokens.empty()) {
    const std::int64_t file = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
    const std::int64_t count = std::min(std::ssize(tokens), starts_[file + 1] - first);
    read_tokens(files_->at(file), layouts_[file], first - starts_[file], tokens.first(count), vocabulary_);
    first += count;
    tokens = tokens.subspan(count);
  }
}

}  // namespace ringfuse::data
