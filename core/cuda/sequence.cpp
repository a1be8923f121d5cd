#include <algorithm>

#include <ringfuse/core/cuda/dense.hpp>
#include <ringfuse/core/cuda/sequence.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::cuda {
namespace {

using kernels::Gemm;
using kernels::Operand;

struct Scratch {
  Scratch(const Queue& queue, std::int64_t count, DType type)
      : memory(queue.scratch.allocate(count * size_of(type))), operand{memory.get(), type} {}

  float* floats() const { return static_cast<float*>(operand.data); }

  std::shared_ptr<void> memory;
  Operand operand;
};

/// Attention for as many heads as have room for their scores.
class HeadGroup {
 public:
  enum class Left : std::uint8_t { as_it_is, transposed };

  HeadGroup(const Queue& queue, DenseExecutor& dense, const Heads& heads)
      : queue_(queue), dense_(dense), heads_(heads) {}

  Scratch squares(DType type) const { return {queue_, heads_.count * heads_.length * heads_.length, type}; }

  Scratch gather(Operand tokens, std::int64_t parts, std::int64_t part) const {
    Scratch matrices(queue_, heads_.count * heads_.length * heads_.size, heads_.attention.qkv.type);
    execute(queue_, HeadCopy{heads_, tokens + part * heads_.attention.width(), parts, matrices.operand});
    return matrices;
  }

  /// In fp32: the products of all rows of the one with all rows of the other.
  Scratch pair_up(const Scratch& of_queries, const Scratch& of_keys) const {
    Scratch out = squares(DType::fp32);
    dense_.run_batch({of_queries.operand, of_keys.operand, out.operand, heads_.length, heads_.length, heads_.size,
                      /*transpose_a=*/false, /*transpose_b=*/true},
                     heads_.count);
    return out;
  }

  /// Writes square * matrices to a part of `tokens`.
  void mix(const Scratch& square, Left left, const Scratch& matrices, Operand tokens, std::int64_t parts,
           std::int64_t part) const {
    const Scratch out(queue_, heads_.count * heads_.length * heads_.size, matrices.operand.type);
    dense_.run_batch({square.operand, matrices.operand, out.operand, heads_.length, heads_.size, heads_.length,
                      left == Left::transposed},
                     heads_.count);
    execute(queue_,
            HeadCopy{heads_, tokens + part * heads_.attention.width(), parts, out.operand, /*to_matrices=*/false});
  }

 private:
  const Queue& queue_;
  DenseExecutor& dense_;
  Heads heads_;
};

template <class Work>
void for_each_group(const kernels::Attention& attention, const Work& work) {
  constexpr std::int64_t most_scores = std::int64_t{1} << 26;
  constexpr std::int64_t most_heads = 1024;  // Enough to fill a GPU, and well within cuBLAS's grids.
  if (attention.length == 0) return;
  const std::int64_t all = attention.batch * attention.heads;
  const std::int64_t length = round_up(attention.length, 8);
  const std::int64_t groups = divide_up(all, std::clamp<std::int64_t>(most_scores / (length * length), 1, most_heads));
  for (std::int64_t group = 0; group < groups; ++group) {
    const Range own = even_part({0, all}, groups, group);
    work(Heads{attention, own.begin, own.size, length, round_up(attention.head_size, 8)});
  }
}

}  // namespace

void execute(const Queue& queue, DenseExecutor& dense, const kernels::Attention& attention) {
  for_each_group(attention, [&](const Heads& heads) {
    const HeadGroup group(queue, dense, heads);
    const Scratch scores = group.pair_up(group.gather(attention.qkv, 3, 0), group.gather(attention.qkv, 3, 1));
    const Scratch weights = group.squares(attention.qkv.type);
    execute(queue, CausalSoftmax{heads, scores.floats(), weights.operand});
    group.mix(weights, HeadGroup::Left::as_it_is, group.gather(attention.qkv, 3, 2), attention.out, 1, 0);
  });
}

void execute(const Queue& queue, DenseExecutor& dense, const kernels::AttentionGradient& gradient) {
  const Operand qkv = gradient.forward.qkv;
  for_each_group(gradient.forward, [&](const Heads& heads) {
    const HeadGroup group(queue, dense, heads);
    const Scratch queries = group.gather(qkv, 3, 0);
    const Scratch keys = group.gather(qkv, 3, 1);
    const Scratch upstream = group.gather(gradient.upstream, 1, 0);
    const Scratch scores = group.pair_up(queries, keys);
    const Scratch of_weights = group.pair_up(upstream, group.gather(qkv, 3, 2));
    const Scratch weights = group.squares(qkv.type);
    const Scratch of_scores = group.squares(qkv.type);
    execute(queue, CausalSoftmax{heads, scores.floats(), weights.operand, of_weights.floats(), of_scores.operand});
    group.mix(of_scores, HeadGroup::Left::as_it_is, keys, gradient.qkv_gradient, 3, 0);
    group.mix(of_scores, HeadGroup::Left::transposed, queries, gradient.qkv_gradient, 3, 1);
    group.mix(weights, HeadGroup::Left::transposed, upstream, gradient.qkv_gradient, 3, 2);
  });
}

void execute(const Queue& queue, DenseExecutor& dense, const kernels::Lstm& lstm) {
  const Scratch products(queue, lstm.batch * 4 * lstm.width, DType::fp32);
  const Scratch cells(queue, lstm.batch * lstm.width, DType::fp32);
  const Scratch hidden(queue, lstm.batch * lstm.width, lstm.weight.type);
  for (std::int64_t step = 0; step < lstm.length; ++step) {
    if (step > 0) {
      dense.run(queue, Gemm{hidden.operand, lstm.weight, products.operand, lstm.batch, 4 * lstm.width, lstm.width,
                            /*transpose_a=*/false, /*transpose_b=*/true});
    }
    execute(queue, LstmStep{lstm, step, products.floats(), cells.floats(), hidden.operand});
  }
}

void execute(const Queue& queue, DenseExecutor& dense, const kernels::LstmGradient& gradient) {
  const kernels::Lstm& lstm = gradient.forward;
  const Scratch products(queue, lstm.batch * lstm.width, DType::fp32);
  const Scratch of_cells(queue, lstm.batch * lstm.width, DType::fp32);
  const Scratch of_gates(queue, lstm.batch * 4 * lstm.width, lstm.weight.type);
  for (std::int64_t step = lstm.length - 1; step >= 0; --step) {
    execute(queue, LstmGradientStep{gradient, step, products.floats(), of_cells.floats(), of_gates.operand});
    if (step > 0)
      dense.run(queue, Gemm{of_gates.operand, lstm.weight, products.operand, lstm.batch, lstm.width, 4 * lstm.width});
  }
}

}  // namespace ringfuse::cuda
