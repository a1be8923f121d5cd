#include <algorithm>
#include <cmath>
#include <cstring>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/pack.hpp>
#include <ringfuse/core/cpu/rows.hpp>

// A job is one head of one sequence, taken a block of queries at a time. Scores are [keys, queries], so that softmax
// runs down the columns, in whole vectors. Keys that the block does not see are never touched.

namespace ringfuse::cpu {
namespace {

using kernels::Attention;

constexpr std::int64_t block_queries = 32;
struct alignas(64) PerQuery : std::array<float, block_queries> {};

struct QueryBlock : Range {
  std::int64_t keys;  ///< The number of keys that any of the queries attends to.
};

/// One head's queries, keys or values, or a gradient of those, in fp32 or in pairs, and with padded rows.
class HeadMatrix {
 public:
  HeadMatrix(Simd simd, const Attention& attention, Words words = Words::floats)
      : simd_(simd),
        words_(words),
        length_(attention.length),
        size_(attention.head_size),
        stride_(round_up(depth_in(words, size_), column_multiple)),
        values_(length_ * stride_) {}

  std::int64_t stride() const { return stride_; }
  float* row(std::int64_t index) { return values_.data() + index * stride_; }
  void zero() { std::fill_n(row(0), length_ * stride_, 0.0F); }

  void load(const FactorBlock& stored) {
    if (words_ == Words::floats) return widen_rows(simd_, stored.first, stored.stride, row(0), stride_, length_, size_);
    for (std::int64_t index = 0; index < length_; ++index)
      std::memcpy(row(index), (stored.first + index * stored.stride).data, size_ * size_of(DType::bf16));
  }
  void store(Operand to, std::int64_t to_stride) { narrow_rows(simd_, row(0), stride_, to, to_stride, length_, size_); }

  void divide(const Range& rows, const PerQuery& divisors) {
    for (std::int64_t index = 0; index < rows.size; ++index) {
      float* values = row(rows.begin + index);
      const float factor = 1 / divisors[index];
#pragma omp simd
      for (std::int64_t i = 0; i < stride_; ++i) values[i] *= factor;
    }
  }

 private:
  Simd simd_;
  Words words_;
  std::int64_t length_;
  std::int64_t size_;
  std::int64_t stride_;
  Floats values_;
};

/// The next head's rows. They lie too far apart for the processor's prefetcher, so softmax asks for them as it goes.
struct NextRows {
  std::array<Operand, 4> matrices{};
  std::array<std::int64_t, 4> strides{};
  std::int64_t columns = 0;

  void fetch(std::int64_t row) const {
    for (std::size_t i = 0; i < matrices.size() && matrices[i]; ++i) {
      const char* first = static_cast<const char*>((matrices[i] + row * strides[i]).data);
      for (std::int64_t byte = 0; byte < columns * size_of(matrices[i].type); byte += 64)
        __builtin_prefetch(first + byte, 0, 2);
    }
  }
};

/// One head's operands, and the steps that forward and backward share.
class Head {
 public:
  Head(const Team& team, const Attention& attention)
      : simd_(team.simd),
        words_(words_for(team, attention.qkv.type)),
        attention_(attention),
        keys_(simd_, attention, words_),
        transposed_(attention.head_size * block_queries) {}

  // The head's offset in the output, and the offsets of its queries, keys and values in `qkv`.
  std::int64_t start() const { return first_token() * attention_.width() + head() * attention_.head_size; }
  std::int64_t query_start() const { return first_token() * attention_.qkv_width() + head() * attention_.head_size; }
  std::int64_t key_start() const {
    return first_token() * attention_.qkv_width() + attention_.width() +
           head() / attention_.heads_per_key() * attention_.head_size;
  }
  std::int64_t value_start() const { return key_start() + attention_.key_width(); }

  FactorBlock rows_at(Operand first, std::int64_t stride) const {
    return {first, stride, /*depth_is_contiguous=*/true, attention_.head_size, attention_.length};
  }
  FactorBlock queries() const { return rows_at(attention_.qkv + query_start(), attention_.qkv_width()); }
  FactorBlock keys() const { return rows_at(attention_.qkv + key_start(), attention_.qkv_width()); }
  FactorBlock values() const { return rows_at(attention_.qkv + value_start(), attention_.qkv_width()); }

  /// Products of two stored factors may use bf16, which loses nothing. The softmax and its gradient stay in fp32.
  Words words() const { return words_; }
  HeadMatrix& loaded_keys() { return keys_; }

  /// Returns whether its keys and values are new.
  bool turn_to(std::int64_t job) {
    const bool has_keys = job_ >= 0 && job_ / attention_.heads_per_key() == job / attention_.heads_per_key();
    job_ = job;
    if (!has_keys) keys_.load(keys());
    return !has_keys;
  }

  /// None before the head's last block, or after the last head. `upstream` has the output's layout.
  NextRows next_rows(QueryBlock own, Operand upstream = {}) {
    if (own.end() < attention_.length || job_ + 1 == attention_.batch * attention_.heads) return {};
    const std::int64_t stride = attention_.qkv_width();
    ++job_;
    const NextRows next{{attention_.qkv + query_start(), attention_.qkv + key_start(), attention_.qkv + value_start(),
                         upstream ? upstream + start() : upstream},
                        {stride, stride, stride, attention_.width()},
                        attention_.head_size};
    --job_;
    return next;
  }

  template <class Work>
  void for_each_block(const Work& work) const {
    for_each_piece({0, attention_.length}, block_queries, [&](Range own) {
      work(QueryBlock{own, attention_.keys_seen_by(own.end() - 1)});
    });
  }

  float* log_sums(QueryBlock own) const { return attention_.log_sums + job_ * attention_.length + own.begin; }

  /// out[key, query] = the product of those rows. `key_rows` holds `words()`.
  void dot_rows(HeadMatrix& key_rows, const FactorBlock& query_rows, QueryBlock own, float* out) {
    pack_panels(simd_, words_, query_rows.part({0, attention_.head_size}, {own.begin, own.size}), transposed_.data());
    multiply(simd_, {.rows = own.keys,
                     .columns = round_up(own.size, column_multiple),
                     .depth = depth_in(words_, attention_.head_size),
                     .a = {key_rows.row(0), key_rows.stride()},
                     .b = transposed_.data(),
                     .out = out,
                     .out_stride = block_queries,
                     .is_packed = true,
                     .words = words_});
  }

  /// The scores are not scaled yet.
  void score(QueryBlock own, float* scores) {
    dot_rows(keys_, queries(), own, scores);
    for (int key = 1; attention_.is_causal && key < own.size; ++key) {
      float* row = scores + (own.begin + key) * block_queries;
#pragma omp simd
      for (int query = 0; query < block_queries; ++query) row[query] = query < key ? -INFINITY : row[query];
    }
  }

  void drop(QueryBlock own, float* weights) const {
    const kernels::DropoutMask mask = attention_.mask;
    const std::int64_t length = attention_.length;
    if (mask.rate == 0) return;
    for (std::int64_t key = 0; key < own.keys; ++key) {
      const std::int64_t first = (job_ * length + own.begin) * length + key;
#pragma omp simd
      for (std::int64_t query = 0; query < block_queries; ++query)
        weights[key * block_queries + query] *= mask.factor(first + query * length);
    }
  }

  /// The queries' rows of `out` become their weighted sums of the keys' rows.
  void sum_over_keys(const float* weights, QueryBlock own, HeadMatrix& key_rows, HeadMatrix& out) const {
    multiply(simd_, {own.size,
                     out.stride(),
                     own.keys,
                     {weights, 1, block_queries},
                     key_rows.row(0),
                     out.row(own.begin),
                     out.stride()});
  }

  /// Adds to each key's row of `out` its weighted sum of the queries' rows.
  void add_over_queries(const float* weights, QueryBlock own, HeadMatrix& query_rows, HeadMatrix& out) const {
    multiply(simd_, {own.keys,
                     out.stride(),
                     own.size,
                     {weights, block_queries},
                     query_rows.row(own.begin),
                     out.row(0),
                     out.stride(),
                     /*accumulates=*/true});
  }

 private:
  std::int64_t first_token() const { return job_ / attention_.heads * attention_.length; }
  std::int64_t head() const { return job_ % attention_.heads; }

  Simd simd_;
  Words words_;
  const Attention& attention_;
  HeadMatrix keys_;
  Floats transposed_;
  std::int64_t job_ = -1;
};

/// Calls `visit(index, query)` on all scores of a block.
template <class Visit>
void for_each_score(QueryBlock own, const Visit& visit, const NextRows& next = {}) {
  for (std::int64_t start = 0; start < own.keys * block_queries; start += block_queries) {
    next.fetch(start / block_queries);
#pragma omp simd
    for (std::int64_t query = 0; query < block_queries; ++query) visit(start + query, query);
  }
}

/// Leaves the scores as exponentials, and returns their sums. It is cheaper to divide the output by those.
PerQuery exponentiate(QueryBlock own, float* scores, float scale, float* log_sums, const NextRows& next) {
  PerQuery largest;
  PerQuery sums{};
  largest.fill(-INFINITY);
  for_each_score(own,
                 [&](auto i, auto query) { largest[query] = scores[i] > largest[query] ? scores[i] : largest[query]; });
  for (float& each : largest) each *= scale;
  for_each_score(
      own,
      [&](auto i, auto query) { sums[query] += scores[i] = kernels::exponential(scores[i] * scale - largest[query]); },
      next);
  for (std::int64_t query = 0; query < own.size; ++query) log_sums[query] = largest[query] + std::log(sums[query]);
  return sums;
}

/// Turns the scores into their softmax, and the gradient of that into that of the scores before their scale.
void softmax_gradient(QueryBlock own, float* scores, const float* own_log_sums, float* gradients, float scale,
                      const NextRows& next) {
  PerQuery log_sums{};
  PerQuery means{};
  std::copy_n(own_log_sums, own.size, log_sums.data());
  for_each_score(
      own,
      [&](auto i, auto query) {
        scores[i] = kernels::exponential(scores[i] * scale - log_sums[query]);
        means[query] += scores[i] * gradients[i];
      },
      next);
  for_each_score(own, [&](auto i, auto query) { gradients[i] = scores[i] * (gradients[i] - means[query]) * scale; });
}

}  // namespace

void execute(const Team& team, const Attention& attention) {
  const std::int64_t length = attention.length;
  team.parallel_for(attention.batch * attention.heads, length * length, [&](Range jobs) {
    Head head(team, attention);
    HeadMatrix values(team.simd, attention);
    HeadMatrix out(team.simd, attention);
    Floats weights(length * block_queries);
    for (std::int64_t job = jobs.begin; job < jobs.end(); ++job) {
      if (head.turn_to(job)) values.load(head.values());
      head.for_each_block([&](QueryBlock own) {
        head.score(own, weights.data());
        const PerQuery sums =
            exponentiate(own, weights.data(), attention.scale(), head.log_sums(own), head.next_rows(own));
        head.drop(own, weights.data());
        head.sum_over_keys(weights.data(), own, values, out);
        out.divide(own, sums);
      });
      out.store(attention.out + head.start(), attention.width());
    }
  });
}

void execute(const Team& team, const kernels::AttentionGradient& gradient) {
  const Attention& attention = gradient.forward;
  const std::int64_t length = attention.length;
  const std::int64_t width = attention.width();
  // The heads that share keys add to one gradient, so one thread takes them all.
  const std::int64_t group_size = attention.heads_per_key();
  team.parallel_for(attention.batch * attention.key_heads, group_size * length * length, [&](Range groups) {
    Head head(team, attention);
    HeadMatrix queries(team.simd, attention);
    const bool has_paired_keys = head.words() == Words::bf16_pairs;
    HeadMatrix wide_keys(team.simd, attention);
    HeadMatrix values(team.simd, attention, head.words());
    HeadMatrix upstream(team.simd, attention);
    HeadMatrix grad_queries(team.simd, attention);
    HeadMatrix grad_keys(team.simd, attention);
    HeadMatrix grad_values(team.simd, attention);
    Floats weights(length * block_queries);
    Floats grad_scores(length * block_queries);
    for (std::int64_t job = groups.begin * group_size; job < groups.end() * group_size; ++job) {
      const bool has_new_keys = head.turn_to(job);
      const FactorBlock stored_upstream = head.rows_at(gradient.upstream + head.start(), width);
      queries.load(head.queries());
      upstream.load(stored_upstream);
      if (has_new_keys) {
        if (has_paired_keys) wide_keys.load(head.keys());
        values.load(head.values());
        grad_keys.zero();
        grad_values.zero();
      }
      head.for_each_block([&](QueryBlock own) {
        head.score(own, weights.data());
        head.dot_rows(values, stored_upstream, own, grad_scores.data());
        head.drop(own, grad_scores.data());
        softmax_gradient(own, weights.data(), head.log_sums(own), grad_scores.data(), attention.scale(),
                         head.next_rows(own, gradient.upstream));
        head.drop(own, weights.data());
        head.add_over_queries(weights.data(), own, upstream, grad_values);
        head.add_over_queries(grad_scores.data(), own, queries, grad_keys);
        head.sum_over_keys(grad_scores.data(), own, has_paired_keys ? wide_keys : head.loaded_keys(), grad_queries);
      });
      grad_queries.store(gradient.qkv_gradient + head.query_start(), attention.qkv_width());
      if ((job + 1) % group_size != 0) continue;
      grad_keys.store(gradient.qkv_gradient + head.key_start(), attention.qkv_width());
      grad_values.store(gradient.qkv_gradient + head.value_start(), attention.qkv_width());
    }
  });
}

}  // namespace ringfuse::cpu
