#pragma once

#include <optional>
#include <vector>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/negotiation/sequencer.hpp>
#include <ringfuse/comm/negotiation/submission_table.hpp>
#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm {

/// Which named all-reduces that are decided together also run together.
struct FusionLimits {
  std::int64_t host_tensor_bytes = small_message_bytes;
  std::int64_t gpu_tensor_bytes = small_message_bytes;
  std::int64_t batch_bytes = std::int64_t{16} << 20;
};

/// One rank's part in agreeing on the order of collectives. It has no thread, clock or network: letters go in and out.
///
/// A name goes up the tree once a whole subtree has submitted it, and is compared on the way. The root puts it in
/// order, and its decision comes down. So a rank handles a name once for each neighbour, whatever the size of the job,
/// and sends nothing while it is idle or runs only buckets.
class Negotiator {
 public:
  Negotiator(Tree tree, RankNames names, FusionLimits limits = {});

  /// Every rank adds a set before any uses it.
  void add_set(int set, std::vector<int> members) { table_.add_set(set, std::move(members)); }
  void remove_set(int set) { table_.remove_set(set); }

  /// `defect` is this rank's own objection, which fails the collective on all.
  void submit(Name name, Signature signature, const std::string& defect = {});
  void set_ready(std::int64_t buckets) { sequencer_.set_ready(buckets); }
  void join(bool leaves = false) { sequencer_.join(leaves); }

  /// Says that the rank will submit nothing until this name is decided. Once all have, every undecided name fails.
  void declare_stuck(const Name& name);

  /// Takes letters in, and adds those that are due to `outgoing`.
  void exchange(const std::vector<Message>& incoming, std::vector<Message>& outgoing);

  std::optional<Turn> next() { return sequencer_.next(); }

  const Sequencer& sequencer() const { return sequencer_; }
  bool is_member(int set) const { return table_.is_member(set, tree_.rank); }

  /// Whether the names of a set may have to pass through this rank while it has nothing to do itself.
  bool must_listen() const { return table_.has_other_sets() && tree_.child_count() > 0; }

 private:
  struct Child {
    std::int64_t ready = 0;
    std::optional<Stuck> stuck;
  };

  void take_report(int from, Report report);
  void take_decision(Decision decision);
  void start_epoch();
  void add_joined(const Joined& joined);
  void gather_own_news();
  std::optional<Stuck> subtree_stuck() const;
  std::int64_t subtree_ready() const;

  void send_report(std::vector<Message>& outgoing);
  std::optional<Decision> rule();
  std::vector<Batch> form_batches(std::int64_t released);
  std::optional<std::string> find_deadlock() const;
  void pass_down(const std::string& decision, std::vector<Message>& outgoing) const;

  Tree tree_;
  RankNames names_;
  FusionLimits limits_;
  Sequencer sequencer_;
  SubmissionTable table_;
  std::int64_t batches_seen_ = 0;
  std::int64_t released_ = 0;

  // Of this epoch.
  Report news_;  ///< At the root, complete names stay here until the buckets before them are released.
  std::vector<Child> children_;
  std::optional<Name> stuck_on_;
  bool join_is_counted_ = false;
  std::int64_t asked_ = 0;
  std::int64_t reported_ready_ = 0;
  std::int64_t reported_stuck_at_ = -1;
};

}  // namespace ringfuse::comm
