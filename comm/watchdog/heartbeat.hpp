#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include <ringfuse/comm/activity.hpp>

namespace ringfuse::comm {

/// Where a rank is.
struct Whereabouts {
  int rank = 0;
  std::int64_t step = 0;
  std::string phase;
  std::optional<Awaited> awaited;

  bool waits() const { return awaited && awaited->kind != Awaited::Kind::own_work; }
  static auto fields(auto& self) { return std::tie(self.rank, self.step, self.phase, self.awaited); }
};

/// The root asks who lacks what a rank awaits.
struct Question {
  std::int64_t number = 0;
  Awaited awaited;

  static auto fields(auto& self) { return std::tie(self.number, self.awaited); }
};

struct Laggard {
  Whereabouts where;
  std::string missing;

  static auto fields(auto& self) { return std::tie(self.where, self.missing); }
};

/// What a subtree says of itself. Its size does not depend on that of the subtree.
struct Summary {
  std::int64_t progress = 0;
  std::optional<Whereabouts> waiter;

  // The answers to a question.
  std::int64_t question = 0;
  int answers = 0;
  int laggards = 0;
  std::optional<Laggard> first_laggard;
  bool is_computing = false;  ///< Some rank that others may be waiting for.
  bool moves_files = false;   ///< Likewise.
  bool is_excused = false;

  static auto fields(auto& self) {
    return std::tie(self.progress, self.waiter, self.question, self.answers, self.laggards, self.first_laggard,
                    self.is_computing, self.moves_files, self.is_excused);
  }
};

struct Heartbeat {
  enum class State : std::uint8_t {
    alive,
    leaving,  ///< In good order; expect no more.
    ending,   ///< A verdict has been spoken.
  };

  State state = State::alive;
  Whereabouts sender;
  Summary summary;                   ///< To the parent.
  std::optional<Question> question;  ///< To a child.

  static auto fields(auto& self) { return std::tie(self.state, self.sender, self.summary, self.question); }
};

}  // namespace ringfuse::comm
