#include <algorithm>

#include <ringfuse/launch/tools/run/probes.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>

namespace ringfuse::launch::supervisor {

void Probes::add(const std::string& host) {
  if (!running_.contains(host) && std::ranges::count(waiting_, host) == 0) waiting_.push_back(host);
}

std::map<std::string, bool> Probes::poll(double seconds) {
  constexpr std::size_t most_at_once = 64;
  std::map<std::string, bool> answers;
  for (; !waiting_.empty() && running_.size() < most_at_once; waiting_.pop_front()) {
    const std::string& host = waiting_.front();
    if (is_local(host)) {
      answers[host] = true;
    } else {
      running_.emplace(host, std::pair(launcher_.start_probe(host), Stopwatch()));
    }
  }
  for (auto& [host, probe] : running_) {
    auto& [child, stopwatch] = probe;
    if (!child.poll() && stopwatch.seconds() > seconds) {
      for (const pid_t process : descendants_of(child.id())) kill(process, SIGKILL);
      child.send(SIGKILL);
    }
    if (child.poll()) answers[host] = child.poll() == 0;
  }
  for (const auto& [host, has_answered] : answers) running_.erase(host);
  return answers;
}

void Probes::cancel() {
  waiting_.clear();
  running_.clear();
}

}  // namespace ringfuse::launch::supervisor
