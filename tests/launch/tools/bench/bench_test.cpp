#include <nlohmann/json.hpp>

#include "support/errors.hpp"
#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;

std::vector<nlohmann::json> results_of(int ranks, const std::string& arguments) {
  const Scratch scratch;
  const Ended ended = run(mpirun(ranks, words("bench " + arguments + " --device cpu --json --seconds 0")), scratch);
  EXPECT_EQ(ended.status, 0) << ended.errors;
  std::vector<nlohmann::json> results;
  for (const std::string& line : lines_of(ended.output)) results.push_back(nlohmann::json::parse(line));
  return results;
}

TEST(Bench, ExchangePrintsALineOfJsonForEachWorkloadOnEveryPath) {
  for (const std::string path : {"plan", "named", "grouped"}) {
    const auto results = results_of(3, "exchange --workload tiny,latency --wire bf16 --algorithm ring --path " + path);
    ASSERT_EQ(results.size(), 2);
    EXPECT_TRUE(results[0]["tensors"] == 1000 && results[0]["elements"] == 256000 && results[1]["elements"] == 1);
    EXPECT_TRUE(results[0]["path"] == path && results[0]["wire"] == "bf16" && results[0]["transport"] == "MPI (ring)");
    EXPECT_TRUE(results[0]["repeats"] == 3 && results[0]["median_ms"] >= results[0]["min_ms"] &&
                results[0]["min_ms"] > 0);
  }
}

TEST(Heavy, ExchangeWorkloadsHaveThePublishedModelsSizes) {
  const auto results = results_of(2, "exchange --workload resnet50,gpt2");
  ASSERT_EQ(results.size(), 2);
  EXPECT_TRUE(results[0]["tensors"] == 161 && results[0]["elements"] == 25557032);
  EXPECT_TRUE(results[1]["tensors"] == 148 && results[1]["elements"] == 124439808);
}

TEST(Bench, CollectivesHaveTheBandwidthsOfNcclTests) {
  const std::map<std::string, double> factors{
      {"all-reduce", 1.5}, {"all-gather", 0.75}, {"reduce-scatter", 0.75}, {"broadcast", 1}, {"all-to-all", 0.75}};
  for (const std::string type : {"fp16", "int64"}) {
    const auto results = results_of(4, "collectives --min-bytes 1K --max-bytes 256kib --factor 16 --type " + type);
    ASSERT_EQ(results.size(), 15);
    for (std::size_t row = 0; row < results.size(); ++row) {
      const nlohmann::json& result = results[row];
      const auto bandwidth = result["algorithm_gb_per_s"].get<double>();
      EXPECT_EQ(result["bytes"], 1024 << (4 * (row % 3)));
      EXPECT_NEAR(bandwidth, result["bytes"].get<double>() / result["median_us"].get<double>() / 1000,
                  1e-3 * bandwidth);
      EXPECT_NEAR(result["bus_gb_per_s"].get<double>(), bandwidth * factors.at(result["collective"]), 1e-3 * bandwidth);
    }
  }
}

TEST(Bench, ATableHasEachSizeOnceEvenBelowOneElementForEachRank) {
  const Scratch scratch;
  const Ended ended = run(mpirun(3, words("bench collectives --collective all-gather --min-bytes 1 --max-bytes 32 "
                                          "--factor 2 --seconds 0 --device cpu")),
                          scratch);
  EXPECT_THAT(lines_of(ended.output), ElementsAre(Says("3 ranks on 1 node", "shared memory"), Says("algbw", "busbw"),
                                                  Says(" 12 "), Says(" 24 ")));
}

TEST(Bench, BadUsageGetsOneMessage) {
  const Scratch scratch;
  for (const auto& [arguments, says] : {std::pair("", "bench exchange, bench collectives or bench input"),
                                        {"exchange --workload tiny,", "resnet50, gpt2, tiny, latency"},
                                        {"exchange --lr 1", "belongs to another command"},
                                        {"collectives --max-bytes 9999999G", "64K"},
                                        {"collectives --min-bytes 1G", "above --max-bytes"},
                                        {"collectives --stall-timeout 0.1", "from 1"}}) {
    const Ended ended = run(bare(words(std::string("bench ") + arguments)), scratch);
    EXPECT_EQ(ended.status, 2);
    EXPECT_THAT(ended.messages(), ElementsAre(Says(says)));
  }
}

}  // namespace
}  // namespace ringfuse::testing
