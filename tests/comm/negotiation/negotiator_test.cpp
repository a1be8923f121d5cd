#include <algorithm>
#include <deque>
#include <numeric>
#include <random>
#include <set>

#include <ringfuse/comm/negotiation/negotiator.hpp>

#include "support/errors.hpp"

// Simulates whole jobs without threads: a seeded generator picks which rank moves next and which message arrives.

namespace ringfuse::testing {
namespace {

using comm::Name;
using comm::ScheduledOp;

struct Action {
  enum class Kind : std::uint8_t { submit, wait, fill_bucket, finish_step, join };
  Kind kind;
  Name name{};
};

using Do = Action::Kind;
using Program = std::deque<Action>;

struct Rank {
  comm::Negotiator negotiator;
  Program program;
  std::map<int, std::deque<std::string>> inbox{};
  std::optional<ScheduledOp> current{};
  std::set<std::string> ended{};
  std::int64_t ready = 0;
  std::int64_t buckets_run = 0;
  bool is_joining = false;
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
};

/// As on a GPU, a collective ends only once all members have started it, so any disagreement on order is a deadlock.
class Job {
 public:
  Job(std::vector<Program> programs, std::vector<std::vector<int>> sets, unsigned seed)
      : sets_(std::move(sets)), random_(seed) {
    const int size = static_cast<int>(programs.size());
    ranks.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      ranks.push_back({{{rank, size}, [](int each) { return std::to_string(each); }}, std::move(programs[rank])});
      for (int set = 1; set < std::ssize(sets_); ++set) ranks.back().negotiator.add_set(set, sets_[set]);
    }
  }

  /// Returns whether every program ran to its end.
  bool run() {
    std::vector<int> order(ranks.size());
    std::iota(order.begin(), order.end(), 0);
    for (bool moved = true; moved;) {
      std::shuffle(order.begin(), order.end(), random_);
      moved = false;
      const int straggler = order[0];
      for (const int rank : order) moved = step(rank, rank % 7 == straggler % 7) || moved;
    }
    return std::ranges::all_of(ranks, [](const Rank& rank) { return rank.program.empty() && !rank.current; });
  }

  std::vector<Rank> ranks;
  std::set<std::int64_t> last_to_join;

 private:
  bool step(int index, bool is_slow) {
    Rank& rank = ranks[index];
    if (is_slow && random_() % 2 == 0 && !rank.program.empty() && rank.program.front().kind == Do::submit) return true;
    bool moved = false;
    while (act(rank)) {
      moved = true;
      if (random_() % 3 == 0) break;
    }
    std::vector<comm::Message> incoming;
    std::vector<comm::Message> outgoing;
    for (auto& [from, messages] : rank.inbox) {
      moved = moved || !messages.empty();
      for (; !messages.empty() && random_() % 3 != 0; messages.pop_front())
        incoming.push_back({from, messages.front()});
    }
    rank.negotiator.exchange(incoming, outgoing);
    for (const comm::Message& message : outgoing) {
      ranks[message.rank].inbox[index].push_back(message.bytes);
      for (Rank* end : {&rank, &ranks[message.rank]}) {
        ++end->messages;
        end->bytes += std::ssize(message.bytes);
      }
    }
    return start_next(rank) || moved || !outgoing.empty();
  }

  static bool act(Rank& rank) {
    if (rank.program.empty()) return false;
    const auto [kind, name] = rank.program.front();
    if (kind == Do::wait && !rank.ended.contains(name.text)) return false;
    if (kind == Do::finish_step && rank.buckets_run < rank.ready) return false;
    if (kind == Do::join) {
      if (std::exchange(rank.is_joining, true)) return false;
      rank.negotiator.join();
      return true;
    }
    if (kind == Do::submit) rank.negotiator.submit(name, {.shapes = {{name.text.size() % 2 == 0 ? 4 : 1 << 20}}});
    if (kind == Do::fill_bucket) rank.negotiator.set_ready(++rank.ready);
    rank.program.pop_front();
    return true;
  }

  bool start_next(Rank& rank) {
    if (rank.current) return false;
    rank.current = rank.negotiator.next();
    if (!rank.current) return false;
    std::string key = std::to_string(rank.current->kind == ScheduledOp::Kind::end_of_join ? -1 : rank.current->number);
    for (const comm::Submission& entry : rank.current->entries) key += ' ' + entry.name.text + entry.error;
    const std::vector<int>& members = sets_[rank.current->entries.empty() ? 0 : rank.current->entries[0].name.set];
    if (++arrivals_[key] < members.size()) return true;
    arrivals_.erase(key);
    for (const int member : members) finish_current(ranks[member]);
    return true;
  }

  void finish_current(Rank& rank) {
    const ScheduledOp current = *std::exchange(rank.current, std::nullopt);
    EXPECT_TRUE(!current.sends_zeros || rank.is_joining);
    for (const comm::Submission& entry : current.entries) {
      EXPECT_TRUE(entry.error.empty() && rank.ended.insert(entry.name.text).second) << entry.error;
    }
    if (current.kind == ScheduledOp::Kind::bucket) {
      EXPECT_EQ(current.number, rank.buckets_run++);
      EXPECT_EQ(current.sends_zeros, current.number >= rank.ready);
    }
    if (current.kind != ScheduledOp::Kind::end_of_join) return;
    last_to_join.insert(current.number);
    rank.ready = rank.buckets_run;
    rank.is_joining = false;
    rank.program.pop_front();
  }

  std::vector<std::vector<int>> sets_;
  std::mt19937 random_;
  std::map<std::string, std::size_t> arrivals_;
};

std::vector<int> all_of(int ranks) {
  std::vector<int> members(ranks);
  std::iota(members.begin(), members.end(), 0);
  return members;
}

/// One rank's step. All submit `early` before backward and wait when they like, block on `middle` after the first
/// bucket, and submit `loose` at any time at all.
void add_step(Program& program, const std::array<std::vector<Name>, 3>& names, std::mt19937& random) {
  auto [early, middle, loose] = names;
  Program step{{Do::fill_bucket}};
  for (const Name& name : middle) step.insert(step.end(), {{Do::submit, name}, {Do::wait, name}});
  step.insert(step.end(), {{Do::fill_bucket}, {Do::fill_bucket}, {Do::finish_step}});
  const auto insert_anywhere = [&](const Action& action) {
    step.insert(step.begin() + static_cast<std::ptrdiff_t>(random() % (step.size() + 1)), action);
  };
  for (const Name& name : early) insert_anywhere({Do::wait, name});
  for (const Name& name : loose) insert_anywhere({Do::submit, name});
  std::shuffle(early.begin(), early.end(), random);
  for (const Name& name : early) step.push_front({Do::submit, name});
  for (const Name& name : loose) step.push_back({Do::wait, name});
  program.insert(program.end(), step.begin(), step.end());
}

void run_random_job(int size, unsigned seed) {
  SCOPED_TRACE(::testing::Message() << size << " ranks, seed " << seed);
  std::mt19937 random(seed);
  std::vector<std::vector<int>> sets{all_of(size), {}, {}, {}};
  for (int rank = 0; rank < size; ++rank) {
    sets[1 + random() % 2].push_back(rank);
    if (random() % 3 == 0) sets[3].push_back(rank);
  }
  std::erase_if(sets, [](const auto& members) { return members.empty(); });

  // In the first epoch, ranks run out of data, some with a name pending. The second shows that they are in step again.
  const bool leaves_a_name_pending = seed % 4 == 3;
  std::vector<Program> programs(size);
  std::vector<unsigned> lengths(size);
  for (unsigned& length : lengths) length = random() % 4;
  const auto longest = static_cast<int>(random() % size);
  lengths[longest] = 4;
  for (unsigned step = 0, count = 0; step < 6; ++step) {
    std::array<std::vector<Name>, 3> names;
    for (std::vector<Name>& kind : names) {
      while (random() % 3 != 0 && (step >= 4 || !leaves_a_name_pending))
        kind.push_back({static_cast<int>(random() % sets.size()), "n" + std::to_string(7 * count++)});
    }
    for (int rank = 0; rank < size; ++rank) {
      auto own = names;
      for (auto& kind : own)
        std::erase_if(kind, [&](const Name& name) { return !std::ranges::binary_search(sets[name.set], rank); });
      if (step < lengths[rank] || step >= 4) add_step(programs[rank], own, random);
      if (step != 3) continue;
      if (leaves_a_name_pending) programs[rank].push_back({Do::submit, {0, "last"}});
      programs[rank].push_back({Do::join});
    }
  }
  Job job(programs, sets, seed);
  ASSERT_TRUE(job.run());
  for (const Rank& rank : job.ranks) ASSERT_EQ(rank.buckets_run, 6 * 3);
  EXPECT_THAT(job.last_to_join, ::testing::ElementsAre(longest));
}

TEST(Negotiator, AllRanksRunBucketsAndNamesInOneOrderWhateverTheTiming) {
  for (const int size : {1, 2, 3, 5, 11}) {
    for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) run_random_job(size, seed);
  }
  for (unsigned seed = 0; seed < 3; ++seed) run_random_job(200, seed);
}

/// The most messages and bytes that any rank sends and receives.
std::pair<std::int64_t, std::int64_t> heaviest_traffic(int size, const Program& program) {
  Job job(std::vector(size, program), {all_of(size)}, 1);
  EXPECT_TRUE(job.run());
  return {std::ranges::max_element(job.ranks, {}, &Rank::messages)->messages,
          std::ranges::max_element(job.ranks, {}, &Rank::bytes)->bytes};
}

TEST(Negotiator, On4096RanksAStepOfBucketsSendsNothing) {
  const Program step{{Do::fill_bucket}, {Do::fill_bucket}, {Do::finish_step}, {Do::fill_bucket}, {Do::finish_step}};
  EXPECT_EQ(heaviest_traffic(4096, step).first, 0);
}

TEST(Negotiator, On4096RanksANameCostsNoRankMoreThanOn32) {
  Program program;
  for (const char* text : {"a", "b", "c"})
    program.insert(program.end(), {{Do::submit, {0, text}}, {Do::wait, {0, text}}});
  const auto [messages, bytes] = heaviest_traffic(4096, program);
  EXPECT_EQ(messages, 3 * 2 * 9);  // For each name, one up and one down, with a parent and eight children.
  EXPECT_EQ(bytes, heaviest_traffic(32, program).second);
}

TEST(Negotiator, On4096RanksNamesAmongBucketsCostAtMostTheLogarithmMore) {
  Program program;
  for (const char* text : {"a", "b", "c"}) {
    program.insert(program.end(),
                   {{Do::submit, {0, text}}, {Do::fill_bucket}, {Do::finish_step}, {Do::wait, {0, text}}});
  }
  EXPECT_LE(heaviest_traffic(4096, program).second, 2 * heaviest_traffic(64, program).second);
}

}  // namespace
}  // namespace ringfuse::testing
