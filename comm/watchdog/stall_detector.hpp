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
  double after = 60;                        ///< Seconds; half the timeout at most.
  std::string setting = "--stall-timeout";  ///< By which the user sets the timeout.
};

/// One rank's part in finding out why a job stands still. It has no thread, clock or network.
///
/// Neighbours in the tree hear each other's heartbeats, and name one that falls silent. Summaries rise with the beats.
/// When a rank waits and none makes progress, the root asks who lacks what it waits for: someone, or no one.
class StallDetector {
 public:
  /// A rank that computes without progress is given this many timeouts. One that is excused, or whose files move, is
  /// given all time.
  static constexpr double patience_with_computing = 10;

  struct Vitals {
    Activity::Snapshot activity;
    bool is_computing = false;
    std::function<std::optional<std::string>(const Awaited&)> missing_for;
    bool moves_files = false;  ///< It matters only while the rank `is_asked`.
  };

  struct Findings {
    std::optional<std::string> warning;
    std::optional<std::string> verdict;  ///< Empty if another rank has spoken it, and the job has not ended.
  };

  /// Times are in seconds. With an infinite timeout it only warns.
  StallDetector(Tree tree, RankNames names, double timeout, StallWarnings warnings = {});

  /// How often `beat` is to be called.
  double period() const;

  /// Whether the job stands still, and the root wants to know why.
  bool is_asked() const { return question_.has_value(); }

  /// `elapsed` counts for two periods at most: for longer, this rank was suspended, and perhaps all were.
  Findings beat(double elapsed, const Vitals& vitals, const std::vector<Message>& incoming,
                std::vector<Message>& outgoing);

  /// Instead of `beat`, while the network cannot be used.
  Findings skip_beat(double elapsed);

  void leave(std::vector<Message>& outgoing) const;

 private:
  struct Neighbour {
    Heartbeat last;
    double silence = 0;
    bool was_warned_of = false;
  };

  double warning_time() const;
  void listen(double elapsed, const std::vector<Message>& incoming);
  Summary summarize(const Vitals& vitals, const Whereabouts& own) const;
  void check_silence(Findings& findings);
  void check_standstill(double elapsed, const Summary& job, Findings& findings);
  std::string describe_standstill(const Summary& job) const;
  void send(Heartbeat beat, std::vector<Message>& outgoing) const;

  Tree tree_;
  RankNames names_;
  double timeout_;
  StallWarnings warnings_;
  std::vector<Neighbour> neighbours_;
  std::optional<Question> question_;
  double mute_ = 0;
  std::optional<double> ending_;  ///< The time since a verdict.

  // At the root.
  std::int64_t progress_ = 0;
  std::int64_t questions_ = 0;
  double standstill_ = 0;
  double idleness_ = 0;  ///< The part of that since anybody was at work.
  double since_files_moved_ = 0;
  double warned_at_ = 0;
};

}  // namespace ringfuse::comm
