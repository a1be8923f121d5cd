#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/create.hpp>
#include <ringfuse/core/ops/matmul.hpp>
#include <ringfuse/core/ops/reduce.hpp>

// The fused kernel takes self-attention without a mask. All else is composed of general ops, which store the scores.

namespace ringfuse::ops {
namespace {

constexpr std::string_view sdpa_name = "scaled_dot_product_attention";

/// A size counted from the end, where 1 is the last. Missing dimensions have size 1.
std::int64_t size_from_end(const Shape& shape, std::size_t place) {
  return place <= shape.size() ? shape[shape.size() - place] : 1;
}

struct AttentionInputs {
  Variable query;
  Variable key;
  Variable value;

  std::int64_t queries() const { return size_from_end(query.shape(), 2); }
  std::int64_t keys() const { return size_from_end(key.shape(), 2); }

  [[noreturn]] void refuse(std::string_view why) const {
    throw Error(fmt::format("{}: got {}, {} and {}, but {}", sdpa_name, to_string(query.shape()),
                            to_string(key.shape()), to_string(value.shape()), why));
  }
};

/// Returns the shape of the scores.
Shape check_attention_inputs(const AttentionInputs& in, bool enable_gqa) {
  Shape scores = in.query.shape();
  if (scores.size() < 2 || in.key.shape().size() < 2 || in.value.shape().size() < 2 ||
      in.key.shape().back() != scores.back() || size_from_end(in.value.shape(), 2) != in.keys())
    in.refuse("needs [..., queries, size], [..., keys, size] and [..., keys, value_size]");
  scores.back() = in.keys();
  for (const Shape& shape : {in.key.shape(), in.value.shape()}) {
    if (shape.size() > scores.size()) scores.insert(scores.begin(), shape.size() - scores.size(), 1);
    for (std::size_t place = 3; place <= shape.size(); ++place) {
      const std::int64_t size = size_from_end(shape, place);
      std::int64_t& joint = scores[scores.size() - place];
      if (place == 3 && enable_gqa) {
        if (size < 1 || joint % size != 0) in.refuse("the heads of key and value must divide those of query");
      } else if (joint == 1) {
        joint = size;
      } else if (size != 1 && size != joint) {
        in.refuse(place == 3 ? "their heads do not broadcast. For grouped queries, set enable_gqa"
                             : "their leading dimensions do not broadcast");
      }
    }
  }
  return scores;
}

void check_attention_options(const ScaledDotProductOptions& options, const Shape& scores) {
  if (!(options.dropout.rate >= 0 && options.dropout.rate < 1))
    throw Error(
        fmt::format("{}: the dropout rate is {}, but must be from 0 to below 1", sdpa_name, options.dropout.rate));
  if (!options.attn_mask) return;
  const Shape& mask = options.attn_mask.shape();
  for (std::size_t place = 1; place <= mask.size(); ++place) {
    const std::int64_t size = size_from_end(mask, place);
    if (place <= scores.size() && (size == 1 || size == size_from_end(scores, place))) continue;
    throw Error(fmt::format("{}: the mask {} does not broadcast to the scores, which are {}", sdpa_name,
                            to_string(mask), to_string(scores)));
  }
}

bool can_fuse(const AttentionInputs& in, const ScaledDotProductOptions& options) {
  const Shape& query = in.query.shape();
  const Shape& key = in.key.shape();
  if (options.attn_mask || !(options.scale.value_or(1) > 0) || key != in.value.shape() || query.back() == 0)
    return false;
  if (query.size() == 3) return key == query;
  return query.size() == 4 && key.size() == 4 && key[0] == query[0] && key[1] > 0 && key[1] <= query[1] &&
         key[2] == query[2];
}

/// One copy packs the inputs. The result is a view, whose heads can be merged again without a copy.
Variable attend_fused(const AttentionInputs& in, const ScaledDotProductOptions& options) {
  const bool has_heads = in.query.shape().size() == 4;
  const auto by_token = [&](const Variable& x) { return has_heads ? transpose(x, 1, 2) : unsqueeze(x, 2); };
  const Variable query = by_token(in.query);
  const Variable key = by_token(in.key);
  const Variable qkv = cat({query, key, by_token(in.value)}, 2);
  const Shape& shape = qkv.shape();
  const Variable y = attention(reshape(qkv, {shape[0], shape[1], shape[2] * shape[3]}),
                               {query.shape()[2], key.shape()[2], options.is_causal, options.dropout, options.scale});
  return has_heads ? transpose(reshape(y, query.shape()), 1, 2) : y;
}

/// rows[..., heads, queries, n] times matrices[..., key_heads, n, m]. The heads that share a matrix are one taller
/// head.
Variable multiply_by_key_heads(const Variable& rows, const Variable& matrices, DType result_type) {
  const std::int64_t heads = size_from_end(rows.shape(), 3);
  const std::int64_t key_heads = size_from_end(matrices.shape(), 3);
  if (key_heads == 0 || key_heads >= heads) return multiply_matrices(rows, matrices, result_type);
  const auto with_heads = [&](const Variable& x, std::int64_t count) {
    Shape shape = x.shape();
    shape[shape.size() - 3] = count;
    shape[shape.size() - 2] = size_from_end(rows.shape(), 2) * (heads / count);
    return reshape(x, shape);
  };
  return with_heads(multiply_matrices(with_heads(rows, key_heads), matrices, result_type), heads);
}

/// What the masks add to the scores, in the smallest shape that broadcasts to them. Absent if there is no mask.
Variable score_offsets(const AttentionInputs& in, const ScaledDotProductOptions& options) {
  Variable offsets = options.attn_mask;
  if (offsets) offsets = is_floating(offsets.type()) ? offsets.to(DType::fp32) : where(offsets, 0.0, -INFINITY);
  if (!options.is_causal) return offsets;
  Device& device = in.query.device();
  const Variable is_seen = le(arange(device, in.keys()), unsqueeze(Variable(arange(device, in.queries())), 1));
  return where(is_seen, offsets ? Argument(offsets) : Argument(0.0), -INFINITY);
}

Variable attend_composed(const AttentionInputs& in, const Shape& scores_shape, const ScaledDotProductOptions& options) {
  const DType type = in.query.type();
  const float usual_scale = 1 / std::sqrt(static_cast<float>(std::max<std::int64_t>(in.query.shape().back(), 1)));
  Variable weights;
  Variable is_blind;  // Where a query attends to no key.
  {
    const Autocast fp32_scores(AutocastPolicy::all_half(DType::fp32));
    Variable scores = scale(multiply_by_key_heads(in.query, transpose(in.key, -1, -2), DType::fp32),
                            options.scale.value_or(usual_scale));
    if (Variable offsets = score_offsets(in, options); offsets && in.keys() > 0) {
      if (options.attn_mask) {
        // Softmax would give NaN there. The mask is smaller than the scores, so that is where it is mended.
        is_blind = eq(offsets.shape().empty() ? offsets : amax(detach(offsets), -1, /*keepdim=*/true), -INFINITY);
        offsets = where(is_blind, 0.0, offsets);
      }
      scores = add(scores, offsets);
    }
    weights = dropout(expand(softmax(scores, -1), scores_shape), options.dropout);
  }
  const Variable y = multiply_by_key_heads(weights.to(type), in.value, type);
  return is_blind ? masked_fill(y, is_blind, 0) : y;
}

}  // namespace

Variable scaled_dot_product_attention(const Variable& query, const Variable& key, const Variable& value,
                                      const ScaledDotProductOptions& options) {
  const Shape scores = check_attention_inputs({query, key, value}, options.enable_gqa);
  check_attention_options(options, scores);
  const DType type = Autocast::type_for(Op::attention, {query.type(), key.type(), value.type()});
  const AttentionInputs in{query.to(type), key.to(type), value.to(type)};
  return can_fuse(in, options) ? attend_fused(in, options) : attend_composed(in, scores, options);
}

}  // namespace ringfuse::ops
