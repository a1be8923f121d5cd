#include <algorithm>
#include <exception>
#include <numeric>
#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/text_corpus.hpp>
#include <ringfuse/core/data/datasets/workers.hpp>
#include <ringfuse/core/data/formats/token_pieces.hpp>
#include <ringfuse/core/io/open_files.hpp>

namespace ringfuse::data {
namespace {

constexpr std::int64_t round_bytes_per_thread = 2 << 20;
constexpr std::int64_t max_round_bytes = 64 << 20;
constexpr std::size_t max_round_pieces = 1 << 16;
constexpr std::int64_t max_gather_bytes = 16 << 20;  // Over all ranks.

struct PiecePlace {
  std::size_t file = 0;
  std::int64_t offset = 0;
  std::int64_t bytes_before = 0;  ///< In its round.
};

struct EncodedPieces {
  std::string tokens;
  std::int64_t dropped_bytes = 0;
};

template <class Stored>
std::string packed_as(const std::vector<std::int32_t>& ids) {
  const std::vector<Stored> stored(ids.begin(), ids.end());
  return {reinterpret_cast<const char*>(stored.data()), stored.size() * sizeof(Stored)};
}

class CorpusEncoder {
 public:
  CorpusEncoder(RankGroup& group, const std::vector<io::FileRange>& files, const TextEncoding& encoding)
      : group_(group),
        files_(files),
        open_files_(files),
        encoding_(encoding),
        workers_(encoding.threads, encoding.on_thread_start),
        encoders_(encoding.threads) {
    for (const std::string& each : group.gather(io::encode(encoding.threads)))
      threads_before_.push_back(threads_before_.back() + io::decode<int>(each));
    for (const io::FileRange& file : files) text_bytes_ += file.size;
  }

  std::int64_t text_bytes() const { return text_bytes_; }
  bool is_done() const { return next_.file == files_.size(); }

  /// Encodes this rank's share of the next round.
  EncodedPieces encode_round() {
    const std::vector<PiecePlace> places = next_own_pieces();
    std::vector<EncodedPieces> pieces(places.size());
    std::vector<std::exception_ptr> errors(places.size());
    workers_.run(std::ssize(places), [&](std::int64_t index, int worker) {
      try {
        pieces[index] = encode_piece(places[index], encoders_[worker]);
      } catch (const std::exception&) {
        errors[index] = std::current_exception();
      }
    });
    EncodedPieces all;
    for (std::size_t index = 0; index < pieces.size(); ++index) {
      if (errors[index]) std::rethrow_exception(errors[index]);
      all.tokens += pieces[index].tokens;
      all.dropped_bytes += pieces[index].dropped_bytes;
    }
    return all;
  }

 private:
  /// Each rank takes consecutive pieces, in proportion to its threads.
  std::vector<PiecePlace> next_own_pieces() {
    const std::int64_t threads = threads_before_.back();
    const std::int64_t wanted = std::min(threads * round_bytes_per_thread, max_round_bytes);
    std::vector<PiecePlace> round;
    for (next_.bytes_before = 0; !is_done() && next_.bytes_before < wanted && round.size() < max_round_pieces;) {
      const std::int64_t bytes = std::min(text_piece_bytes, files_[next_.file].size - next_.offset);
      if (bytes > 0) round.push_back(next_);
      next_.bytes_before += bytes;
      next_.offset += bytes;
      if (next_.offset == files_[next_.file].size) next_ = {next_.file + 1, 0, next_.bytes_before};
    }
    std::erase_if(round, [&](const PiecePlace& place) {
      const std::int64_t thread = place.bytes_before * threads / next_.bytes_before;
      return thread < threads_before_[group_.rank()] || thread >= threads_before_[group_.rank() + 1];
    });
    return round;
  }

  EncodedPieces encode_piece(const PiecePlace& place, std::optional<text::Encoder>& encoder) {
    const io::FileRange file = open_files_.at(place.file);
    if (file.size != files_[place.file].size)
      io::reject_damaged(file.name, "has another size than on rank 0, or than when the job started");
    const text::Tokenizer& tokenizer = *encoding_.tokenizer;
    const TextPiece piece = read_text_piece(file, place.offset, tokenizer);
    if (!encoder) encoder.emplace(tokenizer, text_bytes_ / threads_before_.back());
    std::vector<std::int32_t> ids;
    encoder->encode(piece.text, piece.follows_cut, ids);
    const std::int64_t width = encoding_.token_bytes();
    return {width == 1   ? packed_as<std::uint8_t>(ids)
            : width == 2 ? packed_as<std::uint16_t>(ids)
                         : packed_as<std::uint32_t>(ids),
            tokenizer.count_dropped_bytes(piece.text)};
  }

  RankGroup& group_;
  const std::vector<io::FileRange>& files_;
  io::OpenFiles open_files_;
  const TextEncoding& encoding_;
  Workers workers_;
  std::vector<std::optional<text::Encoder>> encoders_;  ///< One for each worker, made on its own thread.
  std::vector<std::int64_t> threads_before_{0};         ///< Each rank, and the end.
  std::int64_t text_bytes_ = 0;
  PiecePlace next_;
};

/// Collective. Gives the sink the tokens of all ranks, and returns their size in bytes.
std::int64_t exchange_tokens(RankGroup& group, const std::string& own, const TokenSink& sink) {
  std::vector<std::size_t> sizes;
  for (const std::string& each : group.gather(io::encode(own.size()))) sizes.push_back(io::decode<std::size_t>(each));
  const std::size_t slice = std::max<std::int64_t>(max_gather_bytes / group.size(), 4096);
  std::vector<std::string> tokens(sizes.size());
  for (std::size_t start = 0; start < std::ranges::max(sizes); start += slice) {
    const std::vector<std::string> slices = group.gather(own.substr(std::min(start, own.size()), slice));
    for (std::size_t rank = 0; sink && rank < slices.size(); ++rank) tokens[rank] += slices[rank];
  }
  if (sink) std::ranges::for_each(tokens, std::cref(sink));
  return static_cast<std::int64_t>(std::reduce(sizes.begin(), sizes.end()));
}

}  // namespace

std::int64_t TextEncoding::token_bytes() const {
  const std::int64_t ids = tokenizer->vocabulary_size();
  return ids <= 1 << 8 ? 1 : ids <= 1 << 16 ? 2 : 4;
}

std::int64_t encode_corpus(OpenContext& context, const std::vector<io::FileRange>& files, const TextEncoding& encoding,
                           const TokenSink& sink) {
  RankGroup& group = context.group;
  CorpusEncoder encoder(group, files, encoding);
  std::int64_t token_bytes = 0;
  std::int64_t own_dropped = 0;
  while (!encoder.is_done()) {
    const EncodedPieces own = encoder.encode_round();
    token_bytes += exchange_tokens(group, own.tokens, sink);
    own_dropped += own.dropped_bytes;
  }
  std::int64_t dropped = 0;
  for (const std::string& each : group.gather(io::encode(own_dropped))) dropped += io::decode<std::int64_t>(each);
  if (dropped > 0) {
    context.warnings.push_back(
        fmt::format("the tokenizer has no token for {} of the {} bytes in {}, which are left out, as in transformers",
                    dropped, encoder.text_bytes(), files.size() == 1 ? files[0].name : context.options.path));
  }
  return token_bytes / encoding.token_bytes();
}

}  // namespace ringfuse::data
