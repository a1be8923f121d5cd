#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/parse_value.hpp>
#include <ringfuse/launch/tools/run/hosts.hpp>

namespace ringfuse::launch::supervisor {
namespace {

int parse_slots(const std::string& text, int lowest = 0) {
  return static_cast<int>(parse_integer(text, lowest, most_ranks));
}

/// A name reaches ssh and a shell, so it can be neither an option nor a command.
bool is_host_name(std::string_view name) {
  return !name.empty() && name[0] != '-' && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.' || letter == '@';
  });
}

/// Adds a host that is given as "a", "a:4" or "a slots=4".
void add_host(Hosts& hosts, const std::string& entry, int default_slots) {
  std::istringstream words(entry);
  std::string first;
  if (!(words >> first)) return;
  Host host{first.substr(0, first.find(':')), default_slots};
  try {
    if (!is_host_name(host.name)) throw InputError("no name");
    if (host.name.size() < first.size()) host.slots = parse_slots(first.substr(host.name.size() + 1));
    for (std::string word; words >> word;) {
      if (word.starts_with("max_slots=") || word.starts_with("max-slots=")) continue;
      if (!word.starts_with("slots=")) throw InputError("no slots");
      host.slots = parse_slots(word.substr(6));
    }
  } catch (const InputError&) {
    throw InputError(fmt::format("{} is not a host. Write NAME, NAME:SLOTS or, in a file, NAME slots=SLOTS",
                                 io::quoted(io::trimmed(entry))));
  }
  if (total_slots(hosts) + host.slots > most_ranks)
    throw InputError(fmt::format("the hosts have more than {} slots. List fewer", most_ranks));
  const auto known = std::ranges::find(hosts, host.name, &Host::name);
  if (known != hosts.end()) {
    known->slots += host.slots;
  } else if (host.slots > 0) {
    hosts.push_back(host);
  }
}

Hosts parse_lines(std::string_view text, int default_slots, bool skips_repeats) {
  Hosts hosts;
  std::set<std::string, std::less<>> seen;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (const std::string& line : io::split(text, '\n')) {
    const std::string entry(io::trimmed(line.substr(0, line.find('#'))));
    if (seen.insert(entry).second || !skips_repeats) add_host(hosts, entry, default_slots);
  }
  return hosts;
}

/// Adds `start` followed by each name that `rest` stands for, which has no comma outside brackets.
void expand_name(const std::string& start, std::string_view rest, std::vector<std::string>& names) {
  const std::size_t open = rest.find('[');
  const std::size_t close = rest.find(']');
  if (std::ssize(names) > most_ranks || close < open || (open < close && close == std::string_view::npos))
    throw InputError("expected a list of nodes, as in gpu[01-03,07]");
  if (open == std::string_view::npos) return names.push_back(start + std::string(rest));
  for (const std::string& range : io::split(rest.substr(open + 1, close - open - 1), ',')) {
    const std::vector<std::string> ends = io::split(range, '-');
    const std::int64_t last = parse_integer(ends.back(), 0, 999'999'999);
    for (std::int64_t number = parse_integer(ends.front(), 0, last); number <= last; ++number) {
      expand_name(fmt::format("{}{}{:0{}}", start, rest.substr(0, open), number, ends.front().size()),
                  rest.substr(close + 1), names);
    }
  }
}

/// As in "4(x2),3".
std::vector<int> expand_task_counts(const std::string& text) {
  std::vector<int> counts;
  for (const std::string& group : io::split(text, ',')) {
    const std::size_t open = group.find("(x");
    const int repeats = open == std::string::npos ? 1 : parse_slots(group.substr(open + 2, group.size() - open - 3));
    counts.insert(counts.end(), repeats, parse_slots(group.substr(0, open)));
  }
  return counts;
}

}  // namespace

int total_slots(const Hosts& hosts) {
  return std::accumulate(hosts.begin(), hosts.end(), 0, [](int sum, const Host& host) { return sum + host.slots; });
}

Hosts parse_host_list(std::string_view text, int default_slots) {
  Hosts hosts;
  for (const std::string& entry : io::split(text, ',')) add_host(hosts, entry, default_slots);
  return hosts;
}

Hosts parse_hostfile(std::string_view text, int default_slots) { return parse_lines(text, default_slots, false); }

Hosts parse_discovered_hosts(std::string_view text, int default_slots) {
  return parse_lines(text, default_slots, true);
}

std::vector<std::string> expand_node_list(std::string_view text) {
  std::vector<std::string> names;
  bool is_in_brackets = false;
  std::size_t start = 0;
  for (std::size_t end = 0; end <= text.size(); ++end) {
    const char letter = end < text.size() ? text[end] : ',';
    if (letter == '[' || letter == ']') is_in_brackets = letter == '[';
    if (letter != ',' || (is_in_brackets && end < text.size())) continue;
    if (end > start) expand_name("", text.substr(start, end - start), names);
    start = end + 1;
  }
  return names;
}

Hosts slurm_allocation() {
  const char* nodes = std::getenv("SLURM_JOB_NODELIST");
  if (std::getenv("SLURM_JOB_ID") == nullptr || nodes == nullptr) return {};
  const char* tasks = std::getenv("SLURM_TASKS_PER_NODE");
  if (tasks == nullptr) tasks = std::getenv("SLURM_NTASKS");
  try {
    const std::vector<int> counts = expand_task_counts(tasks != nullptr ? tasks : "1");
    Hosts hosts;
    for (const std::string& name : expand_node_list(nodes))
      hosts.push_back({name, counts.at(std::min(hosts.size(), counts.size() - 1))});
    return hosts;
  } catch (const std::exception&) {
    throw InputError(
        fmt::format("SLURM_JOB_NODELIST is {} and SLURM_TASKS_PER_NODE is {}, which are not as SLURM sets them. "
                    "Leave them as they were",
                    io::quoted(nodes), io::quoted(tasks != nullptr ? tasks : "")));
  }
}

std::string format_host_list(const Hosts& hosts) {
  std::string text;
  for (const Host& host : hosts) text += fmt::format("{}{}:{}", text.empty() ? "" : ",", host.name, host.slots);
  return text;
}

std::string this_host() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool is_same_host(std::string_view first, std::string_view second) {
  if (first.size() > second.size()) std::swap(first, second);
  return second.starts_with(first) && (second.size() == first.size() || second[first.size()] == '.');
}

bool is_local(std::string_view name) {
  return name == "localhost" || name == "127.0.0.1" || is_same_host(name, this_host());
}

}  // namespace ringfuse::launch::supervisor
