#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/groups/call_check.hpp>
#include <ringfuse/core/io/encoding.hpp>

namespace ringfuse::comm {
namespace {

/// Hashes are below this, so that the sum of millions does not overflow.
constexpr std::int64_t hash_range = std::int64_t{1} << 40;

std::int64_t short_hash(std::string_view bytes) {
  return static_cast<std::int64_t>(std::hash<std::string_view>()(bytes) % hash_range);
}

std::int64_t hash_of_call(const GroupOperation& operation) {
  const Signature& signature = operation.signature;
  const Signature without_shapes{signature.collective, signature.arithmetic, signature.on_gpu, signature.root, {}};
  return short_hash(io::encode(without_shapes) + io::encode(operation.lengths) + (operation.closes_group ? "end" : ""));
}

/// Adds a hash of each block that it sends, and subtracts one of each that it expects. Over all members they cancel.
std::int64_t balance_of_counts(const GroupOperation& operation) {
  if (operation.signature.collective != Collective::all_to_all) return 0;
  const auto hash_of_block = [](std::array<std::int64_t, 3> block) {
    return short_hash({reinterpret_cast<const char*>(block.data()), sizeof block});
  };
  const int own = operation.group->member;
  std::int64_t balance = 0;
  for (int other = 0; other < operation.group->size(); ++other) {
    balance += hash_of_block({own, other, operation.work.send_counts[other]}) -
               hash_of_block({other, own, operation.work.receive_counts[other]});
  }
  return balance % hash_range;
}

struct CallReport {
  std::int64_t hash = 0;
  std::string call;
  std::string wrong_count;

  static auto fields(auto& self) { return std::tie(self.hash, self.call, self.wrong_count); }
};

Task gather_reports(Backend& host, int members, const CallReport& own, std::vector<CallReport>& all) {
  const std::string sent = io::encode(own);
  const std::int64_t length = std::ssize(sent);
  std::vector<std::int64_t> lengths(members);
  Work work{Collective::all_gather, {DType::int64}, {{&length, lengths.data(), 1}}};
  work.receive_counts.assign(members, 1);
  co_await host.run(work);
  std::string received(std::accumulate(lengths.begin(), lengths.end(), std::int64_t{0}), '\0');
  work = {Collective::all_gather, {DType::uint8}, {{sent.data(), received.data(), length}}, {}, lengths};
  co_await host.run(work);
  std::string_view rest = received;
  for (const std::int64_t each : lengths) {
    all.push_back(io::decode<CallReport>(rest.substr(0, each)));
    rest.remove_prefix(each);
  }
}

Task find_wrong_count(Backend& host, const GroupOperation& operation, const RankNames& names, std::string& text) {
  const Group& group = *operation.group;
  std::vector<std::int64_t> coming(group.size());
  const std::vector<std::int64_t> ones(group.size(), 1);
  const Work work{Collective::all_to_all,
                  {DType::int64},
                  {{operation.work.send_counts.data(), coming.data(), group.size()}},
                  ones,
                  ones};
  co_await host.run(work);
  const auto [sent, expected] = std::ranges::mismatch(coming, operation.work.receive_counts);
  if (sent == coming.end()) co_return;
  text = fmt::format("{} sends {} elements to {}, which expects {}", names(group.ranks[sent - coming.begin()]), *sent,
                     names(group.ranks[group.member]), *expected);
}

/// Sets a member with the most common call beside the first that differs from it.
std::string describe_difference(const Group& group, const std::vector<CallReport>& reports, const RankNames& names) {
  std::map<std::int64_t, int> votes;
  for (const CallReport& report : reports) ++votes[report.hash];
  const auto usual = std::ranges::max_element(reports, {}, [&](const CallReport& each) { return votes[each.hash]; });
  const auto odd = std::ranges::find_if(reports, [&](const CallReport& each) { return each.hash != usual->hash; });
  if (odd == reports.end()) {
    const auto wrong = std::ranges::find_if(reports, [](const CallReport& each) { return !each.wrong_count.empty(); });
    return (wrong != reports.end() ? wrong->wrong_count : "the counts differ") +
           ". Give each rank the split sizes that the others send it";
  }
  return fmt::format("{} has {}, but {} has {}. Make the same calls, in the same order, on all ranks of a group",
                     names(group.ranks[usual - reports.begin()]), usual->call,
                     names(group.ranks[odd - reports.begin()]), odd->call);
}

std::string describe_with_parts(const GroupOperation& operation) {
  const Collective collective = operation.signature.collective;
  const bool has_parts = collective == Collective::all_gather || collective == Collective::reduce_scatter;
  const std::vector<std::int64_t>& parts = operation.lengths;
  if (!has_parts || std::ranges::count(parts, parts[0]) == std::ssize(parts)) return describe_call(operation);
  return fmt::format("{} in parts of [{}] elements", describe_call(operation), fmt::join(parts, ", "));
}

}  // namespace

Task check_calls(Backend& host, const GroupOperation& operation, const RankNames& names, std::string& error) {
  const Group& group = *operation.group;
  CallReport own{hash_of_call(operation), {}, {}};
  std::array sums{own.hash, balance_of_counts(operation)};
  Work work{Collective::all_reduce, {DType::int64, DType::int64}, {{sums.data(), sums.data(), 2}}};
  co_await host.run(work);
  const bool is_same_call = sums[0] == own.hash * group.size();
  if (is_same_call && sums[1] % hash_range == 0) co_return;

  own.call = describe_with_parts(operation);
  if (is_same_call) co_await find_wrong_count(host, operation, names, own.wrong_count);
  std::vector<CallReport> reports;
  co_await gather_reports(host, group.size(), own, reports);
  error = fmt::format("the ranks' calls do not match at collective {} of group '{}': {}", operation.number + 1,
                      group.name, describe_difference(group, reports, names));
}

}  // namespace ringfuse::comm
