#include "support/errors.hpp"
#include "support/job.hpp"

// Starts ranks_main.cpp under mpirun.

namespace ringfuse::testing {
namespace {

void expect_to_pass(int ranks, const std::string& arguments, const std::string& transport) {
  const Scratch scratch;
  const Ended ended = run(mpirun(ranks, words(arguments), "ranks"), scratch);
  EXPECT_EQ(ended.status, 0) << ended.output << ended.errors;
  EXPECT_THAT(ended.output, Says(transport));
}

class Conformance : public ::testing::TestWithParam<std::tuple<int, std::string, std::string>> {};

TEST_P(Conformance, OnRealRanks) {
  const auto& [ranks, algorithm, transport] = GetParam();
  expect_to_pass(ranks, "Conform " + algorithm, transport);
}

INSTANTIATE_TEST_SUITE_P(
    , Conformance,
    ::testing::Values(std::tuple(1, "auto", "over"), std::tuple(2, "auto", "shared memory"),
                      std::tuple(3, "auto", "shared memory"), std::tuple(5, "auto", "shared memory"),
                      std::tuple(8, "auto", "shared memory"), std::tuple(8, "ring", "ring"),
                      std::tuple(5, "doubling", "doubling"), std::tuple(3, "mpi", "MPI_Allreduce")),
    [](const auto& each) { return std::get<1>(each.param) + '_' + std::to_string(std::get<0>(each.param)); });

TEST(Heavy, ThirtyTwoRanksConform) { expect_to_pass(32, "Conform", "shared memory"); }
TEST(Heavy, CountsPast31Bits) { expect_to_pass(2, "TakeCountsPast31Bits", "shared memory"); }

TEST(Engine, DestroyedDuringATransferFreesNoBufferThatMpiUses) { expect_to_pass(2, "GiveUp", "PASSED"); }

TEST(CallersMpi, ASessionRunsOnItsCommunicator) { expect_to_pass(5, "WorkOnHalves", "shared memory"); }
TEST(CallersMpi, GetsAllItsCommunicatorsBack) {
  expect_to_pass(1, "FreeEvery", "PASSED");
  expect_to_pass(3, "FreeEvery", "shared memory");
  expect_to_pass(3, "FreeEvery ring", "ring");
}

TEST(CallersMpi, IsRefusedWithoutThreads) { expect_to_pass(1, "RefuseAnMpi", "PASSED"); }

}  // namespace
}  // namespace ringfuse::testing
