#include <algorithm>
#include <optional>
#include <unordered_map>

#include <ringfuse/comm/backends/host/adasum.hpp>
#include <ringfuse/comm/backends/host/data_movement.hpp>
#include <ringfuse/comm/backends/host/doubling.hpp>
#include <ringfuse/comm/backends/host/host_backend.hpp>
#include <ringfuse/comm/backends/host/ring.hpp>
#include <ringfuse/comm/backends/host/shared_memory.hpp>
#include <ringfuse/comm/backends/host/shared_memory_all_reduce.hpp>

namespace ringfuse::comm::host {
namespace {

using Nodes = std::vector<std::vector<int>>;

std::vector<int> flatten(const Nodes& nodes) {
  std::vector<int> ranks;
  for (const std::vector<int>& node : nodes) ranks.insert(ranks.end(), node.begin(), node.end());
  return ranks;
}

SharedMemoryAllReduce::AcrossNodes all_reduce_function(Algorithm algorithm) {
  return algorithm == Algorithm::doubling ? doubling_all_reduce : ring_all_reduce;
}

std::byte* output_of(const Work& work) { return static_cast<std::byte*>(work.pieces[0].to); }
const std::byte* input_of(const Work& work) { return static_cast<const std::byte*>(work.pieces[0].from); }

class HostBackend final : public Backend {
 public:
  HostBackend(Transport& transport, const Topology& topology, std::span<const int> members, Algorithm algorithm,
              const Tuning& tuning)
      : transport_(transport),
        nodes_(topology.group_by_node(members)),
        tuning_(tuning),
        algorithm_(algorithm),
        group_(transport, flatten(nodes_), {}, tuning) {
    std::unordered_map<int, int> member_of;
    for (int member = 0; member < std::ssize(members); ++member) member_of[members[member]] = member;
    for (int position = 0; position < group_.size(); ++position)
      member_at_.push_back(member_of[group_.rank_at(position)]);
    // MPI_Allreduce would need a communicator for each process set.
    if (algorithm == Algorithm::mpi && group_.size() < transport.size()) algorithm_ = Algorithm::ring;
    const bool nodes_are_shared = nodes_.size() < members.size();
    if (algorithm == Algorithm::window || algorithm == Algorithm::hierarchical) algorithm_ = Algorithm::automatic;
    wants_shared_memory_ = algorithm_ == Algorithm::automatic && nodes_are_shared;
  }

  Task run(const Work& work) override {
    switch (work.collective) {
      case Collective::all_gather:
        return all_gather(work);
      case Collective::reduce_scatter:
        return group_.size() > 1 ? reduce_scatter(work) : all_reduce(work);
      case Collective::broadcast:
        return broadcast(work);
      case Collective::all_to_all:
        return all_to_all(work);
      default:
        return is_adasum(work.arithmetic.op) ? adasum(work) : all_reduce(work);
    }
  }

  std::string description() const override {
    if (shared_memory_) return nodes_.size() == 1 ? "shared memory" : "shared memory and MPI (ring)";
    if (algorithm_ == Algorithm::mpi) return "MPI_Allreduce";
    if (algorithm_ == Algorithm::doubling) return "MPI (doubling)";
    return lacks_shared_memory_ ? "MPI (ring; /dev/shm has no room for a window)" : "MPI (ring)";
  }

 private:
  Task all_reduce(const Work& work) {
    if (std::exchange(wants_shared_memory_, false)) co_await open_shared_memory();
    const Reduction reduction(work.arithmetic, group_.size(), work.pieces);
    const std::int64_t bytes = work.is_fused ? 0 : reduction.bytes_of(reduction.count());
    PipelineProgress pipeline;
    if (group_.size() == 1) {
      const Partial own;
      reduction.reduce({&own, 1}, {0, reduction.count()}, nullptr);
    } else if (algorithm_ == Algorithm::mpi) {
      co_await all_reduce_in_mpi(work);
    } else if (!shared_memory_) {
      const Algorithm chosen = algorithm_ == Algorithm::automatic ? ring_or_doubling(group_.size(), bytes) : algorithm_;
      co_await all_reduce_function(chosen)(group_, reduction, pipeline);
    } else if (nodes_.size() == 1) {
      co_await shared_memory_->all_reduce(reduction);
    } else {
      const Algorithm chosen = ring_or_doubling(static_cast<int>(nodes_.size()), bytes / rails_);
      RingGroup* rail = rail_ ? &*rail_ : nullptr;
      co_await shared_memory_->all_reduce(reduction, rail, all_reduce_function(chosen));
    }
  }

  Task adasum(const Work& work) {
    std::vector<std::vector<int>> leaves;
    if (work.arithmetic.op == ReduceOp::adasum_of_nodes) {
      auto member = member_at_.begin();
      for (const std::vector<int>& node : nodes_) {
        leaves.emplace_back(member, member + std::ssize(node));
        member += std::ssize(node);
      }
    } else {
      for (int member = 0; member < group_.size(); ++member) leaves.push_back({member});
    }
    co_await host::adasum(*this, member_at_[group_.position()], leaves, work);
  }

  Task all_reduce_in_mpi(const Work& work) {
    Arithmetic arithmetic = work.arithmetic;
    if (is_floating(arithmetic.wire)) arithmetic.wire = DType::fp32;
    // Open MPI's vector code saturates narrow integers where the rest of it wraps.
    if (size_of(arithmetic.wire) < 4) arithmetic.wire = DType::int32;
    const Reduction reduction(arithmetic, group_.size(), work.pieces);
    const std::int64_t most = reduction.elements_in(std::int64_t{4} << 20);  // Heartbeats wait for each call.
    for (std::int64_t begin = 0; begin < reduction.count(); begin += most) {
      // Wait for all ranks first: a rank blocked in MPI cannot negotiate, which another may need in order to get here.
      bool has_arrived = true;
      co_await all_reduce_any(has_arrived);
      const Range range{begin, std::min(most, reduction.count() - begin)};
      const auto bytes = static_cast<std::size_t>(reduction.bytes_of(range.size));
      std::byte* place = reduction.receive_buffer(range, nullptr);
      if (place == nullptr) {
        scratch_.resize(std::max(scratch_.size(), bytes));
        place = scratch_.data();
      }
      reduction.pack(range, place);
      transport_.all_reduce({place, bytes}, arithmetic.wire, arithmetic.op);
      const Partial all{place, group_.size()};
      reduction.reduce({&all, 1}, range, nullptr);
    }
  }

  /// Sets the flag if any member's is set.
  Task all_reduce_any(bool& flag) {
    const Piece piece{&flag, &flag, 1};
    const Reduction reduction({DType::boolean, DType::boolean, ReduceOp::max}, group_.size(), {&piece, 1});
    PipelineProgress pipeline;
    co_await doubling_all_reduce(group_, reduction, pipeline);
  }

  /// Sets up shared memory. The number of rails is the smallest node's rank count. If any node fails, none uses it.
  Task open_shared_memory() {
    const auto [smallest, largest] = std::ranges::minmax(nodes_, {}, &std::vector<int>::size);
    const std::vector<int>& neighbours = *std::ranges::find_if(
        nodes_, [&](const std::vector<int>& node) { return std::ranges::count(node, transport_.rank()) > 0; });
    RingGroup node(transport_, neighbours, {}, tuning_);
    rails_ = static_cast<int>(smallest.size());
    const SharedMemoryAllReduce::Layout layout{node.size(), node.position(), rails_,
                                               tuning_.slot_bytes * std::min<std::int64_t>(std::ssize(largest) / 2, 4),
                                               tuning_.rounds_per_pass};
    std::shared_ptr<std::byte> memory;
    co_await share_memory(node, layout.bytes(), memory);

    lacks_shared_memory_ = memory == nullptr;
    co_await all_reduce_any(lacks_shared_memory_);
    if (lacks_shared_memory_) co_return;
    shared_memory_.emplace(memory, layout);
    if (node.position() < rails_) open_rail(node.position());
  }

  void open_rail(int rail) {
    std::vector<int> ranks;
    std::vector<int> weights;
    for (const std::vector<int>& node : nodes_) {
      ranks.push_back(node[rail]);
      weights.push_back(static_cast<int>(node.size()));
    }
    rail_.emplace(transport_, ranks, weights, tuning_);
  }

  /// Returns the block of each ring position, in a buffer that holds `counts[member] * unit` for each member in turn.
  std::vector<Range> blocks_of(const std::vector<std::int64_t>& counts, std::int64_t unit) const {
    std::vector<Range> by_member;
    by_member.reserve(counts.size());
    for (const std::int64_t count : counts) {
      by_member.push_back({by_member.empty() ? 0 : by_member.back().end(), count * unit});
    }
    std::vector<Range> blocks(counts.size());
    for (int position = 0; position < group_.size(); ++position) {
      blocks[position] = by_member[member_at_[position]];
    }
    return blocks;
  }

  bool is_one_shared_node() const { return shared_memory_ && nodes_.size() == 1; }

  Task reduce_scatter(const Work& work) {
    const std::vector<Range> blocks = blocks_of(work.send_counts, 1);
    const Reduction reduction(work.arithmetic, group_.size(), work.pieces, blocks[group_.position()].begin);
    if (is_one_shared_node() && reduction.elements_in(tuning_.slot_bytes) >= group_.size()) {
      co_await shared_memory_->reduce_scatter(reduction, blocks);
    } else {
      co_await ring_reduce_scatter(group_, reduction, blocks);
    }
  }

  Task all_gather(const Work& work) {
    const std::vector<Range> blocks = blocks_of(work.receive_counts, size_of(work.arithmetic.type));
    const std::int64_t bytes = std::ranges::max(blocks, {}, &Range::end).end();
    const Range own = blocks[group_.position()];
    if (input_of(work) != output_of(work) + own.begin)
      std::copy_n(input_of(work), own.size, output_of(work) + own.begin);
    if (is_one_shared_node()) {
      co_await shared_memory_->all_gather(output_of(work), blocks);
      co_return;
    }
    if (group_.size() <= 4 || ring_or_doubling(group_.size(), bytes) == Algorithm::ring) {
      co_await ring_all_gather(group_, output_of(work), blocks);
      co_return;
    }
    // A small all-gather is faster as a sum with zeros, which takes log N steps rather than N.
    std::fill_n(output_of(work), own.begin, std::byte{});
    std::fill_n(output_of(work) + own.end(), bytes - own.end(), std::byte{});
    const Piece whole{output_of(work), output_of(work), bytes};
    const Reduction sum({DType::uint8, DType::uint8}, group_.size(), {&whole, 1});
    PipelineProgress pipeline;
    co_await doubling_all_reduce(group_, sum, pipeline);
  }

  Task broadcast(const Work& work) {
    const std::int64_t bytes = work.count() * size_of(work.arithmetic.type);
    const auto root = static_cast<int>(std::ranges::find(member_at_, work.root) - member_at_.begin());
    if (root == group_.position() && input_of(work) != output_of(work)) {
      std::copy_n(input_of(work), bytes, output_of(work));
    }
    return host::broadcast(group_, output_of(work), bytes, root);
  }

  Work::Blocks by_position(const Work::Blocks& by_member) const {
    Work::Blocks blocks(by_member.size());
    std::ranges::transform(member_at_, blocks.begin(), [&](int member) { return by_member[member]; });
    return blocks;
  }

  Task all_to_all(const Work& work) {
    const Work::Blocks sent = by_position(work.sent_blocks());
    const Work::Blocks received = by_position(work.received_blocks());
    Range node;
    for (auto each = nodes_.begin(); node.end() <= group_.position(); ++each) node = {node.end(), std::ssize(*each)};
    co_await host::all_to_all(group_, node, sent, received);
  }

  Transport& transport_;
  Nodes nodes_;
  Tuning tuning_;
  Algorithm algorithm_;
  RingGroup group_;
  std::vector<int> member_at_;  ///< By ring position.

  bool wants_shared_memory_ = false;  ///< The first all-reduce opens it, when all members are known to take part.
  bool lacks_shared_memory_ = false;
  std::optional<SharedMemoryAllReduce> shared_memory_;
  int rails_ = 1;
  std::optional<RingGroup> rail_;
  std::vector<std::byte> scratch_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Transport& transport, const Topology& topology, std::span<const int> members,
                                      Algorithm algorithm, const Tuning& tuning) {
  return std::make_unique<HostBackend>(transport, topology, members, algorithm, tuning);
}

}  // namespace ringfuse::comm::host
