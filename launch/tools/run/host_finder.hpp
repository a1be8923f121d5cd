#pragma once

#include <optional>
#include <set>
#include <string>

#include <ringfuse/launch/tools/run/discovery.hpp>
#include <ringfuse/launch/tools/run/host_pool.hpp>
#include <ringfuse/launch/tools/run/launcher.hpp>
#include <ringfuse/launch/tools/run/probes.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>
#include <ringfuse/launch/tools/run/rank_monitor.hpp>

namespace ringfuse::launch::supervisor {

/// Keeps a HostPool up to date, from the failures, from probes and from the discovery script, and finds each start's
/// hosts.
class HostFinder {
 public:
  /// The references outlive it.
  HostFinder(const Request& request, const Launcher& launcher);
  ~HostFinder();

  /// Where the next start runs, on at least `fewest` ranks. Empty if the hosts stay too few, or a signal ends the wait.
  Hosts find(int fewest);

  /// The same from what is known already.
  Hosts plan(int fewest) const { return pool_.place(fewest, request_.max_ranks); }

  const std::set<std::string>& ends_of_dead_links() const { return ends_of_dead_links_; }

  /// How long a launch has taken, by which a probe's timeout is set.
  void set_launch_seconds(double seconds);

  /// Call it while the ranks run. Returns whether the discovery script has just answered.
  bool poll();

  /// Whether a restart would have more ranks than `placement`. It probes new hosts in the background first, so that one
  /// that is still booting does not interrupt the job.
  bool may_grow(const Hosts& placement, int fewest);

  /// A host of `placement` that the discovery script no longer lists with those slots, if any.
  std::optional<std::string> find_withdrawn(const Hosts& placement) const;

  /// Call it after each start. Kills what that has left on this host, finds the hosts that are gone, and blames a
  /// failure on the first of them.
  void examine(const Hosts& placement, Outcome& outcome, bool has_saved);

  /// Says why `find` has found too few.
  std::string describe_shortage(int fewest) const;

 private:
  std::set<std::string> probe(const std::set<std::string>& hosts, double seconds);
  Hosts place_on_live_hosts(int fewest);
  void count_dead_links(const std::set<Link>& links, bool has_saved);
  void kill_leftovers();

  const Request& request_;
  const Launcher& launcher_;
  const Processes inherited_children_;  ///< Of a shell that has become this process, such as a `tee`.
  HostPool pool_;
  std::optional<Discovery> discovery_;
  Probes probes_;
  Stopwatch since_probing_gone_;
  std::set<std::string> alive_;  ///< Those that have answered since the latest failure.
  std::set<std::string> ends_of_dead_links_;
  std::string latest_culprit_;
  double probe_seconds_;
  bool has_started_ = false;
};

}  // namespace ringfuse::launch::supervisor
