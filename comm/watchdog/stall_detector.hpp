#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/transport.hpp>
#include <ringfuse/comm/tree.hpp>
#include <ringfuse/comm/watchdog/heartbeat.hpp>

namespace ringfuse::comm {

struct StallWarnings {
  double after = 60;                        ///< Seconds until a warning; capped at half the timeout.
  std::string setting = "--stall-timeout";  ///< The flag or variable that sets the timeout, for messages.
};

/// Detects that a job has stalled, and finds the cause. It is a state machine without a thread, clock or network.
///
/// Neighbours in the tree exchange heartbeats, and report one that falls silent. Heartbeats also carry a summary of
/// each subtree to the root. When a rank waits and none makes progress, the root asks which ranks have not submitted
/// what it waits for. If all have, the network or a device is at fault.
class StallDetector {
 public:
  /// A rank that computes without progress gets this many timeouts. One in a long phase or doing I/O has no deadline.
  static constexpr double computing_timeout_factor = 10;

  struct LocalState {
    Activity::Snapshot activity;
    bool is_computing = false;
    std::function<std::optional<std::string>(const Awaited&)> find_missing;
    bool is_doing_io = false;  ///< Needed only while `has_query()`.
  };

  struct Result {
    std::optional<std::string> warning;
    /// Set when the job must end. An empty string means that another rank has reported the stall.
    std::optional<std::string> error;
    int culprit = -1;  ///< The rank that the error blames, if any.
  };

  /// Times are in seconds. With an infinite timeout it only warns.
  StallDetector(Tree tree, RankNames names, double timeout, StallWarnings warnings = {});

  /// How often `beat` is to be called.
  double period() const;

  /// Whether the job is stalled, and the root is asking why.
  bool has_query() const { return query_.has_value(); }

  /// `elapsed` is capped at two periods: a longer gap means that this rank was suspended, and perhaps all were.
  Result beat(double elapsed, const LocalState& local, const std::vector<Message>& incoming,
              std::vector<Message>& outgoing);

  /// Call this instead of `beat` while another thread holds MPI.
  Result skip_beat(double elapsed);

  void leave(std::vector<Message>& outgoing) const;

 private:
  struct Neighbour {
    Heartbeat last;
    double silence = 0;
    bool has_warned = false;
  };

  double warning_time() const;
  void receive(double elapsed, const std::vector<Message>& incoming);
  Summary summarize(const LocalState& local, const RankStatus& own) const;
  void check_silence(Result& result);
  void check_stall(double elapsed, const Summary& job, Result& result);
  std::string describe_stall(const Summary& job) const;
  void send(Heartbeat beat, std::vector<Message>& outgoing) const;

  Tree tree_;
  RankNames names_;
  double timeout_;
  StallWarnings warnings_;
  std::vector<Neighbour> neighbours_;
  std::optional<StallQuery> query_;
  double time_without_mpi_ = 0;
  std::optional<double> time_since_error_;  ///< Set once any rank has reported a stall.

  // Used only at the root.
  std::int64_t progress_ = 0;
  std::int64_t query_count_ = 0;
  double stall_time_ = 0;
  double idle_time_ = 0;  ///< The part of the stall since any rank last did useful work.
  double time_since_io_ = 0;
  double warned_at_ = 0;
};

}  // namespace ringfuse::comm
