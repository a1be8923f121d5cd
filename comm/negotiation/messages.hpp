#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/comm/negotiation/signature.hpp>

// The messages that negotiation sends up and down the tree of ranks. Bucket counts run from the engine's start, through
// all steps. An epoch is the time between two joins or deadlocks; each starts with no undecided names.

namespace ringfuse::comm {

inline constexpr std::int64_t all_buckets = std::numeric_limits<std::int64_t>::max();

/// Identifies a named collective.
struct Name {
  int set = 0;  ///< The process set; 0 has all ranks.
  std::string text;

  bool operator==(const Name&) const = default;
  static auto fields(auto& self) { return std::tie(self.set, self.text); }
};

struct NameHash {
  std::size_t operator()(const Name& name) const { return std::hash<std::string>()(name.text) + name.set; }
};

/// One named collective, merged over the ranks that have submitted it so far. Horovod calls this a request.
struct Submission {
  Name name;
  Signature signature;
  std::string error;                ///< Why the collective cannot run; empty if it can.
  int rank = 0;                     ///< The rank that `signature` comes from.
  int count = 1;                    ///< How many ranks have submitted it.
  std::int64_t buckets_before = 0;  ///< The most buckets that any of those ranks must run before it.

  static auto fields(auto& self) {
    return std::tie(self.name, self.signature, self.error, self.rank, self.count, self.buckets_before);
  }
};

/// Announces that a rank has called `join`, after filling `buckets` buckets.
struct Joined {
  int rank = 0;
  std::int64_t buckets = 0;
  std::int64_t sequence = 0;  ///< The job's count of collectives at that time, to find the last rank to join.
  bool shuts_down = false;    ///< The rank contributes no zeros to named collectives.

  static auto fields(auto& self) { return std::tie(self.rank, self.buckets, self.sequence, self.shuts_down); }
};

struct Waiter {
  int rank = 0;
  Name name;

  static auto fields(auto& self) { return std::tie(self.rank, self.name); }
};

/// Says that every rank of a subtree has joined, or has waited too long for an undecided name.
struct Stuck {
  std::int64_t batches_seen = 0;
  std::vector<Waiter> waiters;  ///< Up to two, with different names.

  static auto fields(auto& self) { return std::tie(self.batches_seen, self.waiters); }
};

/// What a child tells its parent about its subtree.
struct Report {
  std::int64_t epoch = 0;
  std::vector<Submission> complete;  ///< All members in the subtree have submitted these, or joined.
  std::vector<Joined> joined;
  std::int64_t ready = 0;   ///< The number of buckets that all ranks have ready.
  std::int64_t wanted = 0;  ///< The bucket count up to which some rank asks for a release.
  std::optional<Stuck> stuck;

  static auto fields(auto& self) {
    return std::tie(self.epoch, self.complete, self.joined, self.ready, self.wanted, self.stuck);
  }
};

/// Collectives that run as one: a single one, or fused all-reduces of one process set that differ only in shape.
using FusedGroup = std::vector<Submission>;

/// What the root broadcasts down the tree. Horovod calls this a response list.
struct Decision {
  std::int64_t asked = 0;           ///< Ranks are to report their ready buckets up to this count.
  std::int64_t released = 0;        ///< All ranks have this many buckets ready, and may run them.
  std::vector<FusedGroup> batches;  ///< These run after the released buckets.

  // Each of these ends the epoch, and leaves no name undecided.
  std::optional<int> last_to_join;
  std::optional<std::string> deadlock;

  bool all_leave = false;  ///< With `last_to_join`: every rank is shutting down.

  static auto fields(auto& self) {
    return std::tie(self.asked, self.released, self.batches, self.last_to_join, self.deadlock, self.all_leave);
  }
};

}  // namespace ringfuse::comm
