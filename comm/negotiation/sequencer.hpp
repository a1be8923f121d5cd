#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>

#include <ringfuse/comm/negotiation/messages.hpp>

namespace ringfuse::comm {

/// What the engine runs next: a bucket of gradients, a fused group of named collectives, or the end of a join.
struct ScheduledOp {
  enum class Kind : std::uint8_t { bucket, fused_group, end_of_join };

  Kind kind = Kind::bucket;
  std::int64_t number = 0;   ///< The bucket's number, or the rank that joined last.
  bool sends_zeros = false;  ///< True on a rank that has joined.
  FusedGroup entries{};
};

/// Interleaves one rank's buckets and named collectives, in the same order as on every other rank that takes part.
///
/// Buckets need no negotiation. But while this rank has a named collective that is still being negotiated, another rank
/// may wait for that collective before it fills the next bucket. So meanwhile this rank starts only the buckets that
/// rank 0 has released. Each submission says how many buckets must run before it, and rank 0 releases those first.
class Sequencer {
 public:
  void set_ready(std::int64_t buckets);

  /// Returns the stored submission, with `buckets_before` filled in.
  const Submission& submit(Submission submission);

  /// The rank then contributes zeros to any bucket and, once none of its own names is undecided, to any name.
  void join(bool shuts_down) {
    joining_ = true;
    leaving_ = shuts_down;
  }

  bool is_joining() const { return joining_; }

  /// True from `join(true)` until a join ends in which all ranks shut down.
  bool is_leaving() const { return leaving_; }
  bool has_joined() const { return joining_ && undecided_.empty(); }

  void release(std::int64_t buckets);

  /// Schedules a batch of a process set that this rank is in.
  void decide(FusedGroup batch);

  /// Fails every undecided name: one that remained could be matched with the next step's on other ranks.
  void fail_undecided(const std::string& error);
  void end_join(int last_rank, bool all_leave);

  std::optional<ScheduledOp> next();

  const std::unordered_map<Name, Submission, NameHash>& undecided() const { return undecided_; }
  std::int64_t ready() const { return ready_; }

  /// The bucket count up to which this rank needs a release from the root; 0 if it needs none.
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
  std::deque<std::pair<std::int64_t, ScheduledOp>> queue_;  ///< Each with the number of buckets before it.
};

}  // namespace ringfuse::comm
