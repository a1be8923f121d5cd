#include <ringfuse/core/cpu/device.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"
#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

using comm::JobError;
using comm::World;
using ::testing::ElementsAre;

TEST(World, KnowsItsNodes) {
  const auto work = [](World& world) {
    EXPECT_EQ(world.topology().node_count(), 2);
    EXPECT_EQ(world.local_rank(), (std::array{0, 0, 1, 1, 2}).at(world.rank()));
    EXPECT_EQ(world.local_ranks(), (world.rank() % 2 == 0 ? std::vector{0, 2, 4} : std::vector{1, 3}));
    EXPECT_THAT(world.topology().group_by_node(std::array{0, 1, 3, 4}),
                ElementsAre(ElementsAre(0, 4), ElementsAre(1, 3)));
    EXPECT_EQ(world.name_of(3), "rank 3 on node12");
  };
  run_ranks(5, work, {7, 12, 7, 12, 7});
}

TEST(World, BroadcastsTextAndTensorsFromAnyRank) {
  run_ranks(3, [](World& world) {
    EXPECT_EQ(world.broadcast(std::string(world.rank(), 'x'), 2), "xx");
    const auto device = cpu::make_device();
    const Tensor tensor = upload(*device, random_array({300001}, world.rank()));
    world.broadcast(tensor, 1);
    EXPECT_EQ(download(tensor).values, random_array({300001}, 1).values);
  });
}

TEST(World, GathersListsOfAnyLength) {
  run_ranks(3, [](World& world) {
    EXPECT_THAT(world.all_gather_lists(std::vector<int>(world.rank(), world.rank())),
                ElementsAre(ElementsAre(), ElementsAre(1), ElementsAre(2, 2)));
  });
}

TEST(World, AllRanksThrowTheFirstFailingRanksErrorAndGoOn) {
  run_ranks(4, [](World& world) {
    try {
      world.run_and_sync_errors([&] {
        if (world.rank() == 2) throw InputError("no such file");
        if (world.rank() == 3) throw Error("something else");
      });
      ADD_FAILURE() << "no error";
    } catch (const JobError& error) {
      EXPECT_STREQ(error.what(), "rank 2 on node0: no such file");
      EXPECT_TRUE(error.is_bad_input());
    }
    EXPECT_THAT(world.all_gather(world.rank()), ElementsAre(0, 1, 2, 3));
  });
}

TEST(World, NamesTheFirstSettingThatDiffers) {
  run_ranks(3, [](World& world) {
    const auto error_of = [&](const comm::Settings& of_rank_2) {
      const comm::Settings usual{{"wire", "fp16"}, {"note", ""}};
      return error_from<JobError>([&] { world.require_same(world.rank() == 2 ? of_rank_2 : usual); });
    };
    EXPECT_EQ(error_of({{"wire", "fp16"}, {"note", ""}}), "no error");
    EXPECT_THAT(error_of({{"wire", "bf16"}, {"note", "x"}}),
                Says("on wire", "rank 0 on node0 has fp16", "rank 2 on node0 has bf16"));
    EXPECT_THAT(error_of({{"wire", "fp16"}}), Says("has note = ", "rank 2 on node0 has nothing"));
  });
}

}  // namespace
}  // namespace ringfuse::testing
