#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/io/file.hpp>

// Lines of text between `run` and its agents, over TCP. agent.hpp lists them. No call here blocks.

namespace ringfuse::launch::supervisor {

/// Those of IPv4, without loopback.
std::vector<std::string> addresses_of_this_host();

/// A line, split after its first word.
struct Message {
  explicit Message(std::string_view line);

  /// The whole number that the rest starts with, if any.
  std::optional<std::int64_t> number() const;

  std::string word;
  std::string rest;
};

/// One end of a socket or a pipe.
class Connection {
 public:
  explicit Connection(int descriptor);

  int descriptor() const { return file_.descriptor(); }

  /// False once the other end has closed it, or a call has failed.
  bool is_open() const { return is_open_; }

  /// The whole lines that have arrived.
  std::vector<Message> receive();

  /// Drops the line if the other end has long stopped reading.
  void send(std::string_view line);

  /// Closes the connection when the other host has not acknowledged a line for so long. Its kernel acknowledges
  /// even while its process is suspended.
  void close_if_unreachable_for(double seconds) const;

 private:
  io::File file_;
  std::string partial_line_;
  bool is_open_ = true;
};

class Listener {
 public:
  /// Port 0 is any free one. Throws InputError if the port cannot be had.
  Listener(bool is_loopback_only, int port);

  int descriptor() const { return file_.descriptor(); }

  /// As in "10.0.0.1,192.168.0.1:40123": which of this host's addresses another host reaches is not known here.
  const std::string& addresses() const { return addresses_; }

  /// Null if nobody is waiting.
  std::unique_ptr<Connection> accept() const;

 private:
  io::File file_;
  std::string addresses_;
};

/// Tries all of a Listener's addresses at once, and sends `greeting` to each that connects. Returns the first
/// connection that answers, or null if none has within the time.
std::unique_ptr<Connection> connect_to(const std::string& addresses, std::string_view greeting, double seconds);

/// Returns when one of them has something to read, a signal comes, or the time is over.
void wait_for_input(const std::vector<int>& descriptors, double seconds);

}  // namespace ringfuse::launch::supervisor
