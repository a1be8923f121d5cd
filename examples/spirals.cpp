// A model and a data set of one's own, with the whole command: train, eval, scale, report and doctor.
//
//     mpirun -np 2 spirals train --out run
//     spirals scale --ranks 1,2 --out study
//
// Only `main` has anything to do with distributed training or mixed precision: `rf::run` provides both.

#include <cmath>
#include <numbers>

#include <ringfuse/launch/program.hpp>
#include <ringfuse/models/layers/linear.hpp>
#include <ringfuse/models/layers/norm.hpp>

namespace {

namespace rf = ringfuse;
using rf::models::Linear;

/// A residual layer with a gate.
class GatedBlock final : public rf::models::Module {
 public:
  GatedBlock(rf::models::Initializer& init, std::int64_t width)
      : norm_(add_layer<rf::models::LayerNorm>("norm", init, width)),
        gate_(add_layer<Linear>("gate", init, width, width)),
        value_(add_layer<Linear>("value", init, width, width)) {}

  rf::Variable forward(const rf::Variable& x) const {
    const rf::Variable normal = norm_.forward(x);
    return rf::ops::add(x, rf::ops::multiply(rf::ops::tanh(gate_.forward(normal)), value_.forward(normal)));
  }

 private:
  rf::models::LayerNorm& norm_;
  Linear& gate_;
  Linear& value_;
};

class GatedNet final : public rf::models::Model {
 public:
  GatedNet(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : first_(add_layer<Linear>("first", init, plan.inputs(), plan.size.width)) {
    for (std::int64_t block = 0; block < plan.size.depth; ++block)
      blocks_.push_back(&add_layer<GatedBlock>("blocks." + std::to_string(block), init, plan.size.width));
    last_ = &add_layer<Linear>("last", init, plan.size.width, plan.outputs());
  }

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass /*pass*/) override {
    rf::Variable x = first_.forward(rf::Variable(input));
    for (const GatedBlock* block : blocks_) x = block->forward(x);
    return last_->forward(x);
  }

 private:
  Linear& first_;
  std::vector<GatedBlock*> blocks_;
  Linear* last_ = nullptr;
};

/// Points on the arms of a spiral, labelled by their arm.
rf::OwnSamples spiral(std::int64_t arms, std::int64_t count, std::uint64_t seed) {
  const auto read = [arms, points = rf::Random(seed)](rf::Sample& sample) {
    sample.label = static_cast<std::int32_t>(sample.index % arms);
    const float radius = 0.1F + points.uniform(sample.index);
    const float turns =
        radius + (static_cast<float>(sample.label) + 0.3F * sample.random.uniform(0)) / static_cast<float>(arms);
    sample.input[0] = radius * std::cos(2 * std::numbers::pi_v<float> * turns);
    sample.input[1] = radius * std::sin(2 * std::numbers::pi_v<float> * turns);
  };
  return {.form = {.input = {2}, .classes = arms}, .count = count, .read = read};
}

const rf::OwnModel gated{
    .name = "gated",
    .build = rf::models::build<GatedNet>,
    .recipe = {.global_batch = 128, .epochs = 5, .optimizer = "adamw", .learning_rate = 0.01, .schedule = "cosine"},
    .summary = "gated residual blocks",
    .usual = {.size = {.depth = 2, .width = 64}}};

}  // namespace

int main(int argc, char** argv) {
  std::int64_t arms = 3;
  const auto open_data = [&](const std::string& /*path*/) {
    return rf::OwnData{spiral(arms, 8192, 1), spiral(arms, 1024, 2)};
  };
  return rf::run({.models = {gated}, .open_data = open_data, .flags = {{"arms", &arms, "of the spiral"}}}, argc, argv);
}
