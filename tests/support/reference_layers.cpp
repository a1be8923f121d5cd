#include <array>
#include <cmath>
#include <memory>
#include <numbers>

#include "support/reference_layers.hpp"

namespace ringfuse::testing::reference {
namespace {

/// An entry of the autograd tape: how a scalar depends on up to two earlier ones. Entry 0 stands for all constants.
struct Entry {
  std::array<std::size_t, 2> from{};
  std::array<double, 2> slopes{};
};
using Tape = std::vector<Entry>;

struct Real {
  Real(double constant = 0) : value(constant) {}  // NOLINT(google-explicit-constructor): formulas mix the two.

  Real(double result, const Real& a, double slope_a, const Real& b = {}, double slope_b = 0)
      : value(result), tape(a.tape != nullptr ? a.tape : b.tape) {
    if (tape == nullptr) return;
    index = tape->size();
    tape->push_back({{a.index, b.index}, {slope_a, slope_b}});
  }

  double value;
  Tape* tape = nullptr;
  std::size_t index = 0;
};
using Reals = std::vector<Real>;

Real operator+(const Real& a, const Real& b) { return {a.value + b.value, a, 1, b, 1}; }
Real operator-(const Real& a, const Real& b) { return {a.value - b.value, a, 1, b, -1}; }
Real operator*(const Real& a, const Real& b) { return {a.value * b.value, a, b.value, b, a.value}; }
Real operator/(const Real& a, const Real& b) {
  return {a.value / b.value, a, 1 / b.value, b, -a.value / (b.value * b.value)};
}
Real exp(const Real& a) { return {std::exp(a.value), a, std::exp(a.value)}; }
Real log(const Real& a) { return {std::log(a.value), a, 1 / a.value}; }
Real sqrt(const Real& a) { return {std::sqrt(a.value), a, 0.5 / std::sqrt(a.value)}; }
Real tanh(const Real& a) { return {std::tanh(a.value), a, 1 - std::pow(std::tanh(a.value), 2)}; }
Real sigmoid(const Real& a) { return 1 / (1 + exp(0 - a)); }

Real sum(std::int64_t count, const std::function<Real(std::int64_t)>& term) {
  Real total;
  for (std::int64_t i = 0; i < count; ++i) total = total + term(i);
  return total;
}

Real mean(std::int64_t count, const std::function<Real(std::int64_t)>& term) {
  return sum(count, term) / static_cast<double>(count);
}

Result differentiate(const std::vector<Array>& inputs, const Shape& shape,
                     const std::function<void(const std::vector<Reals>&, Reals&)>& forward) {
  const auto tape = std::make_shared<Tape>(1);
  Real root;
  root.tape = tape.get();
  std::vector<Reals> leaves;
  for (const Array& input : inputs) {
    Reals& each = leaves.emplace_back();
    for (const double value : input.values) each.emplace_back(value, root, 0);
  }
  Reals outputs(element_count(shape));
  forward(leaves, outputs);
  Array result(shape);
  for (std::int64_t i = 0; i < result.size(); ++i) result[i] = outputs[i].value;
  return {result, [=](const Array& upstream) {
            std::vector<double> of(tape->size());
            for (std::int64_t i = 0; i < upstream.size(); ++i) of[outputs[i].index] += upstream[i];
            for (std::size_t index = of.size() - 1; index > 0; --index) {
              for (const int side : {0, 1}) of[(*tape)[index].from[side]] += of[index] * (*tape)[index].slopes[side];
            }
            std::vector<Array> gradients = inputs;
            std::size_t index = 1;
            for (Array& gradient : gradients) {
              for (double& value : gradient.values) value = of[index++];
            }
            return gradients;
          }};
}

}  // namespace

Result project(const Array& x, const Array& weight, const Array& bias) {
  const Result usual = linear(x, transposed(weight), bias);
  return {usual.value, [usual](const Array& dy) {
            const std::vector<Array> all = usual.gradients(dy);
            return std::vector{all[0], transposed(all[1]), all[2]};
          }};
}

Result gelu(const Array& x) {
  return differentiate({x}, x.shape, [](const auto& in, Reals& y) {
    for (std::size_t i = 0; i < y.size(); ++i) {
      const Real& v = in[0][i];
      y[i] = 0.5 * v * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v)));
    }
  });
}

Result mean_pool2d(const Array& x) {
  const std::int64_t pixels = x.shape[2] * x.shape[3];
  return differentiate({x}, {x.shape[0], x.shape[1]}, [=](const auto& in, Reals& y) {
    for (std::size_t i = 0; i < y.size(); ++i)
      y[i] = mean(pixels, [&](std::int64_t p) { return in[0][i * pixels + p]; });
  });
}

Result smoothed_cross_entropy(const Array& logits, const std::vector<std::int32_t>& labels, double smoothing) {
  const std::int64_t classes = logits.shape.back();
  return differentiate({logits}, {}, [&](const auto& in, Reals& y) {
    y[0] = mean(std::ssize(labels), [&](std::int64_t row) {
      const Real* x = &in[0][row * classes];
      const Real log_sum = log(sum(classes, [&](std::int64_t c) { return exp(x[c]); }));
      return (1 - smoothing) * (log_sum - x[labels[row]]) +
             smoothing * mean(classes, [&](std::int64_t c) { return log_sum - x[c]; });
    });
  });
}

Result layer_norm(const std::vector<Array>& inputs) {
  const std::int64_t columns = inputs[1].size();
  return differentiate(inputs, inputs[0].shape, [=](const auto& in, Reals& y) {
    for (std::size_t start = 0; start < y.size(); start += columns) {
      const Real* x = &in[0][start];
      const Real centre = mean(columns, [&](std::int64_t c) { return x[c]; });
      const Real deviation =
          sqrt(1e-5 + mean(columns, [&](std::int64_t c) { return (x[c] - centre) * (x[c] - centre); }));
      for (std::int64_t c = 0; c < columns; ++c) y[start + c] = (x[c] - centre) / deviation * in[1][c] + in[2][c];
    }
  });
}

Result batch_norm(const std::vector<Array>& inputs, const std::vector<Array>& running) {
  const std::int64_t columns = inputs[1].size();
  const std::int64_t rows = inputs[0].size() / columns;
  return differentiate(inputs, inputs[0].shape, [&](const auto& in, Reals& y) {
    for (std::int64_t c = 0; c < columns && rows > 0; ++c) {
      const auto x = [&](std::int64_t row) { return in[0][row * columns + c]; };
      const Real centre = running.empty() ? mean(rows, x) : running[0][c];
      const Real variance = running.empty()
                                ? mean(rows, [&](std::int64_t row) { return (x(row) - centre) * (x(row) - centre); })
                                : running[1][c];
      const Real scale = in[1][c] / sqrt(variance + 1e-5);
      for (std::int64_t row = 0; row < rows; ++row)
        y[row * columns + c] = (x(row) - centre) * scale + in[2][c] + (in.size() > 3 ? in[3][row * columns + c] : 0);
    }
  });
}

Result embedding(const std::vector<Array>& inputs, const std::vector<std::int32_t>& ids, std::int64_t length) {
  const std::int64_t width = inputs[0].shape[1];
  return differentiate(inputs, {std::ssize(ids) / length, length, width}, [&](const auto& in, Reals& y) {
    for (std::int64_t i = 0; i < std::ssize(y); ++i)
      y[i] = in[0][ids[i / width] * width + i % width] + (in.size() > 1 ? in[1][i % (length * width)] : 0);
  });
}

Result attention(const Array& qkv, std::int64_t heads, std::int64_t key_heads, bool is_causal, const Array& kept) {
  const std::int64_t length = qkv.shape[1];
  const std::int64_t size = qkv.shape[2] / (heads + 2 * key_heads);
  const std::int64_t width = heads * size;
  return differentiate({qkv}, {qkv.shape[0], length, width}, [&](const auto& in, Reals& y) {
    for (std::int64_t row = 0; row < qkv.shape[0] * heads * length; ++row) {
      const std::int64_t first_token = row / length / heads * length;
      const std::int64_t head = row / length % heads;
      const std::int64_t first_column = head * size;
      const std::int64_t query = row % length;
      const auto at = [&](std::int64_t token, int part, std::int64_t i) {
        const std::int64_t place = part == 0 ? head : heads + (part - 1) * key_heads + head * key_heads / heads;
        return in[0][(first_token + token) * qkv.shape[2] + place * size + i];
      };
      const std::int64_t keys = is_causal ? query + 1 : length;
      Reals weights;
      for (std::int64_t key = 0; key < keys; ++key) {
        weights.push_back(
            exp(sum(size, [&](std::int64_t i) { return at(query, 0, i) * at(key, 1, i); }) / std::sqrt(size)));
      }
      const Real total = sum(keys, [&](std::int64_t key) { return weights[key]; });
      for (std::int64_t key = 0; key < keys; ++key)
        weights[key] = weights[key] / total * (kept.size() > 0 ? kept[row * length + key] : 1);
      for (std::int64_t i = 0; i < size; ++i) {
        y[(first_token + query) * width + first_column + i] =
            sum(keys, [&](std::int64_t key) { return weights[key] * at(key, 2, i); });
      }
    }
  });
}

Result lstm(const std::vector<Array>& inputs, const std::vector<std::int32_t>& ids, std::int64_t length) {
  const std::int64_t features = inputs[1].shape[1];
  const std::int64_t width = inputs[2].shape[1];
  if (ids.empty()) length = inputs[0].shape[1];
  const std::int64_t batch = ids.empty() ? inputs[0].shape[0] : std::ssize(ids) / length;
  return differentiate(inputs, {batch, length, width}, [&](const auto& in, Reals& y) {
    Reals cells(width);
    for (std::int64_t token = 0; token < batch * length; ++token) {
      const bool is_first = token % length == 0;
      const Real* x = &in[0][(ids.empty() ? token : ids[token]) * features];
      for (std::int64_t unit = 0; unit < width; ++unit) {
        const auto gate = [&](int which) {
          const std::int64_t row = which * width + unit;
          return in[3][row] + in[4][row] +
                 sum(features, [&](std::int64_t i) { return in[1][row * features + i] * x[i]; }) +
                 sum(is_first ? 0 : width,
                     [&](std::int64_t i) { return in[2][row * width + i] * y[(token - 1) * width + i]; });
        };
        cells[unit] = sigmoid(gate(1)) * (is_first ? 0 : cells[unit]) + sigmoid(gate(0)) * tanh(gate(2));
        y[token * width + unit] = sigmoid(gate(3)) * tanh(cells[unit]);
      }
    }
  });
}

}  // namespace ringfuse::testing::reference
