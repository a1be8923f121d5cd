#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sys/socket.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/tools/run/stuck_connections.hpp>

namespace ringfuse::launch::supervisor {
namespace {

// The C library's header has names for these states, but lacks the newer fields of tcp_info.
constexpr unsigned tcp_established = 1;
constexpr unsigned tcp_syn_sent = 2;

struct TcpSocket {
  inet_diag_msg names{};
  tcp_info state{};

  /// How often the kernel has repeated data, or probed a full window; 0 if the last try got an answer.
  int tries() const {
    const bool is_answered = state.tcpi_last_ack_recv <= state.tcpi_last_data_sent;
    return std::max<int>(is_answered ? 0 : state.tcpi_retransmits, state.tcpi_probes);
  }

  /// A busy server with a full backlog answers the SYN, and then drops all else in silence.
  bool has_carried_data() const { return state.tcpi_bytes_acked > 1 || state.tcpi_bytes_received > 0; }
};

TcpSocket read_socket(nlmsghdr* message) {
  TcpSocket found;
  auto* names = static_cast<inet_diag_msg*>(NLMSG_DATA(message));
  found.names = *names;
  auto left = static_cast<int>(NLMSG_PAYLOAD(message, sizeof *names));
  for (auto* part = reinterpret_cast<rtattr*>(names + 1); RTA_OK(part, left); part = RTA_NEXT(part, left)) {
    if (part->rta_type == INET_DIAG_INFO)
      std::memcpy(&found.state, RTA_DATA(part), std::min(RTA_PAYLOAD(part), sizeof found.state));
  }
  return found;
}

/// Of all processes on this host, as `ss` finds them. /proc/net/tcp does not say when the last answer came.
std::vector<TcpSocket> tcp_sockets() {
  const io::File kernel(io::File::Adopt{socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)}, "a socket");
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            {.sdiag_family = AF_INET,
             .sdiag_protocol = IPPROTO_TCP,
             .idiag_ext = 1U << (INET_DIAG_INFO - 1U),
             .idiag_states = 1U << tcp_established | 1U << tcp_syn_sent}};
  std::vector<TcpSocket> sockets;
  if (send(kernel.descriptor(), &request, sizeof request, 0) < 0) return sockets;
  alignas(nlmsghdr) std::array<char, 32768> buffer{};
  while (true) {
    ssize_t left = recv(kernel.descriptor(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (left <= 0) return sockets;
    for (auto* message = reinterpret_cast<nlmsghdr*>(buffer.data()); NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY) return sockets;
      sockets.push_back(read_socket(message));
    }
  }
}

}  // namespace

std::vector<StuckConnections::Stuck> StuckConnections::find(const Processes& processes) {
  constexpr int fewest_tries = 3;  // After a pause, the kernel may take minutes to repeat one packet that was lost.
  const std::map<std::uint32_t, Stopwatch> earlier = std::exchange(unanswered_, {});
  std::set<std::string> reached;
  std::vector<Stuck> stuck;
  for (const TcpSocket& each : tcp_sockets()) {
    const std::string address = inet_ntoa({each.names.id.idiag_dst[0]});
    const std::uint32_t inode = each.names.idiag_inode;
    if (each.names.idiag_state == tcp_syn_sent) {
      if (each.state.tcpi_retransmits > 0 && has_socket(processes, inode)) unconnected_.try_emplace(address);
      continue;
    }
    reached.insert(address);
    if (each.tries() == 0 || !each.has_carried_data()) continue;
    const Stopwatch since = unanswered_[inode] = earlier.contains(inode) ? earlier.at(inode) : Stopwatch();
    if (each.tries() >= fewest_tries && has_socket(processes, inode))
      stuck.push_back({address, std::min(since.seconds(), each.state.tcpi_last_ack_recv / 1000.0), true});
  }
  std::erase_if(unconnected_, [&](const auto& entry) { return reached.contains(entry.first); });
  for (const auto& [address, since] : unconnected_) stuck.push_back({address, since.seconds(), false});
  return stuck;
}

}  // namespace ringfuse::launch::supervisor
