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

/// The steps of attention, for a group of heads whose scores fit in scratch memory together.
class HeadGroup {
 public:
  enum class Left : std::uint8_t { as_it_is, transposed };

  HeadGroup(const Queue& queue, DenseExecutor& dense, const Heads& heads)
      : queue_(queue), dense_(dense), heads_(heads) {}

  Scratch score_matrices(DType type) const { return {queue_, heads_.count * heads_.length * heads_.length, type}; }

  Scratch gather(const HeadPart& part) const {
    Scratch matrices(queue_, heads_.count * heads_.length * heads_.size, heads_.attention.qkv.type);
    execute(queue_, HeadCopy{heads_, part, matrices.operand});
    return matrices;
  }

  /// The dot product of each row of `query_rows` with each row of `key_rows`, in fp32.
  Scratch dot_rows(const Scratch& query_rows, const Scratch& key_rows) const {
    Scratch out = score_matrices(DType::fp32);
    dense_.run_batch({query_rows.operand, key_rows.operand, out.operand, heads_.length, heads_.length, heads_.size,
                      /*transpose_a=*/false, /*transpose_b=*/true},
                     heads_.count);
    return out;
  }

  /// Writes square * matrices to `part`.
  void multiply_into(const Scratch& square, Left left, const Scratch& matrices, const HeadPart& part) const {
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
  const Scratch scores = group.dot_rows(group.gather(qkv.queries), group.gather(qkv.keys));
  const Scratch weights = group.score_matrices(attention.qkv.type);
  execute(queue, AttentionSoftmax{heads, scores.floats(), weights.operand});
  group.multiply_into(weights, HeadGroup::Left::as_it_is, group.gather(qkv.values), {attention.out, attention.width()});
}

void run_gradient(const Queue& queue, const HeadGroup& group, const Heads& heads,
                  const kernels::AttentionGradient& gradient) {
  const Attention& attention = heads.attention;
  const QkvParts qkv(attention, attention.qkv);
  const QkvParts result(attention, gradient.qkv_gradient);
  const Scratch queries = group.gather(qkv.queries);
  const Scratch keys = group.gather(qkv.keys);
  const Scratch upstream = group.gather({gradient.upstream, attention.width()});
  const Scratch scores = group.dot_rows(queries, keys);
  const Scratch grad_weights = group.dot_rows(upstream, group.gather(qkv.values));
  const Scratch weights = group.score_matrices(attention.qkv.type);
  const Scratch grad_scores = group.score_matrices(attention.qkv.type);
  execute(queue, AttentionSoftmax{heads, scores.floats(), weights.operand, grad_weights.floats(), grad_scores.operand});
  group.multiply_into(grad_scores, HeadGroup::Left::as_it_is, keys, result.queries);
  group.multiply_into(grad_scores, HeadGroup::Left::transposed, queries, result.keys);
  group.multiply_into(weights, HeadGroup::Left::transposed, upstream, result.values);
}

}  // namespace

void run_unfused(const Queue& queue, DenseExecutor& dense, const kernels::AttentionGradient& work) {
  constexpr std::int64_t max_scores = std::int64_t{1} << 26;
  constexpr std::int64_t max_heads = 1024;  // Enough to fill a GPU, and well within cuBLAS's grids.
  const Attention& attention = work.forward;
  const std::int64_t length = round_up(attention.length, 8);
  // The heads that share keys stay together.
  const std::int64_t group_size = attention.heads_per_key();
  const std::int64_t all = attention.batch * attention.key_heads;
  const std::int64_t groups =
      divide_up(all, std::max<std::int64_t>(1, std::min(max_scores / (length * length), max_heads) / group_size));
  for (std::int64_t index = 0; index < groups; ++index) {
    const Range own = even_part({0, all}, groups, index);
    const Heads heads{attention, own.begin * group_size, own.size * group_size, length,
                      round_up(attention.head_size, 8)};
    const HeadGroup group(queue, dense, heads);
    if (work.upstream) {
      run_gradient(queue, group, heads, work);
    } else {
      run_forward(queue, group, heads);
    }
  }
}

}  // namespace ringfuse::cuda
