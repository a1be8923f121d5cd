#include <algorithm>

#include <ringfuse/core/cuda/attention.hpp>
#include <ringfuse/core/cuda/dense.hpp>
#include <ringfuse/core/cuda/staged.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::cuda {
namespace {

using kernels::Attention;

struct QkvParts {
  QkvParts(const Attention& attention, kernels::Operand qkv)
      : queries{qkv, attention.qkv_width()},
        keys{qkv + attention.width(), attention.qkv_width(), attention.heads_per_key()},
        values{keys.first + attention.key_width(), attention.qkv_width(), attention.heads_per_key()} {}

  HeadPart queries;
  HeadPart keys;
  HeadPart values;
};

/// Attention for as many heads as have room for their scores.
class HeadGroup {
 public:
  enum class Left : std::uint8_t { as_it_is, transposed };

  HeadGroup(const Queue& queue, DenseExecutor& dense, const Heads& heads)
      : queue_(queue), dense_(dense), heads_(heads) {}

  Scratch squares(DType type) const { return {queue_, heads_.count * heads_.length * heads_.length, type}; }

  Scratch gather(const HeadPart& part) const {
    Scratch matrices(queue_, heads_.count * heads_.length * heads_.size, heads_.attention.qkv.type);
    execute(queue_, HeadCopy{heads_, part, matrices.operand});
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

  /// Writes square * matrices to `part`.
  void mix(const Scratch& square, Left left, const Scratch& matrices, const HeadPart& part) const {
    const Scratch out(queue_, heads_.count * heads_.length * heads_.size, matrices.operand.type);
    dense_.run_batch({square.operand, matrices.operand, out.operand, heads_.length, heads_.size, heads_.length,
                      left == Left::transposed},
                     heads_.count);
    execute(queue_, HeadCopy{heads_, part, out.operand, /*to_matrices=*/false});
  }

 private:
  const Queue& queue_;
  DenseExecutor& dense_;
  Heads heads_;
};

void run_forward(const Queue& queue, const HeadGroup& group, const Heads& heads) {
  const Attention& attention = heads.attention;
  const QkvParts qkv(attention, attention.qkv);
  const Scratch scores = group.pair_up(group.gather(qkv.queries), group.gather(qkv.keys));
  const Scratch weights = group.squares(attention.qkv.type);
  execute(queue, AttentionSoftmax{heads, scores.floats(), weights.operand});
  group.mix(weights, HeadGroup::Left::as_it_is, group.gather(qkv.values), {attention.out, attention.width()});
}

void run_gradient(const Queue& queue, const HeadGroup& group, const Heads& heads,
                  const kernels::AttentionGradient& gradient) {
  const Attention& attention = heads.attention;
  const QkvParts qkv(attention, attention.qkv);
  const QkvParts result(attention, gradient.qkv_gradient);
  const Scratch queries = group.gather(qkv.queries);
  const Scratch keys = group.gather(qkv.keys);
  const Scratch upstream = group.gather({gradient.upstream, attention.width()});
  const Scratch scores = group.pair_up(queries, keys);
  const Scratch of_weights = group.pair_up(upstream, group.gather(qkv.values));
  const Scratch weights = group.squares(attention.qkv.type);
  const Scratch of_scores = group.squares(attention.qkv.type);
  execute(queue, AttentionSoftmax{heads, scores.floats(), weights.operand, of_weights.floats(), of_scores.operand});
  group.mix(of_scores, HeadGroup::Left::as_it_is, keys, result.queries);
  group.mix(of_scores, HeadGroup::Left::transposed, queries, result.keys);
  group.mix(weights, HeadGroup::Left::transposed, upstream, result.values);
}

}  // namespace

void run_unfused(const Queue& queue, DenseExecutor& dense, const kernels::AttentionGradient& work) {
  constexpr std::int64_t most_scores = std::int64_t{1} << 26;
  constexpr std::int64_t most_heads = 1024;  // Enough to fill a GPU, and well within cuBLAS's grids.
  const Attention& attention = work.forward;
  const std::int64_t length = round_up(attention.length, 8);
  // The heads that share keys stay together.
  const std::int64_t sharers = attention.heads_per_key();
  const std::int64_t all = attention.batch * attention.key_heads;
  const std::int64_t groups =
      divide_up(all, std::max<std::int64_t>(1, std::min(most_scores / (length * length), most_heads) / sharers));
  for (std::int64_t index = 0; index < groups; ++index) {
    const Range own = even_part({0, all}, groups, index);
    const Heads heads{attention, own.begin * sharers, own.size * sharers, length, round_up(attention.head_size, 8)};
    const HeadGroup group(queue, dense, heads);
    if (work.upstream) {
      run_gradient(queue, group, heads, work);
    } else {
      run_forward(queue, group, heads);
    }
  }
}

}  // namespace ringfuse::cuda
