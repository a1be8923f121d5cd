#include <algorithm>
#include <bitset>
#include <cmath>
#include <thread>

#include <ringfuse/comm/ring.hpp>
#include <ringfuse/comm/ring_schedule.hpp>
#include <ringfuse/core/cpu/device.hpp>

#include "support/array.hpp"
#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

constexpr std::array wires{DType::fp32, DType::fp16, DType::bf16};

/// What a rank holds of a chunk: whose values are in it, and their mean or sum.
struct Carried {
  std::bitset<256> ranks;
  float value = 0;
};

/// Plays a lap for all ranks in step. Rank r contributes r + 1 to every chunk.
void simulate_lap(int ranks, DType wire) {
  std::vector<std::vector<Carried>> held;
  held.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    held.emplace_back(ranks, Carried{std::bitset<256>().set(rank), static_cast<float>(rank + 1)});
  }
  for (int index = 0; index < comm::hops_in_a_lap(ranks); ++index) {
    for (int rank = 0; rank < ranks; ++rank) {
      const int previous = (rank + ranks - 1) % ranks;
      const comm::Hop hop = comm::ring_hop(rank, ranks, index, wire);
      ASSERT_EQ(hop.received_chunk, comm::ring_hop(previous, ranks, index, wire).sent_chunk);
      ASSERT_NE(hop.received_chunk, hop.sent_chunk);
      Carried& own = held[rank][hop.received_chunk];
      const Carried& arrival = held[previous][hop.received_chunk];
      ASSERT_TRUE(!hop.folds || (own.ranks & arrival.ranks).none());
      own = hop.folds ? Carried{own.ranks | arrival.ranks, hop.fold(arrival.value, own.value)} : arrival;
      ASSERT_EQ(hop.complete, static_cast<int>(own.ranks.count()) == ranks);
    }
  }
  for (const auto& chunks : held) {
    for (const Carried& chunk : chunks) ASSERT_NEAR(chunk.value, (ranks + 1) / 2.0, 1e-5 * ranks);
  }
}

TEST(RingSchedule, EveryRankEndsWithEveryRanksValuesOnce) {
  for (const int ranks : {2, 3, 4, 7, 32, 201}) {
    for (const DType wire : {DType::fp32, DType::fp16}) simulate_lap(ranks, wire);
  }
}

/// Each rank's result of averaging `inputs[rank]`, in small chunks so that there are many laps.
std::vector<Array> average(const std::vector<Array>& inputs, DType wire, const std::vector<int>& nodes = {}) {
  std::vector<Array> results(inputs.size());
  const auto work = [&](comm::World& world) {
    const auto device = cpu::make_device();
    const auto stream = device->make_side_stream();
    const auto ring = comm::make_ring_reducer(world.duplicate_transport(), world.topology().ring_order(), *stream,
                                              {.chunk_size = 16, .laps_in_flight = 3});
    const Tensor values = upload(*device, inputs[world.rank()]);
    ring->start({values.data<float>(), values.size(), wire});
    while (ring->poll() != comm::Reducer::Progress::finished) std::this_thread::yield();
    results[world.rank()] = download(values);
  };
  run_ranks(static_cast<int>(inputs.size()), work, nodes);
  return results;
}

void expect_mean(int ranks, std::int64_t count, DType wire, const std::vector<int>& nodes = {}) {
  SCOPED_TRACE(::testing::Message() << ranks << " ranks, " << count << " values, " << name_of(wire));
  std::vector<Array> inputs;
  Array mean({count});
  for (int rank = 0; rank < ranks; ++rank) {
    inputs.push_back(random_array({count}, rank));
    for (std::int64_t i = 0; i < count; ++i) mean[i] += inputs[rank][i] / ranks;
  }
  const std::vector<Array> results = average(inputs, wire, nodes);
  // Values are below 1, and the rounding at the k-th of N ranks has a weight of k/N in the end.
  const double half_step = wire == DType::fp32 ? 0x1p-23 : (wire == DType::fp16 ? 0x1p-12 : 0x1p-9);
  for (std::int64_t i = 0; i < count; ++i) {
    ASSERT_NEAR(results[0][i], mean[i], half_step * (ranks + 1) / 2);
    ASSERT_EQ(results[0][i], round_to(wire, results[0][i]));
  }
  for (const Array& result : results) ASSERT_EQ(result.values, results[0].values);
}

TEST(Ring, GivesAllRanksTheSameMean) {
  for (const int ranks : {2, 3, 4, 7}) {
    for (const std::int64_t count : {0, 1, 5, 64, 1001}) {
      for (const DType wire : wires) expect_mean(ranks, count, wire);
    }
  }
}

TEST(Ring, WorksOnRanksDealtOutInTurnToUnevenNodes) { expect_mean(5, 300, DType::fp16, {0, 1, 0, 1, 0}); }

TEST(Ring, Fp16LosesNeitherItsLargestValuesNorItsSmallest) {
  const Array extremes({4}, {60000, 65504, 0x1p-24, -0x1p-24});
  for (const Array& result : average(std::vector(8, extremes), DType::fp16)) EXPECT_EQ(result.values, extremes.values);
}

TEST(Ring, OneRanksOverflowReachesAll) {
  for (const DType wire : wires) {
    for (int culprit = 0; culprit < 3; ++culprit) {
      std::vector inputs(3, Array({3}, {1, 1, 1}));
      inputs[culprit].values = {INFINITY, NAN, 1};
      for (const Array& result : average(inputs, wire)) {
        EXPECT_TRUE(std::isinf(result[0]) && std::isnan(result[1]) && result[2] == 1);
      }
    }
  }
}

}  // namespace
}  // namespace ringfuse::testing
