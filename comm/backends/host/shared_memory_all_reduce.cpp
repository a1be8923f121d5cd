#include <algorithm>
#include <utility>

#include <ringfuse/comm/backends/host/shared_memory_all_reduce.hpp>

// Each stage is a task that goes through the rounds in order, and the stages run interleaved. So a round is packed,
// reduced and unpacked while it is in cache, and the node works on some rounds while others cross the network.

namespace ringfuse::comm::host {
namespace {

std::int64_t rounds_for(std::span<const Range> blocks, std::int64_t piece_size) {
  return divide_up(std::ranges::max(blocks, {}, &Range::size).size, piece_size);
}

Range piece_of(Range block, std::int64_t round, std::int64_t piece_size) {
  const std::int64_t done = std::min(round * piece_size, block.size);
  return {block.begin + done, std::min(piece_size, block.size - done)};
}

}  // namespace

/// A range of a reduction, cut into rounds that each fit a slot.
class SharedMemoryAllReduce::Rounds {
 public:
  Rounds(const Reduction& of, Range whole, const Layout& layout) : reduction(of), whole_(whole), layout_(layout) {}

  std::int64_t count() const { return divide_up(whole_.size, round_size()); }

  Range operator[](std::int64_t round) const {
    const std::int64_t begin = whole_.begin + round * round_size();
    return {begin, std::min(round_size(), whole_.end() - begin)};
  }

  Range part(std::int64_t round, int rail) const {
    return rail < layout_.rails ? even_part((*this)[round], layout_.rails, rail) : Range{(*this)[round].begin, 0};
  }
  Range own_part(std::int64_t round) const { return part(round, layout_.own); }

  const Reduction& reduction;

 private:
  std::int64_t round_size() const { return reduction.elements_in(layout_.slot_bytes); }

  Range whole_;
  const Layout& layout_;
};

SharedMemoryAllReduce::SharedMemoryAllReduce(std::shared_ptr<std::byte> memory, const Layout& layout)
    : memory_(std::move(memory)),
      layout_(layout),
      inputs_(memory_.get(), layout.ranks, layout.own, layout.slot_bytes),
      results_(memory_.get() + layout.slots_bytes(), layout.ranks, layout.own, layout.slot_bytes),
      terms_(layout.ranks) {}

Task SharedMemoryAllReduce::all_reduce(const Reduction& reduction) {
  const Rounds rounds(reduction, {0, reduction.count()}, layout_);
  std::vector<Task> stages;
  stages.push_back(post_inputs(rounds));
  // If every rank reduces everything, it waits for the others once instead of twice. With two ranks that reads no more.
  if (layout_.ranks == 2 || layout_.ranks * reduction.bytes_of(reduction.count()) <= layout_.slot_bytes) {
    stages.push_back(reduce_whole_rounds(rounds));
  } else {
    stages.push_back(reduce_into_results(rounds));
    stages.push_back(unpack_results(rounds, /*includes_own=*/false));
  }
  co_await stages;
}

Task SharedMemoryAllReduce::all_reduce(const Reduction& reduction, RingGroup* rail, AcrossNodes across_nodes) {
  const std::int64_t pass_size = layout_.rounds_per_pass * reduction.elements_in(layout_.slot_bytes);
  for (std::int64_t begin = 0; begin < reduction.count(); begin += pass_size) {
    const Rounds rounds(reduction, {begin, std::min(pass_size, reduction.count() - begin)}, layout_);
    std::int64_t own_count = 0;
    for (std::int64_t round = 0; round < rounds.count(); ++round) own_count += rounds.own_part(round).size;
    partials_.resize(std::max<std::size_t>(partials_.size(), reduction.bytes_of(own_count)));
    const Piece own{partials_.data(), partials_.data(), own_count};
    const Reduction rest = reduction.over_partials(own);

    PipelineProgress pipeline{.available = 0};
    std::vector<Task> stages;
    stages.push_back(post_inputs(rounds));
    stages.push_back(reduce_into_partials(rounds, pipeline));
    if (rail != nullptr) stages.push_back(across_nodes(*rail, rest, pipeline));
    stages.push_back(post_partials(rounds, pipeline));
    stages.push_back(unpack_results(rounds, /*includes_own=*/true));
    co_await stages;
  }
}

// In each round a rank's slot has a piece of every rank's block.
Task SharedMemoryAllReduce::reduce_scatter(const Reduction& reduction, std::span<const Range> blocks) {
  const std::int64_t piece_size = reduction.elements_in(layout_.slot_bytes) / layout_.ranks;
  std::vector<Task> stages;
  stages.push_back(post_blocks(reduction, blocks, piece_size));
  stages.push_back(reduce_own_block(reduction, blocks, piece_size));
  co_await stages;
}

Task SharedMemoryAllReduce::post_blocks(const Reduction& reduction, std::span<const Range> blocks,
                                        std::int64_t piece_size) {
  for (std::int64_t round = 0; round < rounds_for(blocks, piece_size); ++round) {
    co_await [&] { return inputs_.can_post(); };
    for (int rank = 0; rank < layout_.ranks; ++rank)
      reduction.pack(piece_of(blocks[rank], round, piece_size),
                     inputs_.own_slot() + reduction.bytes_of(rank * piece_size));
    inputs_.post();
  }
}

Task SharedMemoryAllReduce::reduce_own_block(const Reduction& reduction, std::span<const Range> blocks,
                                             std::int64_t piece_size) {
  for (std::int64_t round = 0; round < rounds_for(blocks, piece_size); ++round) {
    co_await [&] { return inputs_.can_read(); };
    const Range own = piece_of(blocks[layout_.own], round, piece_size);
    reduce_slots(reduction, {own.begin - layout_.own * piece_size, 0}, own, nullptr);
  }
}

Task SharedMemoryAllReduce::all_gather(std::byte* whole, std::span<const Range> blocks) {
  std::vector<Task> stages;
  stages.push_back(post_own_block(whole, blocks));
  stages.push_back(copy_other_blocks(whole, blocks));
  co_await stages;
}

Task SharedMemoryAllReduce::post_own_block(const std::byte* whole, std::span<const Range> blocks) {
  for (std::int64_t round = 0; round < rounds_for(blocks, layout_.slot_bytes); ++round) {
    co_await [&] { return results_.can_post(); };
    const Range own = piece_of(blocks[layout_.own], round, layout_.slot_bytes);
    std::copy_n(whole + own.begin, own.size, results_.own_slot());
    results_.post();
  }
}

Task SharedMemoryAllReduce::copy_other_blocks(std::byte* whole, std::span<const Range> blocks) {
  for (std::int64_t round = 0; round < rounds_for(blocks, layout_.slot_bytes); ++round) {
    co_await [&] { return results_.can_read(); };
    for (int rank = 0; rank < layout_.ranks; ++rank) {
      const Range piece = piece_of(blocks[rank], round, layout_.slot_bytes);
      if (rank != layout_.own) std::copy_n(results_.slot_of(rank), piece.size, whole + piece.begin);
    }
    results_.release();
  }
}

void SharedMemoryAllReduce::reduce_slots(const Reduction& reduction, Range round, Range part, std::byte* wire) {
  for (int rank = 0; rank < layout_.ranks; ++rank) {
    terms_[rank].wire = inputs_.slot_of(rank) + reduction.bytes_of(part.begin - round.begin);
  }
  reduction.reduce(terms_, part, wire);
  inputs_.release();
}

Task SharedMemoryAllReduce::post_inputs(const Rounds& rounds) {
  for (std::int64_t round = 0; round < rounds.count(); ++round) {
    co_await [&] { return inputs_.can_post(); };
    rounds.reduction.pack(rounds[round], inputs_.own_slot());
    inputs_.post();
  }
}

Task SharedMemoryAllReduce::reduce_whole_rounds(const Rounds& rounds) {
  for (std::int64_t round = 0; round < rounds.count(); ++round) {
    co_await [&] { return inputs_.can_read(); };
    reduce_slots(rounds.reduction, rounds[round], rounds[round], nullptr);
  }
}

Task SharedMemoryAllReduce::reduce_into_results(const Rounds& rounds) {
  for (std::int64_t round = 0; round < rounds.count(); ++round) {
    co_await [&] { return inputs_.can_read() && results_.can_post(); };
    reduce_slots(rounds.reduction, rounds[round], rounds.own_part(round), results_.own_slot());
    results_.post();
  }
}

Task SharedMemoryAllReduce::reduce_into_partials(const Rounds& rounds, PipelineProgress& pipeline) {
  for (std::int64_t round = 0; round < rounds.count(); ++round) {
    co_await [&] { return inputs_.can_read(); };
    const Range part = rounds.own_part(round);
    reduce_slots(rounds.reduction, rounds[round], part,
                 partials_.data() + rounds.reduction.bytes_of(pipeline.available));
    pipeline.available += part.size;
  }
}

Task SharedMemoryAllReduce::post_partials(const Rounds& rounds, const PipelineProgress& pipeline) {
  std::int64_t posted = 0;
  for (std::int64_t round = 0; round < rounds.count(); ++round) {
    const std::int64_t count = rounds.own_part(round).size;
    co_await [&] { return pipeline.finished >= posted + count && results_.can_post(); };
    std::copy_n(partials_.data() + rounds.reduction.bytes_of(posted), rounds.reduction.bytes_of(count),
                results_.own_slot());
    results_.post();
    posted += count;
  }
}

Task SharedMemoryAllReduce::unpack_results(const Rounds& rounds, bool includes_own) {
  for (std::int64_t round = 0; round < rounds.count(); ++round) {
    co_await [&] { return results_.can_read(); };
    for (int rail = 0; rail < layout_.rails; ++rail) {
      if (includes_own || rail != layout_.own)
        rounds.reduction.unpack(results_.slot_of(rail), rounds.part(round, rail));
    }
    results_.release();
  }
}

}  // namespace ringfuse::comm::host
