#include <bitset>
#include <cmath>
#include <iostream>
#include <thread>

#include <fmt/format.h>

#include <ringfuse/comm/backends/host/ring_schedule.hpp>
#include <ringfuse/comm/backends/host/shared_slots.hpp>
#include <ringfuse/core/cpu/device.hpp>

#include "support/array.hpp"
#include "support/collective_checks.hpp"
#include "support/errors.hpp"
#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

using comm::Algorithm;
using comm::Engine;

TEST(RingSchedule, EveryPositionEndsWithEveryPositionsValuesOnce) {
  using Sources = std::bitset<256>;
  for (const int size : {2, 3, 4, 7, 32, 201}) {
    std::vector<std::vector<Sources>> held;
    while (std::ssize(held) < size) held.emplace_back(size, Sources().set(held.size()));
    for (int index = 0; index < comm::host::ring_hop_count(size); ++index) {
      for (int position = 0; position < size; ++position) {
        const int previous = (position + size - 1) % size;
        const comm::host::Hop hop = comm::host::ring_hop(position, size, index);
        ASSERT_EQ(hop.received_chunk, comm::host::ring_hop(previous, size, index).sent_chunk);
        ASSERT_NE(hop.received_chunk, hop.sent_chunk);
        Sources& own = held[position][hop.received_chunk];
        const Sources& arrival = held[previous][hop.received_chunk];
        ASSERT_TRUE(!hop.reduces || (own & arrival).none());
        own = hop.reduces ? own | arrival : arrival;
        ASSERT_TRUE(index != size - 2 || (hop.received_chunk == position && std::cmp_equal(own.count(), size)));
      }
    }
    for (const auto& chunks : held) {
      for (const Sources& chunk : chunks) ASSERT_EQ(chunk.count(), size);
    }
  }
}

/// Uses threads and one buffer, so that ThreadSanitizer can check the accesses.
TEST(SharedSlots, NoSlotIsReadBeforeItIsPostedOrWrittenBeforeItIsReleased) {
  constexpr int ranks = 3;
  constexpr int rounds = 3000;
  std::vector<std::byte> memory(comm::host::SharedSlots::bytes_for(ranks, 8));
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      comm::host::SharedSlots slots(memory.data(), ranks, rank, 8);
      for (int posted = 0, read = 0; read < rounds; std::this_thread::yield()) {
        for (; posted < rounds && slots.can_post(); slots.post())
          *slots.own_slot() = static_cast<std::byte>(posted++ + rank);
        if (!slots.can_read()) continue;
        for (int other = 0; other < ranks; ++other)
          EXPECT_EQ(*slots.slot_of(other), static_cast<std::byte>(read + other));
        slots.release();
        ++read;
      }
    });
  }
}

TEST(Algorithm, SmallMessagesUseDoublingAndLargeOnesTheRing) {
  for (const int positions : {2, 3, 8, 512, 4096}) {
    EXPECT_EQ(comm::ring_or_doubling(positions, comm::small_message_bytes), Algorithm::doubling);
    EXPECT_EQ(comm::ring_or_doubling(positions, std::int64_t{16} << 20), Algorithm::ring);
  }
}

struct Layout {
  std::string name;
  std::vector<int> nodes;
  Algorithm algorithm;
  std::string description;
};

void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.name; }

void run_engines(const std::vector<int>& nodes, comm::EngineOptions options, const std::function<void(Engine&)>& work) {
  options.deadlock_timeout = std::chrono::milliseconds(20);
  const auto on_each = [&](comm::World& world) {
    const auto device = cpu::make_device();
    Engine engine(world, *device, options);
    work(engine);
    barrier(engine);
  };
  run_ranks(static_cast<int>(nodes.size()), on_each, nodes);
}

class Algorithms : public ::testing::TestWithParam<Layout> {};

TEST_P(Algorithms, PassEveryCheckWithTinyChunks) {
  const comm::host::Tuning small{.chunk_bytes = 2048, .channels = 3, .slot_bytes = 1024, .rounds_per_pass = 11};
  run_engines(GetParam().nodes, {.algorithm = GetParam().algorithm, .tuning = small}, [](Engine& engine) {
    EXPECT_EQ(engine.description(), GetParam().description);
    check_all_collectives(engine, 21001);
    check_fp16_extremes(engine);
  });
}

TEST_P(Algorithms, PropagateOneRanksOverflowToAll) {
  run_engines(GetParam().nodes, {.algorithm = GetParam().algorithm}, [](Engine& engine) {
    for (const DType wire : {DType::fp32, DType::fp16, DType::bf16}) {
      for (int culprit = 0; culprit < engine.world().size(); ++culprit) {
        const Numbers own = culprit == engine.world().rank() ? Numbers{INFINITY, NAN, 1} : Numbers{1, 1, 1};
        for (const comm::ReduceOp op : {comm::ReduceOp::average, comm::ReduceOp::max}) {
          const Tensor tensor = tensor_of(engine.device(), {3}, DType::fp32, own);
          const Numbers result = numbers_in(all_reduce(engine, "x", tensor, {.op = op, .wire = wire}).wait());
          EXPECT_TRUE(std::isinf(result[0]) && std::isnan(result[1]) && result[2] == 1);
        }
      }
    }
  });
}

const char* const two_levels = "shared memory and MPI (ring)";

INSTANTIATE_TEST_SUITE_P(
    , Algorithms,
    ::testing::Values(Layout{"alone", {0}, Algorithm::automatic, "MPI (ring)"},
                      Layout{"window_2", {0, 0}, Algorithm::automatic, "shared memory"},
                      Layout{"window_5", {0, 0, 0, 0, 0}, Algorithm::window, "shared memory"},
                      Layout{"nodes_3", {0, 1, 2}, Algorithm::automatic, "MPI (ring)"},
                      Layout{"nodes_3_and_1", {0, 0, 0, 1}, Algorithm::automatic, two_levels},
                      Layout{"nodes_dealt_in_turn", {0, 1, 2, 0, 1, 2, 1}, Algorithm::hierarchical, two_levels},
                      Layout{"ring_4", {0, 1, 0, 1}, Algorithm::ring, "MPI (ring)"},
                      Layout{"doubling_6", {0, 0, 0, 0, 0, 0}, Algorithm::doubling, "MPI (doubling)"}),
    [](const auto& each) { return each.param.name; });

TEST(Algorithm, TheWindowIsRefusedAcrossNodes) {
  const auto work = [](comm::World& world) {
    const auto device = cpu::make_device();
    EXPECT_THAT(error_from<comm::JobError>([&] { Engine(world, *device, {.algorithm = Algorithm::window}); }),
                Says("one node", "hierarchical"));
  };
  run_ranks(2, work, {0, 1});
}

/// The root-mean-square error against the fp64 mean, over that of the mean, for uniform values around a common one.
double relative_error(int ranks, Algorithm algorithm, DType wire) {
  constexpr std::int64_t count = 4096;
  std::vector<Array> inputs;
  const Array common = random_array({count}, 99);
  Array mean({count});
  for (int rank = 0; rank < ranks; ++rank) {
    Array& input = inputs.emplace_back(random_array({count}, rank));
    for (std::int64_t i = 0; i < count; ++i) mean[i] += (input[i] = static_cast<float>(input[i] + common[i])) / ranks;
  }
  Array result;
  run_engines(std::vector<int>(ranks), {.algorithm = algorithm}, [&](Engine& engine) {
    const Tensor own = upload(engine.device(), inputs[engine.world().rank()]);
    all_reduce(engine, "x", own, {.wire = wire}).wait();
    if (engine.world().rank() == 0) result = download(own);
  });
  return distance(result, mean) / distance(mean, Array({count}));
}

/// Prints the table of docs/benchmarks.md. Rounding to nearest errs by at most 2^-11 or 2^-8, and by under half of
/// that on average. The ring's k-th rounding counts k/N in the end, so its N roundings add up to the root of about N/3.
TEST(Precision, OfAnAverageGrowsNoFasterThanItsRoundingsAllow) {
  for (const DType wire : {DType::fp16, DType::bf16}) {
    for (const Algorithm algorithm : {Algorithm::window, Algorithm::doubling, Algorithm::ring}) {
      std::cout << "| " << name_of(wire) << " | " << name_of(algorithm) << " |";
      for (const int ranks : {2, 4, 8, 16, 32}) {
        const double roundings = algorithm == Algorithm::ring ? 1 + ranks / 3.0 : 2;
        const double error = relative_error(ranks, algorithm, wire);
        EXPECT_LT(error, (wire == DType::fp16 ? 0x1p-11 : 0x1p-8) / 2 * std::sqrt(roundings));
        std::cout << fmt::format(" {:.1e} |", error);
      }
      std::cout << '\n';
    }
  }
}

}  // namespace
}  // namespace ringfuse::testing
