#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include <ringfuse/comm/activity.hpp>

// The messages that the ranks' stall detectors exchange along the tree.

namespace ringfuse::comm {

/// A rank's step and phase, and what it waits for.
struct RankStatus {
  int rank = 0;
  std::int64_t step = 0;
  std::string phase;
  std::optional<Awaited> awaited;

  bool waits() const { return awaited && awaited->kind != Awaited::Kind::own_work; }
  static auto fields(auto& self) { return std::tie(self.rank, self.step, self.phase, self.awaited); }
};

/// The root's query during a stall: which ranks have not submitted `awaited`?
struct StallQuery {
  std::int64_t number = 0;
  Awaited awaited;

  static auto fields(auto& self) { return std::tie(self.number, self.awaited); }
};

/// A rank that has not submitted what others wait for.
struct Straggler {
  RankStatus status;
  std::string missing;

  static auto fields(auto& self) { return std::tie(self.status, self.missing); }
};

/// The state of a subtree, aggregated so that its size does not depend on the number of ranks.
struct Summary {
  std::int64_t progress = 0;
  std::optional<RankStatus> waiter;
  double longest_wait = 0;

  // The number of a query, and the subtree's answers to it.
  std::int64_t query = 0;
  int answers = 0;
  int stragglers = 0;
  std::optional<Straggler> first_straggler;
  bool is_computing = false;  ///< A rank that others may be waiting for is computing.
  bool is_doing_io = false;   ///< Such a rank is reading or writing files.
  bool is_in_long_phase = false;

  static auto fields(auto& self) {
    return std::tie(self.progress, self.waiter, self.longest_wait, self.query, self.answers, self.stragglers,
                    self.first_straggler, self.is_computing, self.is_doing_io, self.is_in_long_phase);
  }
};

struct Heartbeat {
  enum class State : std::uint8_t {
    alive,
    leaving,   ///< A clean shutdown; no more heartbeats follow.
    aborting,  ///< Some rank has reported a stall.
  };

  State state = State::alive;
  RankStatus sender;
  Summary summary;                  ///< To the parent.
  std::optional<StallQuery> query;  ///< To a child.

  static auto fields(auto& self) { return std::tie(self.state, self.sender, self.summary, self.query); }
};

}  // namespace ringfuse::comm
