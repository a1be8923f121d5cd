#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/comm/negotiation/signature.hpp>

// What negotiation sends up and down the tree. Buckets are counted from the engine's start, through all steps.

namespace ringfuse::comm {

inline constexpr std::int64_t all_buckets = std::numeric_limits<std::int64_t>::max();

struct Name {
  int set = 0;  ///< The process set; 0 has all ranks.
  std::string text;

  bool operator==(const Name&) const = default;
  static auto fields(auto& self) { return std::tie(self.set, self.text); }
};

struct NameHash {
  std::size_t operator()(const Name& name) const { return std::hash<std::string>()(name.text) + name.set; }
};

/// A named collective, as some ranks have submitted it.
struct Submission {
  Name name;
  Signature signature;
  std::string error;       ///< Why it cannot run, if it cannot.
  int rank = 0;            ///< Whose signature that is.
  int count = 1;           ///< Of those ranks.
  std::int64_t place = 0;  ///< The most buckets that one of them must run before it.

  static auto fields(auto& self) {
    return std::tie(self.name, self.signature, self.error, self.rank, self.count, self.place);
  }
};

struct Joined {
  int rank = 0;
  std::int64_t buckets = 0;
  std::int64_t moment = 0;  ///< Grows with every collective of the job.
  bool leaves = false;      ///< It is shutting down, and stands in for no name.

  static auto fields(auto& self) { return std::tie(self.rank, self.buckets, self.moment, self.leaves); }
};

struct Waiter {
  int rank = 0;
  Name name;

  static auto fields(auto& self) { return std::tie(self.rank, self.name); }
};

/// Every rank of a subtree has joined, or has long waited for a name that is not decided.
struct Stuck {
  std::int64_t batches_seen = 0;
  std::vector<Waiter> waiters;  ///< Up to two, with different names.

  static auto fields(auto& self) { return std::tie(self.batches_seen, self.waiters); }
};

/// From a child, about its subtree.
struct Report {
  std::int64_t epoch = 0;
  std::vector<Submission> complete;  ///< All members in the subtree have submitted these, or joined.
  std::vector<Joined> joined;
  std::int64_t ready = 0;   ///< Buckets that all have ready.
  std::int64_t wanted = 0;  ///< Buckets that one would run, but may not without leave.
  std::optional<Stuck> stuck;

  static auto fields(auto& self) {
    return std::tie(self.epoch, self.complete, self.joined, self.ready, self.wanted, self.stuck);
  }
};

/// Collectives of one set that run as one: a single one, or all-reduces that differ in their shapes alone.
using Batch = std::vector<Submission>;

/// From the root, to all.
struct Decision {
  std::int64_t asked = 0;      ///< Report on buckets up to this count.
  std::int64_t released = 0;   ///< All ranks have this many ready, and run them.
  std::vector<Batch> batches;  ///< They follow those buckets.

  // Each of these ends the epoch, and leaves no name undecided.
  std::optional<int> last_to_join;
  std::optional<std::string> deadlock;

  bool all_leave = false;  ///< Of a join that ends.

  static auto fields(auto& self) {
    return std::tie(self.asked, self.released, self.batches, self.last_to_join, self.deadlock, self.all_leave);
  }
};

}  // namespace ringfuse::comm
