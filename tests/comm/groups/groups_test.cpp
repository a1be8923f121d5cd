#include <algorithm>
#include <latch>
#include <map>
#include <numeric>
#include <random>

#include <ringfuse/comm/groups/group_calls.hpp>
#include <ringfuse/comm/groups/launch_order.hpp>
#include <ringfuse/comm/groups/member_statuses.hpp>
#include <ringfuse/core/cpu/host_memory_device.hpp>

#include "support/collective_checks.hpp"
#include "support/errors.hpp"
#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

using GroupPtr = std::shared_ptr<const comm::Group>;

GroupPtr open_all(comm::Engine& engine) {
  std::vector<int> all(engine.world().size());
  std::iota(all.begin(), all.end(), 0);
  return engine.open_group("all", all);
}

void on_a_group(int ranks, const std::function<void(comm::Engine&, const GroupPtr&)>& work,
                const comm::EngineOptions& options = {}) {
  run_ranks(ranks, [&](comm::World& world) {
    cpu::HostMemoryDevice device;
    comm::Engine engine(world, device, options);
    work(engine, open_all(engine));
    engine.leave();
    barrier(engine);
  });
}

comm::GroupOperationPtr submitted(comm::Engine& engine, comm::GroupOperationPtr operation) {
  engine.submit(operation);
  return operation;
}

TEST(Groups, AWaitThatTimesOutNamesTheLateRanksAndCanGoOn) {
  std::latch have_timed_out(2);
  on_a_group(4, [&](comm::Engine& engine, const GroupPtr& group) {
    if (group->member % 2 == 1) have_timed_out.wait();
    const auto operation = submitted(engine, comm::GroupCalls(group).barrier());
    if (group->member % 2 == 0) {
      EXPECT_THAT(error_from<comm::TimeoutError>([&] { engine.wait(*operation, std::chrono::milliseconds(1)); }),
                  Says("the barrier (collective 1 of group 'all')", "rank 1 on", "rank 3 on"));
      have_timed_out.count_down();
    }
    engine.wait(*operation);
  });
}

TEST(Groups, AllThatNeedsARankThatHasShutDownFails) {
  on_a_group(3, [](comm::Engine& engine, const GroupPtr& group) {
    const comm::GroupCalls calls(group);
    const auto last_together = submitted(engine, calls.barrier());
    if (group->member == 1) return;
    const Tensor values = filled(engine, {10000}, 1);
    for (const auto& operation :
         {submitted(engine, calls.broadcast(values, 0)), submitted(engine, calls.barrier()),
          submitted(engine, calls.send(values, 1, 0)), submitted(engine, calls.receive(values, 1, 0))}) {
      EXPECT_THAT(error_from<comm::JobError>([&] { engine.wait(*operation); }), Says("needs rank 1 on", "shut down"));
    }
    engine.wait(*last_together);
  });
}

TEST(Groups, TagsOfClosedGroupsAreUsedAgain) {
  // With this many channels there are tags for only 31 groups.
  on_a_group(2,
             [](comm::Engine& engine, const GroupPtr& /*all*/) {
               for (int round = 0; round < 70; ++round) {
                 const GroupPtr group = open_all(engine);
                 const Tensor value = filled(engine, {1}, round + group->member);
                 engine.wait(*submitted(engine, comm::GroupCalls(group).broadcast(value, 1)));
                 EXPECT_EQ(numbers_in(value)[0], round + 1);
                 engine.close_group(group);
               }
             },
             {.tuning = {.channels = 1024}});
}

TEST(Groups, OnlyAMemberMayOpenOneAndOnlyUntilItIsClosedUseIt) {
  on_a_group(2, [](comm::Engine& engine, const GroupPtr& group) {
    for (const std::vector<int>& ranks : {std::vector{1 - group->member}, {0, 1, 1}, {0, 1, 2}, {}})
      EXPECT_THAT(error_from<InputError>([&] { engine.open_group("wrong", ranks); }), Says("not a valid group"));
    engine.close_group(group);
    EXPECT_THAT(error_from<InputError>([&] { engine.wait(*submitted(engine, comm::GroupCalls(group).barrier())); }),
                Says("has been closed"));
  });
}

/// Ranks propose, learn the results and launch at random times. Any two launch the operations that they share in one
/// order.
TEST(LaunchOrder, IsTheSameOnAllRanks) {
  using Place = comm::LaunchOrder::Place;
  struct Share {
    int rank;
    std::uint64_t key;
    int stage = 0;
    Place place{};
  };
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<Share> shares;
    std::map<std::uint64_t, std::pair<int, std::int64_t>> missing_and_latest;
    for (std::uint64_t key = 0; key < 12; ++key) {
      for (int rank = 0; rank < 4; ++rank) {
        if (random() % 3 == 0) continue;
        shares.push_back({rank, key});
        ++missing_and_latest[key].first;
      }
    }
    std::vector<comm::LaunchOrder> orders(4);
    std::vector<std::vector<Place>> launched(4);
    for (int turn = 0; turn < 100000 && !shares.empty(); ++turn) {
      const auto share = shares.begin() + static_cast<std::ptrdiff_t>(random() % shares.size());
      comm::LaunchOrder& order = orders[share->rank];
      auto& [missing, latest] = missing_and_latest[share->key];
      if (share->stage == 0) {
        share->place = order.propose(share->key);
        latest = std::max(latest, share->place.first);
        --missing;
        ++share->stage;
      } else if (share->stage == 1 && missing == 0) {
        share->place = order.settle(share->place, latest);
        ++share->stage;
      } else if (share->stage == 2 && order.is_next(share->place)) {
        order.remove(share->place);
        launched[share->rank].push_back(share->place);
        shares.erase(share);
      }
    }
    ASSERT_TRUE(shares.empty()) << "seed " << seed;
    for (const std::vector<Place>& places : launched) ASSERT_TRUE(std::ranges::is_sorted(places)) << "seed " << seed;
  }
}

/// In a group of any size, a rank asks few others, and yet somebody finds the late one.
TEST(MemberStatuses, FindALateRankAmongThousands) {
  constexpr int ranks = 1000;
  constexpr int late = 3;
  std::vector<int> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  int finders = 0;
  for (int member = 0; member < ranks; ++member) {
    if (member == late) continue;
    const auto operation =
        comm::GroupCalls(std::make_shared<comm::Group>(comm::Group{5, "all", all, member})).barrier();
    comm::MemberStatuses statuses;
    std::vector<comm::Message> queries;
    statuses.ask(*operation, 1, {}, queries);
    ASSERT_EQ(queries.size(), 32);
    EXPECT_EQ(statuses.findings_for(*operation, comm::MemberStatuses::Clock::time_point(std::chrono::seconds(2)))
                  .silent.size(),
              32);
    for (const comm::Message& query : queries) statuses.handle(query.rank, {5, 1, query.rank == late ? 0 : 1});
    const std::vector<int> found = statuses.findings_for(*operation, {}).late;
    ASSERT_TRUE(found.empty() || found == std::vector{late});
    finders += static_cast<int>(found.size());
  }
  EXPECT_EQ(finders, 32);
}

}  // namespace
}  // namespace ringfuse::testing
