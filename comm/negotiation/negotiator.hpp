#pragma once

#include <optional>
#include <vector>

#include <ringfuse/comm/algorithm.hpp>
#include <ringfuse/comm/negotiation/sequencer.hpp>
#include <ringfuse/comm/negotiation/submission_table.hpp>
#include <ringfuse/comm/transport.hpp>

namespace ringfuse::comm {

/// Size limits for tensor fusion: of each all-reduce that may be fused, and of the fused batch.
struct FusionLimits {
  std::int64_t host_tensor_bytes = small_message_bytes;
  std::int64_t gpu_tensor_bytes = small_message_bytes;
  std::int64_t batch_bytes = std::int64_t{16} << 20;
};

/// Agrees with the other ranks on the order of collectives, like Horovod's controller. It is a state machine without a
/// thread, clock or network: `exchange` passes messages in and out.
///
/// A name goes up the tree once a whole subtree has submitted it, and the signatures are compared on the way. The root
/// orders it and sends its decision down. So a rank handles a name once per neighbour, whatever the size of the job,
/// and sends nothing while it is idle or runs only buckets.
class Negotiator {
 public:
  Negotiator(Tree tree, RankNames names, FusionLimits limits = {});

  /// Every rank must add a process set before any rank uses it.
  void add_set(int set, std::vector<int> members) { table_.add_set(set, std::move(members)); }
  void remove_set(int set) { table_.remove_set(set); }

  /// A non-empty `argument_error` fails the collective on all ranks.
  void submit(Name name, Signature signature, const std::string& argument_error = {});
  void set_ready(std::int64_t buckets) { sequencer_.set_ready(buckets); }
  void join(bool shuts_down = false) { sequencer_.join(shuts_down); }

  /// Declares that this rank will submit nothing until `name` is decided. Once all ranks are stuck, undecided names
  /// fail.
  void declare_stuck(const Name& name);

  /// Processes `incoming`, and appends the messages to send to `outgoing`.
  void exchange(const std::vector<Message>& incoming, std::vector<Message>& outgoing);

  std::optional<ScheduledOp> next() { return sequencer_.next(); }

  const Sequencer& sequencer() const { return sequencer_; }
  bool is_member(int set) const { return table_.is_member(set, tree_.rank); }

  /// Whether this rank must poll while idle, to forward the submissions of a process set.
  bool must_listen() const { return table_.has_other_sets() && tree_.child_count() > 0; }

 private:
  struct Child {
    std::int64_t ready = 0;
    std::optional<Stuck> stuck;
  };

  void handle_report(int from, Report report);
  void apply_decision(Decision decision);
  void start_epoch();
  void add_joined(const Joined& joined);
  void add_own_state();
  std::optional<Stuck> subtree_stuck() const;
  std::int64_t subtree_ready() const;

  void send_report(std::vector<Message>& outgoing);
  std::optional<Decision> make_decision();
  std::vector<FusedGroup> form_batches(std::int64_t released);
  std::optional<std::string> find_deadlock() const;
  void send_to_children(const std::string& decision, std::vector<Message>& outgoing) const;

  Tree tree_;
  RankNames names_;
  FusionLimits limits_;
  Sequencer sequencer_;
  SubmissionTable table_;
  std::int64_t batches_seen_ = 0;
  std::int64_t released_ = 0;

  // Reset at each epoch.
  /// The next report. At the root, complete names wait here until the buckets before them are released.
  Report report_;
  std::vector<Child> children_;
  std::optional<Name> stuck_on_;
  bool join_is_counted_ = false;
  std::int64_t asked_ = 0;
  std::int64_t reported_ready_ = 0;
  std::int64_t reported_stuck_at_ = -1;
};

}  // namespace ringfuse::comm
