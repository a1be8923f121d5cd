#include <numeric>
#include <random>
#include <set>

#include <ringfuse/launch/tools/doctor/diagnosis.hpp>

#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

using launch::Link;

std::vector<std::vector<Link>> rounds_among(int count) {
  std::vector<int> endpoints(count);
  std::iota(endpoints.begin(), endpoints.end(), 0);
  return launch::link_rounds(endpoints);
}

TEST(Doctor, PairsEachHostWithAllOthersOrSevenOneAtATime) {
  for (int count = 1; count <= 70; ++count) {
    std::set<std::pair<int, int>> measured;
    std::vector<int> sent(count);
    for (const std::vector<Link>& round : rounds_among(count)) {
      std::set<int> busy;
      for (const Link& link : round) {
        ASSERT_TRUE(busy.insert(link.from).second && busy.insert(link.to).second) << count;
        ASSERT_TRUE(measured.emplace(link.from, link.to).second) << count;
        ++sent[link.from];
      }
    }
    EXPECT_THAT(sent, ::testing::Each(::testing::Ge(count <= 8 ? count - 1 : 6))) << count;
    EXPECT_LE(rounds_among(count).size(), 14);
  }
}

/// A rank on each host, whose speeds vary by a tenth.
launch::DoctorResults healthy_hosts(int count, std::mt19937& random) {
  std::uniform_real_distribution<double> noise(0.9, 1.1);
  launch::DoctorResults results;
  for (int host = 0; host < count; ++host)
    results.ranks.push_back({"n" + std::to_string(host), {0}, "cpu", "MPI 4", 1e11 * noise(random)});
  for (const std::vector<Link>& round : rounds_among(count)) {
    for (const Link& link : round) results.between_hosts.push_back({link.from, link.to, 1e9 * noise(random)});
  }
  return results;
}

TEST(Doctor, NamesTheOneBadHostAndNoOther) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 400; ++trial) {
    const int count = 3 + trial % 40;
    launch::DoctorResults results = healthy_hosts(count, random);
    ASSERT_TRUE(launch::diagnose(results, {}).empty());
    const int bad = static_cast<int>(random() % count);
    const auto fault = random() % 5;
    for (Link& link : results.between_hosts) {
      if ((link.from == bad && (fault == 0 || fault == 2)) || (link.to == bad && (fault == 1 || fault == 2)))
        link.bytes_per_s /= 4;
    }
    if (fault == 3) results.ranks[bad].flops_per_s /= 3;
    if (fault == 4) results.ranks[bad].libraries = "MPI 5";
    const std::vector<launch::Finding> findings = launch::diagnose(results, {});
    ASSERT_EQ(findings.size(), fault == 2 ? 2 : 1) << trial;
    for (const launch::Finding& finding : findings) {
      EXPECT_EQ(finding.host, results.ranks[bad].host) << trial;
      EXPECT_EQ(finding.kind, fault < 3 ? "link" : fault == 3 ? "compute" : "libraries");
    }
  }
}

TEST(Doctor, NamesASingleSlowLinkAndAppliesMinGbitToAllLinks) {
  std::mt19937 random(8);
  launch::DoctorResults results = healthy_hosts(4, random);
  EXPECT_THAT(launch::diagnose(results, {.min_gigabits = 100}).at(0).message, Says("below --min-gbit 100"));
  std::ranges::find_if(results.between_hosts, [](const Link& link) {
    return link.from == 1 && link.to == 2;
  })->bytes_per_s = 1.25e7;
  const std::vector<launch::Finding> findings = launch::diagnose(results, {});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].message, Says("from n1 to n2", "100 Mbit/s", "switches"));
}

}  // namespace
}  // namespace ringfuse::testing
