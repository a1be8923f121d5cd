#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>

#include <ringfuse/comm/negotiation/messages.hpp>

namespace ringfuse::comm {

struct Turn {
  enum class Kind : std::uint8_t { bucket, batch, end_of_join };

  Kind kind = Kind::bucket;
  std::int64_t number = 0;  ///< Of the bucket, or of the rank that joined last.
  bool stands_in = false;   ///< This rank has joined, and brings zeros.
  Batch entries{};
};

/// One rank's order of buckets and named collectives, which is that of every rank that takes part in them.
///
/// A bucket runs unasked, unless one of the rank's names is undecided: another rank may be waiting for that name before
/// it fills the bucket. So a name is submitted with the count of buckets that the rank is committed to, and is decided
/// once the highest such count is released. Until then, the rank runs only buckets that are released.
class Sequencer {
 public:
  void set_ready(std::int64_t buckets);

  /// Returns it with its place.
  const Submission& submit(Submission submission);

  /// From now on the rank stands in for any bucket, and once none of its own names is undecided, for any name.
  void join(bool leaves = false) {
    joining_ = true;
    leaving_ = leaves;
  }

  bool is_joining() const { return joining_; }

  /// From a join in which it leaves until one ends in which all do.
  bool is_leaving() const { return leaving_; }
  bool has_joined() const { return joining_ && undecided_.empty(); }

  void release(std::int64_t buckets);

  /// For a set that this rank is in.
  void decide(Batch batch);
  /// All of them: one that stayed could pair up with the next step's of its name on other ranks.
  void fail_undecided(const std::string& error);
  void end_join(int last_rank, bool all_leave = false);

  std::optional<Turn> next();

  const std::unordered_map<Name, Submission, NameHash>& undecided() const { return undecided_; }
  std::int64_t ready() const { return ready_; }

  /// The buckets that it would run by a decision; 0 if it needs none.
  std::int64_t wanted() const;
  bool is_idle() const { return undecided_.empty() && !joining_ && queue_.empty() && started_ == committed_; }

 private:
  void commit();

  std::int64_t ready_ = 0;
  std::int64_t committed_ = 0;
  std::int64_t started_ = 0;
  bool joining_ = false;
  bool leaving_ = false;
  std::unordered_map<Name, Submission, NameHash> undecided_;
  std::deque<std::pair<std::int64_t, Turn>> queue_;  ///< With their places.
};

}  // namespace ringfuse::comm
