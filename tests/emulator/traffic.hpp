#pragma once

#include <algorithm>
#include <vector>

#include <ringfuse/core/cuda/attention.hpp>
#include <ringfuse/core/cuda/inference.hpp>
#include <ringfuse/core/cuda/lstm.hpp>

#include "emulator/machine.hpp"
#include "emulator/traffic/general.hpp"
#include "emulator/traffic/window.hpp"

// The bytes that each of our kernels moves, from its parameters. Within a launch a value counts once for being read and
// once for being written: whatever is touched again is taken to be in cache. A kernel that is missing here does not
// compile, and RINGFUSE_EMULATOR_AUDIT holds these formulas against the pages that a kernel really touches.

namespace emulator::traffic {

inline std::int64_t values_in(const Segment* segments, std::int64_t count) {
  std::vector<Segment> table(count);
  peek(table.data(), segments, count * sizeof(Segment));
  std::int64_t values = 0;
  for (const Segment& segment : table) values += segment.count;
  return values;
}

template <class Map>
requires requires(Map map) { map.in, map.out, map.count; }
std::int64_t bytes_of(const Map& map) { return map.count * sizes({map.in, map.out}); }

template <class Formula>
std::int64_t bytes_of(const Binary<Formula>& map) {
  return map.count * sizes({map.first, map.second, map.out});
}

/// These and DecideStep touch a few values for each channel or tensor.
template <class Formula>
std::int64_t bytes_of(const ForEach<Formula>& each) {
  return 32 * each.count;
}
inline std::int64_t bytes_of(const DecideStep& decision) { return 4 * decision.segment_count; }

inline std::int64_t bytes_of(const Epilogue& each) { return each.rows * each.columns * sizes({each.in, each.out}); }

inline std::int64_t bytes_of(const Resize& each) {
  return std::min(each.in_size.count(), each.out_size.count()) * sizes({each.in}) +
         each.out_size.count() * sizes({each.out});
}

std::int64_t bytes_of(const ColumnSum& sum, const auto& jobs) {
  return sum.columns * (sum.rows * sizes({sum.in}) + jobs.bands * sizes({sum.out}));
}

inline std::int64_t bytes_of(const Transpose& each, std::int64_t /*down*/, std::int64_t /*across*/) {
  return each.batch * each.rows * each.columns * sizes({each.in, each.out});
}

inline std::int64_t bytes_of(const SwiGlu& each) {
  return each.rows * each.columns * sizes({each.gate, each.up, each.out});
}
inline std::int64_t bytes_of(const SwiGluGradient& each) {
  const SwiGlu& swiglu = each.forward;
  return swiglu.rows * swiglu.columns *
         sizes({swiglu.gate, swiglu.up, each.upstream, each.gate_gradient, each.up_gradient});
}

inline std::int64_t bytes_of(const RotaryAngles& angles) { return 8 * angles.length * angles.pairs; }
inline std::int64_t bytes_of(const Rotary& each) {
  return each.rows * each.columns * sizes({each.in, each.out}) + 8 * each.length * each.pairs;
}

/// Both assume that all tokens are distinct, as far as the vocabulary allows.
inline std::int64_t bytes_of(const Embedding& each) {
  const Lookup& lookup = each.lookup;
  return lookup.width * (std::min(lookup.tokens, lookup.vocabulary) * sizes({each.table}) +
                         each.length * sizes({each.positions}) + lookup.tokens * sizes({each.out}));
}
inline std::int64_t bytes_of(const EmbeddingGradient& each, std::int64_t bands, std::int64_t /*remainders*/,
                             std::int64_t /*stripes*/) {
  const Lookup& lookup = each.lookup;
  return lookup.width *
         (lookup.tokens * sizes({each.upstream}) + 8 * std::min(lookup.tokens, bands * lookup.vocabulary));
}

inline std::int64_t bytes_of(const LayerNorm& norm) {
  return norm.rows * (8 + norm.columns * sizes({norm.in, norm.addend, norm.sum, norm.normal, norm.out}));
}
inline std::int64_t bytes_of(const LayerNormGradient& each, std::int64_t bands = 0, const float* partial = nullptr) {
  const LayerNorm& norm = each.forward;
  const std::int64_t size =
      sizes({each.source(), each.upstream, each.addend, each.in_gradient, each.rounded_in_gradient});
  return norm.rows * (4 + norm.columns * size) + (partial != nullptr ? 8 * bands * norm.columns : 0);
}

// Group norm's kernels with `partial` write the sums of their bands, or read them.
std::int64_t bytes_of(const GroupNorm& norm, const auto& /*jobs*/) { return norm.size() * sizes({norm.in, norm.out}); }
std::int64_t bytes_of(const GroupNorm& norm, const auto& jobs, float* /*partial*/) {
  return norm.size() * sizes({norm.in}) + 8 * norm.samples * jobs.bands * norm.channels;
}
inline std::int64_t bytes_of(const GroupNorm& norm, std::int64_t bands, const float* /*partial*/) {
  return 8 * norm.samples * (bands + 1) * norm.channels;
}
std::int64_t bytes_of(const GroupNormGradient& each, const auto& /*jobs*/) {
  return each.forward.size() * sizes({each.forward.in, each.upstream, each.in_gradient});
}
std::int64_t bytes_of(const GroupNormGradient& each, const auto& jobs, float* partial) {
  return bytes_of(each.forward, jobs, partial) + each.forward.size() * sizes({each.upstream});
}
inline std::int64_t bytes_of(const GroupNormGradient& each, std::int64_t bands, const float* partial) {
  return bytes_of(each.forward, bands, partial);
}

inline std::int64_t relu_bits_of(const BatchNorm& norm) { return norm.relu_bits != nullptr ? 1 : 0; }

inline std::int64_t bytes_of(const BatchNorm& norm) {
  return norm.rows * norm.columns * (8 * sizes({norm.in, norm.residual, norm.out}) + relu_bits_of(norm)) / 8;
}
inline std::int64_t bytes_of(const BatchNormGradient& each) {
  return each.forward.rows * each.forward.columns * sizes({each.forward.in, each.upstream, each.in_gradient});
}

// For each value that goes into a pair of column sums, in eighths of a byte.
inline std::int64_t bits_of_term(const ColumnMoments& moments) { return 8 * sizes({moments.in}); }
inline std::int64_t bits_of_term(const LayerNormGradient& each) { return 8 * sizes({each.source(), each.upstream}); }
inline std::int64_t bits_of_term(const BatchNormSums& sums) {
  return 8 * sizes({sums.forward.in, sums.upstream, sums.second_upstream, sums.masked, sums.forward.out}) +
         relu_bits_of(sums.forward);
}

std::int64_t bytes_of(const auto& terms, std::int64_t rows, std::int64_t columns, const auto& jobs,
                      float* /*partial*/) {
  const auto& [kernel] = terms;
  return rows * columns * bits_of_term(kernel) / 8 + 8 * jobs.bands * columns;
}
std::int64_t bytes_of(const auto& /*terms*/, std::int64_t columns, std::int64_t bands, const float* /*partial*/) {
  return 8 * (bands + 2) * columns;
}

inline std::int64_t bytes_of(const CrossEntropy& loss) {
  return loss.rows * (16 + loss.row_size() * sizes({loss.logits}) * (loss.gradient_scale != 0 ? 2 : 1));
}
inline std::int64_t bytes_of(const CrossEntropyGradient& loss) {
  return loss.rows * (8 + loss.classes * sizes({loss.logits, loss.gradient}));
}

inline std::int64_t bytes_of(const AttentionMask& mask) {
  const Attention& each = mask.attention;
  return each.batch * each.heads * each.length * kept_row_size(each) * sizes({mask.kept});
}

inline std::int64_t bytes_of(const HeadCopy& copy) {
  return copy.heads.count * copy.heads.length * copy.heads.size * sizes({copy.part.first, copy.matrices});
}

/// It reads only the scores that the mask leaves.
inline std::int64_t bytes_of(const AttentionSoftmax& each) {
  const std::int64_t read = each.weight_gradients != nullptr ? 8 : 4;
  return each.heads.count * each.heads.length * each.heads.length *
         (read / (each.heads.attention.is_causal ? 2 : 1) + sizes({each.weights, each.score_gradients}));
}

inline std::int64_t bytes_of(const LstmStep& step) {
  return step.lstm.batch * step.lstm.width * (24 + 11 * sizes({step.lstm.gates}));
}
inline std::int64_t bytes_of(const LstmGradientStep& step) {
  const Lstm& lstm = step.gradient.forward;
  return lstm.batch * lstm.width * (12 + 17 * sizes({lstm.gates}));
}

inline std::int64_t bytes_of(const RowDots& dots) {
  const InferenceLinear& linear = dots.linear;
  return linear.inputs * linear.outputs * sizes({linear.weight}) + 4 * (linear.inputs + linear.outputs);
}
inline std::int64_t bytes_of(const BandSums& sums) {
  return bytes_of(RowDots{sums.linear}) + 4 * (sums.bands - 1) * sums.linear.outputs;
}

inline std::int64_t bytes_of(const CacheAppend& each) {
  return each.tokens * 2 * each.layout.key_heads * each.layout.head_size * (4 + sizes({each.cache}));
}
inline std::int64_t bytes_of(const CachedAttention& each, float* /*scores*/) {
  const CacheLayout& layout = each.layout;
  return 2 * layout.key_heads * each.length * layout.head_size * sizes({each.cache}) +
         8 * layout.heads * (each.length + layout.head_size);
}

template <class Table>
requires requires(Table table) { table.pieces; }
std::int64_t bytes_of(const Table& table, std::int64_t /*tiles*/, const auto& conversion) {
  std::int64_t values = 0;
  for (const Repack::Piece& piece : table.pieces) values += piece.count;
  return values * (size_of(conversion.from) + size_of(conversion.to));
}

template <class Sums>
requires requires(Sums sums) { sums.segments; }
std::int64_t bytes_of(const Sums& sums) { return 4 * values_in(sums.segments, sums.segment_count); }

template <class Rule>
std::int64_t bytes_of(const Update<Rule>& update) {
  const UpdateTarget& target = update.target;
  return values_in(target.segments, target.segment_count) *
         (12 + 8 * Rule::moments + (Rule::moves_weights ? sizes({target.half_weights}) : 0));
}

/// For the emulator's own tests.
inline std::int64_t bytes_of(int* /*values*/) { return 0; }

}  // namespace emulator::traffic
