#include <gtest/gtest.h>
#include <sched.h>

#include <ringfuse/core/cpu/cores.hpp>

namespace ringfuse::cpu {
namespace {

int threads_of_first(const std::vector<Cores>& node, std::optional<double> quota = std::nullopt) {
  return fair_thread_count(node[0], node, quota);
}

TEST(Cores, RanksSplitTheCoresThatTheyShare) {
  const Cores six{0, 1, 2, 3, 4, 5};
  EXPECT_EQ(threads_of_first({six}), 6);
  EXPECT_EQ(threads_of_first({six, six, six}), 2);
  EXPECT_EQ(threads_of_first({six, six, six, six}), 1);
  EXPECT_EQ(threads_of_first({six, {6, 7}, {8}}), 6);
  EXPECT_EQ(threads_of_first({six, {4, 5, 6, 7}}), 5);
  EXPECT_EQ(threads_of_first({{0}, {0}, {0}}), 1);
}

TEST(Cores, AContainersQuotaCapsThem) {
  const Cores eight{0, 1, 2, 3, 4, 5, 6, 7};
  EXPECT_EQ(threads_of_first({eight, eight}, 4.0), 2);
  EXPECT_EQ(threads_of_first({eight, eight}, 0.5), 1);
}

TEST(Cores, FollowTheAffinityMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(allowed_cores().size(), 1);
  ASSERT_EQ(sched_setaffinity(0, sizeof before, &before), 0);
}

}  // namespace
}  // namespace ringfuse::cpu
