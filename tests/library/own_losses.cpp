// One model for each kind of loss. test_own_losses.py has the same losses in NumPy.

#include <cmath>

#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/launch/program.hpp>
#include <ringfuse/models/layers/norm.hpp>

#include "line.hpp"

namespace {

namespace rf = ringfuse;
using rf::Variable;
using namespace rf::ops;  // NOLINT(google-build-using-namespace)

using Formula = std::function<Variable(const Variable& x, const Variable& y)>;

/// Only targets below 0 are masked, and the made-up samples of the start have none.
Variable known(const Variable& y) { return ge(y, 0); }

std::vector<std::pair<std::string, Formula>> formulas() {
  using V = const Variable&;
  return {{"two-means", [](V x, V y) { return mean(square(x - y)) + 0.5 * mean(abs(x - y)); }},
          {"sum-by-count", [](V x, V y) { return sum(square(x - y)) / x.shape()[0]; }},
          {"sum", [](V x, V y) { return 0.05 * sum(square(x - y)); }},
          {"rare-sum", [](V x, V y) { return 0.05 * sum(lt(y, 0) * square(x - y)); }},
          {"masked", [](V x, V y) { return sum(known(y) * square(x - y)) / clamp(sum(known(y)), 1); }},
          {"weighted", [](V x, V y) { return sum(exp(y) * square(x - y)) / sum(exp(y)); }},
          {"dice", [](V x, V y) { return mean(1 - 2 * sum(sigmoid(x) * abs(y), 0) / sum(sigmoid(x) + abs(y), 0)); }},
          {"rmse", [](V x, V y) { return sqrt(mean_squared_error(x, y.value())); }},
          {"flooded", [](V x, V y) { return maximum(mean(square(x - y)), 0.001); }},
          {"rescaled-mask", [](V x, V y) { return mean(known(y) / mean(known(y)) * square(x - y)); }},
          {"largest", [](V x, V y) { return amax(square(x - y)); }},
          {"contrastive", [](V x, V y) { return mean(logsumexp(linear(x, y), 1) - sum(x * y, 1)); }},
          {"mask-and-count",
           [](V x, V y) { return sum(known(y) * square(x - y)) / sum(known(y)) + sum(square(x)) / x.shape()[0]; }},
          {"counted-on-host",
           [](V x, V y) {
             float count = 0;
             for (const float target : y.value().to_floats()) count += target >= 0 ? 1 : 0;
             return mean(known(y) * square(x - y)) * (static_cast<float>(y.value().size()) / count);
           }},
          {"tiny-sum", [](V x, V y) { return mean(square(x - y)) + 1e-6 * sum(square(100 * relu(-x))); }},
          {"rare-pairs",
           [](V x, V y) {
             const Variable apart = gt(abs(unsqueeze(y, 0) - unsqueeze(y, 1)), 1);
             return mean(square(x - y)) + mean(apart * square(unsqueeze(x, 0) - unsqueeze(x, 1)));
           }},
          {"large-sums", [](V x, V y) { return sum(square(300 * (x - y))) / (sum(square(300 * y)) + 1); }},
          {"nan-masked", [](V x, V y) { return sum(square(where(isnan(y), 0, x - y))) / sum(logical_not(isnan(y))); }},
          {"per-sample",
           [](V x, V y) { return mean(sum(square(where(isnan(y), 0, x - y)), 1) / sum(logical_not(isnan(y)), 1)); }},
          {"nan-gradient", [](V x, V y) { return mean(where(isnan(y), 0, square(x - y))); }}};
}

class Normalized final : public rf::models::Model {
 public:
  Normalized(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : line_(add_layer<rf::models::Linear>("line", init, plan.inputs(), plan.outputs())),
        norm_(add_layer<rf::models::BatchNorm>("norm", init, plan.outputs())) {}

  Variable forward(const rf::Tensor& input, rf::models::Pass pass) override {
    const Variable x = dropout(line_.forward(Variable(input)), pass.dropout(0.25F));
    return norm_.forward(x, pass, Activation::none);
  }

 private:
  rf::models::Linear& line_;
  rf::models::BatchNorm& norm_;
};

/// Its loss reads a second result, and a parameter, through a pointer.
class TwoHeads final : public rf::models::Model {
 public:
  TwoHeads(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : line_(add_layer<rf::models::Linear>("line", init, plan.inputs(), plan.outputs())), rate_(plan.dropout) {
    latest = this;
  }

  Variable forward(const rf::Tensor& input, rf::models::Pass pass) override {
    const Variable x = line_.forward(Variable(input));
    second_ = tanh(dropout(x, pass.dropout(rate_)));
    return x;
  }

  static Variable loss(const Variable& output, const rf::Tensor& targets) {
    return mean_squared_error(output, targets) + mean_squared_error(latest->second_, targets) +
           0 * sum(latest->line_.weight());
  }

 private:
  static inline TwoHeads* latest = nullptr;
  rf::models::Linear& line_;
  float rate_;
  Variable second_;
};

class Transposing final : public rf::models::Model {
 public:
  Transposing(rf::models::Initializer& init, const rf::models::Blueprint& /*plan*/)
      : gain_(add_parameter("gain", init.ones({1}))) {}

  Variable forward(const rf::Tensor& input, rf::models::Pass /*pass*/) override {
    return transpose(input * gain_.variable(), 1, 2);
  }

 private:
  rf::Parameter& gain_;
};

std::vector<rf::OwnModel> models() {
  std::vector<rf::OwnModel> all;
  const auto add_model = [&](const std::string& name, const rf::models::Builder& build, const Formula& formula) {
    all.push_back({.name = name,
                   .build = build,
                   .recipe = {.global_batch = 20, .epochs = 3, .learning_rate = 0.1},
                   .loss = [formula](const Variable& output, const rf::Tensor& targets) {
                     return formula(reshape(output, targets.shape()), Variable(targets));
                   }});
  };
  for (const auto& [name, formula] : formulas()) {
    add_model(name, rf::models::build<rf::testing::Line>, formula);
    add_model("normalized-" + name, rf::models::build<Normalized>, formula);
  }
  add_model("two-heads", rf::models::build<TwoHeads>,
            [](const Variable& x, const Variable& y) { return TwoHeads::loss(x, y.value()); });
  all.push_back({.name = "transposing", .build = rf::models::build<Transposing>});
  return all;
}

}  // namespace

int main(int argc, char** argv) { return rf::run({models()}, argc, argv); }
