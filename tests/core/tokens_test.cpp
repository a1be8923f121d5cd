#include <numeric>

#include <ringfuse/core/data/tokens.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

using Ids = std::vector<std::int32_t>;
using namespace std::string_literals;

/// The inputs and the labels.
std::pair<Ids, Ids> sample_of(const data::Dataset& dataset, std::int64_t index) {
  Ids inputs(dataset.layout().input[0]);
  Ids labels(inputs.size());
  dataset.read(index, std::as_writable_bytes(std::span(inputs)), labels);
  return {inputs, labels};
}

TEST(Tokens, TextIsCutAtNineTenthsAndItsLabelsAreOneLater) {
  const Scratch scratch;
  std::string text(119, 0);
  std::iota(text.begin(), text.end(), static_cast<char>(130));
  const data::TokenParts parts = data::open_text(write_file(scratch / "text", text), 2);
  EXPECT_EQ(parts.training->size(), 53);  // Of 107 bytes.
  EXPECT_EQ(sample_of(*parts.training, 52), std::pair(Ids{234, 235}, Ids{235, 236}));
  EXPECT_EQ(parts.held_out->size(), 5);
  EXPECT_EQ(sample_of(*parts.held_out, 0), std::pair(Ids{237, 238}, Ids{238, 239}));
  EXPECT_TRUE(data::open_text(scratch / "text", 11).held_out && !data::open_text(scratch / "text", 12).held_out);
  EXPECT_FALSE(data::open_text(write_file(scratch / "empty", ""), 1).training);
}

TEST(Tokens, WhatIsNotTextIsRefused) {
  const Scratch scratch;
  const auto refusal_of = [&](const std::string& contents) {
    return error_from<InputError>([&] { data::open_text(write_file(scratch / "plays", contents), 1); });
  };
  EXPECT_THAT(refusal_of("\xFF\xFEt\0o\0"s), Says("plays", "UTF-16", "iconv"));
  EXPECT_THAT(refusal_of(gzip("to be")), Says("gzipped"));
  EXPECT_THAT(refusal_of("t\0o\0"s), Says("not text", "train.bin"));
}

TEST(Tokens, TokenFilesAreCheckedAgainstTheVocabulary) {
  const Scratch scratch;
  write_file(scratch / "train.bin", "\x01\x00\x50\xC4\x00\x01"s);
  const data::TokenParts parts = data::open_token_files(scratch.path(), 2, 50257);
  EXPECT_EQ(sample_of(*parts.training, 0), std::pair(Ids{1, 50256}, Ids{50256, 256}));
  EXPECT_FALSE(parts.held_out);
  EXPECT_THAT(error_from<InputError>([&] { data::open_token_files(scratch.path(), 2, 50256).training->fingerprint(); }),
              Says("train.bin: token 1", "50256", "--vocabulary"));
  write_file(scratch / "val.bin", "odd");
  EXPECT_THAT(error_from<InputError>([&] { data::open_token_files(scratch.path(), 2, 50257); }),
              Says("val.bin has 3 bytes"));
}

TEST(Tokens, TheFingerprintFollowsTheTokensAndNotTheirFormat) {
  const Scratch scratch;
  write_file(scratch / "train.bin", "a\0b\0c\0"s);
  const std::string of_numbers = data::open_token_files(scratch.path(), 1, 256).training->fingerprint();
  EXPECT_EQ(data::open_text(write_file(scratch / "same", "abcd"), 1).training->fingerprint(), of_numbers);
  EXPECT_NE(data::open_text(write_file(scratch / "other", "abbd"), 1).training->fingerprint(), of_numbers);
}

TEST(Tokens, SyntheticOnesCoverTheVocabulary) {
  const auto [inputs, labels] = sample_of(*data::make_synthetic_tokens(3, 500, 7, Random(1)), 2);
  EXPECT_TRUE(std::ranges::min(inputs) == 0 && std::ranges::max(inputs) == 6);
  EXPECT_TRUE(std::equal(inputs.begin() + 1, inputs.end(), labels.begin()));
}

}  // namespace
}  // namespace ringfuse::testing
