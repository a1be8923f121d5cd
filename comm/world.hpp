#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <ringfuse/comm/activity.hpp>
#include <ringfuse/comm/topology.hpp>
#include <ringfuse/comm/transport.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::comm {

/// An error that every rank throws at the same point with the same message. One rank can report it, and all can shut
/// down in order; after any other error the job must be aborted.
class JobError : public Error {
 public:
  JobError(const std::string& message, bool bad_input) : Error(message), bad_input_(bad_input) {}
  bool is_bad_input() const { return bad_input_; }

 private:
  bool bad_input_;
};

/// Names and values for `World::require_same`, in the same order on all ranks.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// All ranks of a job, and blocking collectives for start-up and shutdown. All ranks call the constructor and the
/// non-const methods in the same order, from one thread.
class World {
 public:
  World(std::unique_ptr<Transport> transport, const std::string& host);

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }
  int local_rank() const { return topology_.local_rank_of(rank()); }
  const std::vector<int>& local_ranks() const { return topology_.ranks_on(topology_.node_of(rank())); }
  const Topology& topology() const { return topology_; }

  Activity& activity() { return activity_; }

  const std::string& host_of(int rank) const { return hosts_.at(rank); }

  /// As in "rank 3 on node17".
  std::string name_of(int rank) const;

  void barrier() { all_gather(char{}); }

  void broadcast(std::span<std::byte> bytes, int root);
  std::string broadcast(std::string text, int root);

  /// Overwrites the tensor with the root's. Its size and type must be the same on all ranks.
  void broadcast(const Tensor& tensor, int root);

  /// Every rank's value, in rank order.
  template <class Value>
  std::vector<Value> all_gather(const Value& own) {
    static_assert(std::is_trivially_copyable_v<Value>);
    std::vector<Value> all(size());
    wait(transport_->all_gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all))));
    return all;
  }

  /// Every rank's list, in rank order. The lengths may differ.
  template <class Value>
  std::vector<std::vector<Value>> all_gather_lists(std::vector<Value> own) {
    static_assert(std::is_trivially_copyable_v<Value>);
    const std::vector<std::size_t> lengths = all_gather(own.size());
    for (const std::size_t length : lengths) own.resize(length > own.size() ? length : own.size());
    std::vector<Value> padded(own.size() * size());
    wait(transport_->all_gather(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(padded))));
    std::vector<std::vector<Value>> all;
    for (const std::size_t length : lengths) {
      const Value* first = padded.data() + all.size() * own.size();
      all.emplace_back(first, first + length);
    }
    return all;
  }

  std::vector<std::string> all_gather_texts(const std::string& own);

  /// Returns all ranks' bytes in rank order on the root, and nothing elsewhere. All ranks pass the same number of
  /// bytes.
  std::vector<std::byte> gather(std::span<const std::byte> own, int root);

  /// Fills `all` on the root, where rank r's bytes go to `places[r]`. Only the root passes `all` and `places`.
  void gather(std::span<const std::byte> own, std::span<std::byte> all, std::span<const Range> places, int root);

  /// Lets rank 0 direct the others, where only it knows what is needed: as when a failed write is tried again. Rank 0
  /// runs `lead`, and each `ask` there runs `answer` on all ranks, which may communicate. An error of `lead` is
  /// thrown on rank 0 alone, once the others have returned.
  using Ask = std::function<void(const std::string& request)>;
  void serve_rank_0(const std::function<void(const Ask& ask)>& lead, const Ask& answer);

  /// Runs `work`, which must not communicate. If it throws on any rank, all throw the lowest such rank's error as a
  /// JobError.
  void run_and_sync_errors(const std::function<void()>& work);

  /// Throws a JobError that names the first setting in which a rank differs from rank 0, and both values.
  void require_same(const Settings& settings);

  /// Returns the same ranks with a separate transport, for another thread. The watchdog does not see its calls.
  std::unique_ptr<World> duplicate() { return std::make_unique<World>(duplicate_transport(), host_of(rank())); }

  /// Returns a separate transport, for use on another thread.
  std::unique_ptr<Transport> duplicate_transport();

 private:
  void wait(std::unique_ptr<Request> request);

  Activity activity_;
  std::unique_ptr<Transport> transport_;
  Topology topology_;
  std::vector<std::string> hosts_;
};

}  // namespace ringfuse::comm
