#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <tuple>

#include <gtest/gtest.h>

#include "support/thread_ranks.hpp"

namespace ringfuse::testing {
namespace {

using comm::Request;

struct Transfer {
  std::span<const std::byte> source;
  bool sent = false;
  bool delivered = false;
};

/// All messages in flight. The n-th send with an envelope matches the n-th receive with it.
class Network {
 public:
  using Envelope = std::tuple<int, int, int, int>;  // Context, sender, receiver, tag.

  std::shared_ptr<Transfer> post(const Envelope& envelope, const std::span<const std::byte>* to_send) {
    const std::scoped_lock lock(mutex_);
    std::deque<std::shared_ptr<Transfer>>& unmatched = unmatched_[envelope];
    std::shared_ptr<Transfer> message;
    if (!unmatched.empty() && unmatched.front()->sent != (to_send != nullptr)) {
      message = unmatched.front();
      unmatched.pop_front();
    } else {
      message = unmatched.emplace_back(std::make_shared<Transfer>());
    }
    if (to_send != nullptr) *message = {*to_send, true};
    return message;
  }

  bool is_delivered(const Transfer& message) {
    const std::scoped_lock lock(mutex_);
    return message.delivered;
  }

  bool deliver(Transfer& message, std::span<std::byte> to) {
    const std::scoped_lock lock(mutex_);
    if (message.delivered || !message.sent || delays_() % 3 == 0) return message.delivered;
    if (message.source.size() != to.size()) throw Error("a message does not fit its receive");
    std::ranges::copy(message.source, to.begin());
    return message.delivered = true;
  }

  void keep_alive(std::shared_ptr<void> memory) {
    const std::scoped_lock lock(mutex_);
    kept_.push_back(std::move(memory));
  }

  /// Delivery of a message, and of those behind it, may be put off to a later call.
  void exchange(int context, int rank, std::vector<comm::Message>& outgoing, std::vector<comm::Message>& incoming) {
    const std::scoped_lock lock(mutex_);
    for (comm::Message& message : outgoing)
      messages_[{context, message.rank}].push_back({rank, std::move(message.bytes)});
    outgoing.clear();
    for (auto& waiting = messages_[{context, rank}]; !waiting.empty() && delays_() % 8 != 0; waiting.pop_front()) {
      incoming.push_back(std::move(waiting.front()));
    }
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<int, int>, std::deque<comm::Message>> messages_;
  std::map<Envelope, std::deque<std::shared_ptr<Transfer>>> unmatched_;
  std::minstd_rand delays_;
  std::vector<std::shared_ptr<void>> kept_;
};

class Poll final : public Request {
 public:
  explicit Poll(std::function<bool()> poll) : poll_(std::move(poll)) {}
  bool done() override { return poll_(); }

 private:
  std::function<bool()> poll_;
};

class Group final : public Request {
 public:
  bool done() override {
    std::erase_if(parts, [](const auto& part) { return part->done(); });
    return parts.empty();
  }

  std::vector<std::unique_ptr<Request>> parts;
};

class ThreadMailbox final : public comm::Mailbox {
 public:
  ThreadMailbox(Network& network, int context, int rank) : network_(network), context_(context), rank_(rank) {}

  bool exchange(std::vector<comm::Message>& outgoing, std::vector<comm::Message>& incoming) override {
    network_.exchange(context_, rank_, outgoing, incoming);
    return true;
  }
  bool is_sending() const override { return false; }

 private:
  Network& network_;
  int context_;
  int rank_;
};

class ThreadTransport final : public comm::Transport {
 public:
  ThreadTransport(Network& network, int context, int rank, std::vector<int> nodes)
      : network_(network), context_(context), rank_(rank), nodes_(std::move(nodes)) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(nodes_.size()); }
  int node_leader() const override {
    return static_cast<int>(std::ranges::find(nodes_, nodes_[rank_]) - nodes_.begin());
  }

  std::unique_ptr<Request> send(std::span<const std::byte> bytes, int to, int tag) override {
    const auto message = network_.post({context_, rank_, to, tag}, &bytes);
    return std::make_unique<Poll>([this, message] { return network_.is_delivered(*message); });
  }

  std::unique_ptr<Request> receive(std::span<std::byte> bytes, int from, int tag) override {
    const auto message = network_.post({context_, from, rank_, tag}, nullptr);
    return std::make_unique<Poll>([this, message, bytes] { return network_.deliver(*message, bytes); });
  }

  std::unique_ptr<Request> broadcast(std::span<std::byte> bytes, int root) override {
    if (rank_ != root) return receive(bytes, root, collective_tag);
    auto group = std::make_unique<Group>();
    for (int other = 0; other < size(); ++other) {
      if (other != root) group->parts.push_back(send(bytes, other, collective_tag));
    }
    return group;
  }

  std::unique_ptr<Request> all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    auto group = std::make_unique<Group>();
    for (int other = 0; other < size(); ++other) {
      group->parts.push_back(send(own, other, collective_tag));
      group->parts.push_back(receive(all.subspan(other * own.size(), own.size()), other, collective_tag));
    }
    return group;
  }

  std::unique_ptr<Request> duplicate(std::unique_ptr<Transport>& copy) override {
    copy = std::make_unique<ThreadTransport>(network_, context_ * 1000 + ++copies_, rank_, nodes_);
    return std::make_unique<Group>();
  }

  void keep_alive(std::shared_ptr<void> memory) override { network_.keep_alive(std::move(memory)); }

  std::unique_ptr<comm::Mailbox> open_mailbox() override {
    return std::make_unique<ThreadMailbox>(network_, context_, rank_);
  }

  void all_reduce(std::span<std::byte> /*bytes*/, DType /*type*/, comm::ReduceOp /*op*/) override {
    throw Error("the baseline needs a real MPI");
  }

 private:
  static constexpr int collective_tag = -1;

  Network& network_;
  int context_;
  int copies_ = 0;
  int rank_;
  std::vector<int> nodes_;
};

}  // namespace

void run_ranks(int ranks, const std::function<void(comm::World&)>& work, const std::vector<int>& nodes) {
  const std::vector<int> placement = nodes.empty() ? std::vector<int>(ranks) : nodes;
  Network network;
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      SCOPED_TRACE(::testing::Message() << "rank " << rank << " of " << ranks);
      comm::World world(std::make_unique<ThreadTransport>(network, 0, rank, placement),
                        "node" + std::to_string(placement[rank]));
      work(world);  // An exception ends the process, which is better than leaving the others to wait.
    });
  }
}

}  // namespace ringfuse::testing
