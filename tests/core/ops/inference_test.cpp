#include <algorithm>
#include <cmath>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/inference.hpp>

#include "core/ops/ops_fixture.hpp"

namespace ringfuse::testing {
namespace {

using ops::inference::KeyValueCache;

/// Multiples of 1/16 up to 1. Every type holds them, and fp32 holds the sums of their products.
std::vector<float> sixteenths(std::int64_t count, std::uint64_t seed) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(Random(seed).below(33, i) - 16) / 16;
  return values;
}

/// The causal attention of one token of `qkv`, in fp64.
std::vector<double> attention_of(const std::vector<float>& qkv, std::int64_t token, std::int64_t heads,
                                 std::int64_t key_heads, std::int64_t size) {
  const auto at = [&](std::int64_t row, std::int64_t head, std::int64_t column) {
    return static_cast<double>(qkv[(row * (heads + 2 * key_heads) + head) * size + column]);
  };
  std::vector<double> out(heads * size);
  for (std::int64_t head = 0; head < heads; ++head) {
    const std::int64_t key_head = heads + head * key_heads / heads;
    double total = 0;
    for (std::int64_t key = 0; key <= token; ++key) {
      double score = 0;
      for (std::int64_t c = 0; c < size; ++c) score += at(token, head, c) * at(key, key_head, c);
      const double weight = std::exp(score / std::sqrt(size));
      total += weight;
      for (std::int64_t c = 0; c < size; ++c) out[head * size + c] += weight * at(key, key_head + key_heads, c);
    }
    for (std::int64_t c = 0; c < size; ++c) out[head * size + c] /= total;
  }
  return out;
}

TEST_P(Ops, InferenceLinearIsExactInBothLayouts) {
  std::vector<Shape> cases{{1, 1, 1}, {1, 530, 70}, {1, 64, 520}, {2, 1030, 67}};
  while (cases.size() < 12) cases.push_back({std::max<std::int64_t>(1, pick(-8, 9)), pick(1, 80), pick(1, 80)});
  for (const Shape& sizes : cases) {
    const std::int64_t rows = sizes[0];
    const std::int64_t inputs = sizes[1];
    const std::int64_t outputs = sizes[2];
    const std::vector<float> x = sixteenths(rows * inputs, 1);
    const std::vector<float> weight = sixteenths(inputs * outputs, 2);
    const std::vector<float> bias = sixteenths(outputs, 3);
    for (const bool is_outputs_first : {false, true}) {
      const bool has_bias = pick(0, 2) > 0;
      std::vector<float> expected(rows * outputs);
      for (std::int64_t index = 0; index < rows * outputs; ++index) {
        const std::int64_t o = index % outputs;
        double sum = has_bias ? bias[o] : 0;
        for (std::int64_t i = 0; i < inputs; ++i)
          sum += x[index / outputs * inputs + i] * weight[is_outputs_first ? o * inputs + i : i * outputs + o];
        expected[index] = static_cast<float>(sum);
      }
      const Shape stored = is_outputs_first ? Shape{outputs, inputs} : Shape{inputs, outputs};
      const Tensor y = (is_outputs_first ? ops::inference::linear : ops::inference::project)(
          Tensor::from_floats(device(), {rows, inputs}, x), Tensor::from_floats(device(), stored, weight).to(type()),
          has_bias ? Tensor::from_floats(device(), {outputs}, bias) : Tensor());
      EXPECT_EQ(y.to_floats(), expected) << to_string(sizes) << (is_outputs_first ? " linear" : " project");
    }
  }
}

TEST_P(Ops, KeyValueCacheGivesCausalAttention) {
  for (int trial = 0; trial < 4; ++trial) {
    const bool is_long = trial == 0;
    const std::int64_t key_heads = is_long ? 2 : pick(1, 3);
    const std::int64_t heads = key_heads * (is_long ? 2 : pick(1, 3));
    const std::int64_t size = is_long ? 32 : pick(1, 20);
    const std::int64_t prompt = is_long ? 260 : pick(1, 9);
    const std::int64_t length = prompt + 2;
    const kernels::CacheLayout layout{heads, key_heads, size, length};
    const std::vector<float> values = sixteenths(length * layout.qkv_width(), trial);
    const Tensor qkv = Tensor::from_floats(device(), {length, layout.qkv_width()}, values);
    KeyValueCache cache(device(), layout, type());
    for (const Range tokens : {Range{0, prompt}, Range{prompt, 1}, Range{prompt + 1, 1}}) {
      const Tensor y = is_long ? cache.attend_last(qkv.rows(tokens)) : cache.attend(qkv.rows(tokens));
      const std::int64_t rows = is_long ? 1 : tokens.size;
      ASSERT_EQ(y.shape(), (Shape{rows, heads * size}));
      const std::vector<float> found = y.to_floats();
      for (std::int64_t row = 0; row < rows; ++row) {
        const std::vector<double> expected = attention_of(values, tokens.end() - rows + row, heads, key_heads, size);
        for (std::size_t i = 0; i < expected.size(); ++i)
          ASSERT_NEAR(found[row * heads * size + i], expected[i], 2e-6) << "trial " << trial;
      }
    }
    EXPECT_THROW(cache.attend(qkv.rows({0, 1})), Error) << "the cache is full";
  }
}

}  // namespace
}  // namespace ringfuse::testing
