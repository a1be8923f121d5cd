#include <algorithm>
#include <random>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/tools/run/agent.hpp>
#include <ringfuse/launch/tools/run/attempt.hpp>
#include <ringfuse/launch/tools/run/signals.hpp>

namespace ringfuse::launch::supervisor {

std::string random_digits(int count) {
  std::random_device source;
  std::string digits(count, '0');
  for (char& digit : digits) digit = "0123456789abcdef"[source() % 16];
  return digits;
}

Attempt::Attempt(const Request& request, const Launcher& launcher, const Hosts& placement, const Words& self,
                 Variables variables)
    : request_(request),
      launcher_(launcher),
      monitor_(placement, launcher.hosts_signalled_by_scheduler(placement), request.heartbeat_timeout,
               request.start_timeout),
      token_(random_digits(32)),
      agents_(total_slots(placement)) {
  const Listener& listener = listener_.emplace(std::ranges::all_of(placement, is_local, &Host::name), request.port);
  Words program = self;
  program.insert(program.end(),
                 {std::string(agent_flag), listener.addresses(), fmt::to_string(request.heartbeat_timeout)});
  // mpirun would take a colon among the command's words for the start of another program, and some take its options.
  for (const std::string& word : request.command) program.push_back(agent_word_prefix + word);
  variables[token_variable] = token_;
  process_.emplace(launcher.start(placement, program, variables, input_.descriptor()));
}

void Attempt::order(const std::string& line) {
  if (io::is_among(line, {"usr1", "term", "kill"})) orders_.push_back(line);
  for (const auto& agent : agents_) {
    if (agent) agent->send(line);
  }
}

bool Attempt::admit(const Message& hello, std::unique_ptr<Connection>& connection) {
  const std::vector<std::string> words = io::split(hello.rest, ' ');
  if (hello.word != "hello" || words.size() != 3 || words[0] != token_) return false;
  const std::int64_t rank = Message("rank " + words[1]).number().value_or(-1);
  // An agent tries all of this host's addresses, and may come in by several.
  if (rank < 0 || rank >= std::ssize(agents_) || !monitor_.connect(static_cast<int>(rank), words[2])) return false;
  std::string answer;
  for (const std::string& line : orders_) answer += line + '\n';
  connection->send(answer + "start");
  agents_[rank] = std::move(connection);
  return true;
}

void Attempt::accept_agents() {
  if (!listener_) return;
  while (std::unique_ptr<Connection> connection = listener_->accept())
    strangers_.emplace_back(std::move(connection), Stopwatch());
  for (auto& [connection, waited] : strangers_) {
    const std::vector<Message> messages = connection->receive();
    const bool is_refused = messages.empty() ? !connection->is_open() || waited.seconds() > request_.start_timeout
                                             : !admit(messages[0], connection);
    if (is_refused) connection.reset();
  }
  std::erase_if(strangers_, [](const auto& stranger) { return !stranger.first; });
  if (!monitor_.are_all_connected()) return;
  listener_.reset();
  strangers_.clear();
}

void Attempt::poll() {
  std::vector<int> descriptors{listener_ ? listener_->descriptor() : -1};
  for (const auto& [connection, waited] : strangers_) descriptors.push_back(connection->descriptor());
  for (const auto& agent : agents_) descriptors.push_back(agent ? agent->descriptor() : -1);
  wait_for_input(descriptors, 0.1);
  // A longer gap means that the job was suspended.
  monitor_.advance(std::min({stopwatch_.lap(), request_.heartbeat_timeout / 4, 1.0}));
  input_.forward();
  accept_agents();
  for (int rank = 0; rank < std::ssize(agents_); ++rank) {
    std::unique_ptr<Connection>& agent = agents_[rank];
    if (!agent) continue;
    for (const Message& message : agent->receive()) monitor_.receive(rank, message);
    if (agent->is_open()) continue;
    monitor_.disconnect(rank);
    agent.reset();
  }
  if (const std::optional<int> status = process_->poll()) monitor_.launcher_has_ended(*status);
  monitor_.check();
  if (monitor_.wants_kill() && !std::exchange(has_ordered_kill_, true)) order("kill");
  // With thousands of ranks some agent always has a heartbeat to be read.
  if (agents_.size() > 64) pause_for(0.02);
}

void Attempt::wait_for_launcher(double seconds) {
  const int interrupts = times_received(SIGINT) + times_received(SIGTERM);
  for (const Stopwatch waited; !process_->poll() && waited.seconds() < seconds; pause_for(0.005)) {
    if (times_received(SIGINT) + times_received(SIGTERM) > interrupts) seconds = std::min(seconds, 2.0);
  }
}

Outcome Attempt::finish() {
  if (monitor_.is_cause_unknown()) {
    wait_for_launcher(1);
    if (const std::optional<int> status = process_->poll()) monitor_.launcher_has_ended(*status);
  }
  Outcome outcome = monitor_.outcome();
  // A launcher waits for a lost host until TCP gives up. Otherwise it is given time to pass the last output on.
  const bool may_hang = !outcome.lost_hosts.empty() || !outcome.doubtful_hosts.empty();
  if (outcome.failure) {
    pause_for(0.05);
    if (launcher_.dismiss(*process_) && !may_hang) wait_for_launcher(3);
  }
  agents_.clear();
  strangers_.clear();
  listener_.reset();
  wait_for_launcher(may_hang ? 0.3 : outcome.failure ? 3 : request_.start_timeout);
  process_->send(SIGKILL);
  return outcome;
}

}  // namespace ringfuse::launch::supervisor
