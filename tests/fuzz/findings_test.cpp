#include <random>

#include "fuzz/readers.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

/// Each file is named for what it should give: accepted-... or refused-...
TEST(Fuzzing, WhatOnceBrokeAReaderIsHandled) {
  const Scratch scratch;
  int replayed = 0;
  for (const fs::path& file : fs::directory_iterator(RINGFUSE_SOURCE_DIR "/tests/fuzz/findings")) {
    const std::string outcome = try_reader(read_file(file), scratch.path()) ? "accepted-" : "refused-";
    EXPECT_THAT(file.filename().string(), ::testing::StartsWith(outcome));
    ++replayed;
  }
  EXPECT_GT(replayed, 0);
}

TEST(Fuzzing, RandomDamageIsReadOrRefusedButNothingElse) {
  const Scratch scratch;
  std::mt19937 generator;
  const std::string array = idx_bytes({2, 1, 3}, "abcdef");
  for (const std::string& whole : {"a" + array, "a" + gzip(array), std::string("clabel,a,b\n0,1,2\n1,3,4\n")}) {
    ASSERT_TRUE(try_reader(whole, scratch.path()));
    int refused = 0;
    for (int round = 0; round < 500; ++round) {
      std::string damaged = whole;
      damaged[1 + generator() % (damaged.size() - 1)] = static_cast<char>(generator());
      if (!try_reader(damaged, scratch.path())) ++refused;
    }
    EXPECT_GT(refused, 100);
  }
}

}  // namespace
}  // namespace ringfuse::testing
