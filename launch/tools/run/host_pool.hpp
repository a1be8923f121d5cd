#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ringfuse/launch/tools/run/hosts.hpp>

namespace ringfuse::launch::supervisor {

/// The hosts that a job may use, and what has happened on each. It has no clock and starts nothing.
class HostPool {
 public:
  /// After so many failures, a host is used only if the job cannot run without it.
  static constexpr int failures_to_leave_out = 2;

  /// Replaces the hosts on offer. One that was withdrawn and comes back starts with a clean record.
  void offer(const Hosts& hosts);

  bool is_offered(const Host& host) const;

  /// `time` is in seconds, on any clock.
  void count_failure(const std::string& name, double time);

  /// One of its ends is left out from now on, like a host that has failed again.
  void count_dead_link(const Link& link, double time) { dead_links_[link] = time; }

  void set_gone(const std::string& name, bool is_gone) { records_[name].is_gone = is_gone; }

  /// Clears the records of the hosts and links whose latest failure was before `time`.
  void forgive_before(double time);

  /// The hosts on offer that are gone.
  std::vector<std::string> gone() const;

  /// The slots of those that are not.
  int live_slots() const;

  /// Where to start at least `fewest` and at most `most` ranks, with the number of ranks as each host's slots; empty if
  /// too few slots are left. It fills the hosts in their order, so the last ones are the spares.
  Hosts place(int fewest, int most) const;

 private:
  struct Record {
    int failures = 0;
    bool is_gone = false;
    double time = 0;
  };

  Record record_of(const std::string& name) const;
  std::set<std::string> ends_to_leave_out() const;

  Hosts offered_;
  std::map<Link, double> dead_links_;
  std::map<std::string, Record> records_;
};

}  // namespace ringfuse::launch::supervisor
