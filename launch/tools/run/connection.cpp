#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <utility>

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/wait_timer.hpp>
#include <ringfuse/launch/tools/run/connection.hpp>

namespace ringfuse::launch::supervisor {
namespace {

constexpr const char* loopback_address = "127.0.0.1";
constexpr std::size_t longest_line = 4096;

int open_socket() { return socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

void set_option(int descriptor, int level, int name, int value) {
  setsockopt(descriptor, level, name, &value, sizeof value);
}

sockaddr_in socket_address(const std::string& address, int port) {
  sockaddr_in result{.sin_family = AF_INET, .sin_port = htons(port)};
  inet_pton(AF_INET, address.c_str(), &result.sin_addr);
  return result;
}

}  // namespace

std::vector<std::string> addresses_of_this_host() {
  std::vector<std::string> addresses;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return addresses;
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    if ((each->ifa_flags & IFF_UP) == 0 || (each->ifa_flags & IFF_LOOPBACK) != 0) continue;
    addresses.emplace_back(inet_ntoa(reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr));
  }
  freeifaddrs(all);
  return addresses;
}

Message::Message(std::string_view line)
    : word(line.substr(0, line.find(' '))), rest(io::trimmed(line.substr(word.size()))) {}

std::optional<std::int64_t> Message::number() const {
  std::int64_t value = 0;
  const bool is_read = std::from_chars(rest.data(), rest.data() + rest.size(), value).ec == std::errc();
  return is_read ? std::optional(value) : std::nullopt;
}

Connection::Connection(int descriptor) : file_(io::File::Adopt{descriptor}, "a connection") {
  fcntl(descriptor, F_SETFL, O_NONBLOCK);
  set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
}

std::vector<Message> Connection::receive() {
  std::vector<Message> messages;
  std::array<char, 65536> buffer{};  // As much as a pipe holds.
  const ssize_t count = is_open_ ? read(descriptor(), buffer.data(), buffer.size()) : 0;
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) is_open_ = false;
  for (const char letter : std::string_view(buffer.data(), std::max<ssize_t>(count, 0))) {
    if (letter == '\n') {
      messages.emplace_back(std::exchange(partial_line_, {}));
    } else if (partial_line_.size() < longest_line) {
      partial_line_ += letter;
    }
  }
  return messages;
}

void Connection::send(std::string_view line) {
  const std::string text = fmt::format("{}\n", line);
  // A closed connection is left for `receive` to find, after the lines that came before.
  ::send(descriptor(), text.data(), text.size(), MSG_NOSIGNAL);
}

void Connection::close_if_unreachable_for(double seconds) const {
  set_option(descriptor(), IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(1000 * seconds));
}

Listener::Listener(bool is_loopback_only, int port) : file_(io::File::Adopt{open_socket()}, "a socket") {
  std::vector<std::string> own = is_loopback_only ? std::vector<std::string>() : addresses_of_this_host();
  sockaddr_in address = socket_address(own.empty() ? loopback_address : "0.0.0.0", port);
  if (own.empty()) own = {loopback_address};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  set_option(descriptor(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(descriptor(), generic, size) != 0 || listen(descriptor(), SOMAXCONN) != 0 ||
      getsockname(descriptor(), generic, &size) != 0) {
    throw InputError(fmt::format("cannot listen on port {}: {}. Choose another --port", port, io::last_system_error()));
  }
  addresses_ = fmt::format("{}:{}", fmt::join(own, ","), ntohs(address.sin_port));
}

std::unique_ptr<Connection> Listener::accept() const {
  const int accepted = accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC);
  return accepted < 0 ? nullptr : std::make_unique<Connection>(accepted);
}

std::unique_ptr<Connection> connect_to(const std::string& addresses, std::string_view greeting, double seconds) {
  const std::vector<std::string> parts = io::split(addresses, ':');
  std::vector<std::unique_ptr<Connection>> tried;
  std::vector<pollfd> waits;
  for (const std::string& each : io::split(parts.at(0), ',')) {
    const sockaddr_in address = socket_address(each, std::stoi(parts.at(1)));
    const int descriptor = tried.emplace_back(std::make_unique<Connection>(open_socket()))->descriptor();
    const bool is_under_way =
        connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 || errno == EINPROGRESS;
    waits.push_back({.fd = is_under_way ? descriptor : -1, .events = POLLOUT});
  }
  const auto is_hopeful = [&] { return std::ranges::any_of(waits, [](const pollfd& wait) { return wait.fd >= 0; }); };
  for (WaitTimer timer(seconds); is_hopeful() && timer.seconds() < seconds;) {
    if (poll(waits.data(), waits.size(), 100) <= 0) continue;
    for (std::size_t index = 0; index < waits.size(); ++index) {
      pollfd& wait = waits[index];
      if (wait.revents == POLLOUT) {
        tried[index]->send(greeting);
        wait.events = POLLIN;
      } else if (char first = 0; wait.revents != 0) {
        if (recv(wait.fd, &first, 1, MSG_PEEK) == 1) return std::move(tried[index]);
        wait.fd = -1;
      }
    }
  }
  return nullptr;
}

void wait_for_input(const std::vector<int>& descriptors, double seconds) {
  std::vector<pollfd> waits(descriptors.size());
  std::ranges::transform(descriptors, waits.begin(), [](int each) { return pollfd{.fd = each, .events = POLLIN}; });
  poll(waits.data(), waits.size(), static_cast<int>(1000 * seconds));
}

}  // namespace ringfuse::launch::supervisor
