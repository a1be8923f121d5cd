#include <algorithm>
#include <map>
#include <random>
#include <set>

#include <ringfuse/launch/tools/run/host_pool.hpp>

#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

namespace supervisor = launch::supervisor;
using supervisor::Hosts;

TEST(HostLists, AreReadAsPeopleWriteThem) {
  const Hosts two{{"a", 4}, {"b.cluster", 2}};
  EXPECT_EQ(supervisor::parse_host_list("a:4, b.cluster", 2), two);
  EXPECT_EQ(supervisor::parse_host_list("a,b.cluster,a,", 2), two);
  EXPECT_EQ(
      supervisor::parse_hostfile("\xEF\xBB\xBF# ours\r\na  slots=4 max_slots=8 # big\r\n\r\nb.cluster\r\nb.cluster", 1),
      two);
  EXPECT_EQ(supervisor::parse_discovered_hosts("a:4\nb.cluster\na:4\nc:0\n", 2), two);
  for (const std::string bad : {"a:x", "a:-1", ":4", "-oProxyCommand=x", "a;b", "a b", "a:99999999999"})
    EXPECT_THAT(error_from<InputError>([&] { supervisor::parse_host_list(bad, 1); }), Says("is not a host")) << bad;
}

TEST(HostLists, ExpandAsScontrolDoes) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(supervisor::expand_node_list("gpu[08-10,7],login"), (Names{"gpu08", "gpu09", "gpu10", "gpu7", "login"}));
  EXPECT_EQ(supervisor::expand_node_list("r[1-2]n[9-10]"), (Names{"r1n9", "r1n10", "r2n9", "r2n10"}));
  for (const std::string bad : {"a[1", "a]1[", "a[3-1]", "a[x]", "a[1-999999999]"})
    EXPECT_THROW(supervisor::expand_node_list(bad), InputError) << bad;
}

TEST(HostPool, TakesASpareForAHostThatIsGoneOrFailsAgain) {
  supervisor::HostPool pool;
  pool.offer({{"a", 2}, {"b", 2}, {"c", 2}});
  pool.count_failure("a", 1);
  EXPECT_EQ(pool.place(3, 3), (Hosts{{"a", 2}, {"b", 1}}));
  pool.count_failure("a", 2);
  EXPECT_EQ(pool.place(3, 3), (Hosts{{"b", 2}, {"c", 1}}));
  pool.count_failure("b", 3);
  pool.set_gone("b", true);
  EXPECT_EQ(pool.place(2, 3), (Hosts{{"c", 2}}));
  EXPECT_EQ(pool.place(3, 3), (Hosts{{"a", 1}, {"c", 2}}));
  EXPECT_EQ(pool.place(5, 5), Hosts());

  pool.forgive_before(2.5);
  EXPECT_EQ(pool.place(2, 6), (Hosts{{"a", 2}, {"c", 2}}));
  pool.offer({{"c", 2}, {"a", 2}});
  pool.offer({{"b", 2}, {"c", 2}, {"a", 2}});
  EXPECT_EQ(pool.place(2, 6), (Hosts{{"a", 2}, {"c", 2}, {"b", 2}}));
}

TEST(HostPool, LeavesOutTheHostWithTheMostDeadLinks) {
  supervisor::HostPool pool;
  pool.offer({{"a", 1}, {"b", 1}, {"c", 1}});
  pool.count_dead_link({"a", "b"}, 1);
  EXPECT_EQ(pool.place(2, 3), (Hosts{{"a", 1}, {"c", 1}}));
  pool.count_dead_link({"a", "c"}, 2);
  EXPECT_EQ(pool.place(2, 3), (Hosts{{"b", 1}, {"c", 1}}));
  EXPECT_EQ(pool.place(3, 3).size(), 3U);
  pool.forgive_before(1.5);
  EXPECT_EQ(pool.place(2, 3), (Hosts{{"a", 1}, {"b", 1}}));
  pool.set_gone("a", true);
  EXPECT_EQ(pool.place(1, 3), (Hosts{{"b", 1}, {"c", 1}}));
}

TEST(HostPool, UsesBothEndsOfADeadLinkOnlyIfItMust) {
  std::mt19937 random(7);
  for (int round = 0; round < 1000; ++round) {
    Hosts hosts(2 + random() % 7);
    for (std::size_t index = 0; index < hosts.size(); ++index)
      hosts[index] = {std::to_string(index), static_cast<int>(1 + random() % 3)};
    supervisor::HostPool pool;
    pool.offer(hosts);
    std::set<supervisor::Link> links;
    for (std::size_t count = random() % 6; count > 0; --count) {
      const std::size_t last = 1 + random() % (hosts.size() - 1);
      links.emplace(hosts[random() % last].name, hosts[last].name);
    }
    for (const supervisor::Link& link : links) pool.count_dead_link(link, 0);
    const Hosts placement = pool.place(1, 100);
    const auto is_used = [&](const std::string& name) {
      return std::ranges::count(placement, name, &supervisor::Host::name) > 0;
    };
    ASSERT_LE(hosts.size() - placement.size(), links.size());
    for (const auto& [first, second] : links) ASSERT_FALSE(is_used(first) && is_used(second));
    ASSERT_EQ(pool.place(supervisor::total_slots(hosts), 100), hosts);
  }
}

TEST(HostPool, PlacesAsManyRanksAsTheSoundHostsHoldAndNoneOnALostOne) {
  std::mt19937 random(24);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int round = 0; round < 2000; ++round) {
    Hosts hosts(1 + below(6));
    for (std::size_t index = 0; index < hosts.size(); ++index) hosts[index] = {std::to_string(index), 1 + below(4)};
    supervisor::HostPool pool;
    pool.offer(hosts);
    std::map<std::string, int> room;
    std::set<std::string> unsound;
    int sound_slots = 0;
    for (const supervisor::Host& host : hosts) {
      const int failures = below(4);
      for (int failure = 0; failure < failures; ++failure) pool.count_failure(host.name, 0);
      const bool is_gone = below(4) == 0;
      pool.set_gone(host.name, is_gone);
      room[host.name] = is_gone ? 0 : host.slots;
      if (failures > 1) unsound.insert(host.name);
      sound_slots += failures > 1 ? 0 : room[host.name];
    }
    const int fewest = 1 + below(10);
    const int most = fewest + below(10);
    const Hosts placement = pool.place(fewest, most);
    const int ranks = supervisor::total_slots(placement);
    ASSERT_EQ(placement.empty(), pool.live_slots() < fewest);
    ASSERT_TRUE(placement.empty() || (ranks >= fewest && ranks <= most));
    ASSERT_TRUE(sound_slots < fewest || ranks == std::min(sound_slots, most));
    for (const supervisor::Host& host : placement) {
      ASSERT_LE(host.slots, room[host.name]);
      ASSERT_TRUE(sound_slots < fewest || !unsound.contains(host.name));
    }
  }
}

}  // namespace
}  // namespace ringfuse::testing
