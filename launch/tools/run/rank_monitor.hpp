#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ringfuse/launch/tools/run/connection.hpp>
#include <ringfuse/launch/tools/run/failure.hpp>
#include <ringfuse/launch/tools/run/hosts.hpp>

namespace ringfuse::launch::supervisor {

/// What the command has written to the job record in one start. Times are in seconds since that start.
struct Reports {
  bool is_resumable = false;
  bool may_retry = true;
  bool has_stopped = false;
  std::int64_t step = 0;  ///< Of the latest checkpoint; 0 for none.
  double step_time = 0;
  std::optional<double> training_time;
};

/// How one start has ended.
struct Outcome {
  int status = 0;  ///< 0 or 75, unless there is a failure.
  std::optional<Failure> failure;
  double failure_time = 0;
  std::optional<double> launch_time;  ///< When the last agent connected.
  bool has_launched_any = false;
  bool was_terminated = false;  ///< Something other than `run` has sent TERM to all hosts.
  bool is_command_missing = false;

  std::set<std::string> lost_hosts;
  std::set<std::string> doubtful_hosts;  ///< They have not shown since the failure that they are alive.
  std::set<Link> dead_links;
};

/// Decides from the agents' messages whether a start has failed, whose fault that is, and when to kill the other
/// ranks. It is a state machine without a clock or a network.
class RankMonitor {
 public:
  /// After a rank's error, the others get this long to end by themselves. One of them may yet print the reason.
  static constexpr double error_grace_seconds = 2;
  /// The same while the ranks are stopping, since one may be saving.
  static constexpr double saving_grace_seconds = 15;
  static constexpr double answer_seconds = 2;
  /// A process takes seconds to give back a GPU and pinned memory. One that takes longer is stuck in a driver.
  static constexpr double dying_seconds = 60;

  /// A TERM that reaches `scheduled_hosts` hosts is a scheduler's, for the whole job.
  RankMonitor(const Hosts& placement, std::size_t scheduled_hosts, double heartbeat_timeout, double start_timeout);

  void advance(double seconds) { now_ += seconds; }
  double now() const { return now_; }

  /// Returns false if that rank has connected before.
  bool connect(int rank, const std::string& host);
  void receive(int rank, const Message& message);
  void disconnect(int rank);
  void launcher_has_ended(int status);

  /// Applies the timeouts. Call it after the messages that have arrived.
  void check();

  /// The ranks have been asked to save and stop.
  void expect_stop() { is_stopping_ = true; }

  /// A program may try addresses that have no route. So a connection that never opens counts only from or to these
  /// hosts, which have lost a link before, and only until the command reports progress.
  void suspect(std::set<std::string> hosts) { suspects_ = std::move(hosts); }

  /// Has the ranks killed, for this reason unless there is an earlier one.
  void abandon(Failure failure);

  bool are_all_connected() const { return launch_time_.has_value(); }
  std::optional<double> launch_time() const { return launch_time_; }
  bool wants_kill() const { return kill_time_ && now_ >= *kill_time_; }
  bool is_over() const;

  /// Whether the agents have vanished without a word, so that only the launcher's status can say more.
  bool is_cause_unknown() const { return is_cause_unknown_; }

  const Reports& reports() const { return reports_; }
  Outcome outcome() const;

 private:
  struct Rank {
    std::string host;
    bool has_connected = false;
    bool has_vanished = false;
    bool is_dying = false;
    bool was_terminated = false;
    std::optional<int> status{};
    double heard_time = 0;
    double running_time = 0;  ///< When it was last known not to be stopped.
  };

  std::string name_of(int rank) const;
  void fail(Failure failure, double grace);
  void handle_exit(int rank, int status, double grace);
  void handle_report(int rank, const Message& message);
  void handle_stuck_connection(int rank, const Message& message);
  bool is_silent(const Rank& rank) const;
  void judge_hosts(Outcome& outcome) const;

  Hosts placement_;
  std::size_t scheduled_hosts_;
  double heartbeat_timeout_;
  double start_timeout_;
  std::vector<Rank> ranks_;
  std::map<std::string, std::set<std::string>> hosts_by_address_;
  std::set<std::string> suspects_;
  std::map<Link, double> stuck_links_;  ///< With the time of the latest report.
  Reports reports_;
  double now_ = 0;
  std::optional<double> launch_time_;
  std::optional<double> kill_time_;
  std::optional<std::pair<int, double>> launcher_end_;  ///< Its status, and the time.
  std::optional<Failure> failure_;
  double failure_time_ = 0;
  bool has_ordered_kill_ = false;
  bool is_stopping_ = false;
  bool is_cause_unknown_ = false;
  bool is_command_missing_ = false;
  std::optional<int> abort_status_;  ///< 0 or 75, from a rank that has ended the job without a failure.
};

}  // namespace ringfuse::launch::supervisor
