// A regression on data of its own, with flags that make each of an author's mistakes.

#include <array>
#include <cmath>
#include <cstdlib>

#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/launch/program.hpp>

#include "line.hpp"

namespace {

namespace rf = ringfuse;
using rf::testing::fill_sample;

rf::OwnSamples samples(std::int64_t first, std::int64_t count, const std::string& fault) {
  const auto read = [first, fault](rf::Sample& sample) {
    fill_sample(first + sample.index, 3, sample.input);
    fill_sample(first + sample.index, 5, sample.targets);
    if (sample.index != 7) return;
    if (fault == "throws") throw std::runtime_error("the tape is torn");
    if (fault == "nan") sample.targets[1] = NAN;
    if (fault == "huge") sample.input[2] = 1e6F;
    if (fault == "far") sample.targets[0] = 1e5F;
  };
  return {.form = {.input = {3}, .classes = fault == "both" ? 2 : 0, .targets = 2}, .count = count, .read = read};
}

/// The difference of two dropouts of the same values. If their masks are one, no gradient reaches the first layer.
class TwoMasks final : public rf::models::Model {
 public:
  TwoMasks(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : first_(add_layer<rf::models::Linear>("first", init, plan.inputs(), plan.size.width)),
        last_(add_layer<rf::models::Linear>("last", init, plan.size.width, plan.outputs())) {}

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass pass) override {
    const rf::Variable x = first_.forward(rf::Variable(input));
    const auto dropped = [&x, pass] { return rf::ops::dropout(x, rf::models::Pass(pass).dropout(0.5F)); };
    const rf::Variable first = dropped();
    return last_.forward(rf::ops::subtract(first, dropped()));
  }

 private:
  rf::models::Linear& first_;
  rf::models::Linear& last_;
};

class Dropping final : public rf::models::Model {
 public:
  Dropping(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : only_(add_layer<rf::models::Linear>("only", init, plan.inputs(), plan.outputs())), rate_(plan.dropout) {}

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass pass) override {
    return only_.forward(rf::ops::dropout(rf::Variable(input), pass.dropout(rate_)));
  }

 private:
  rf::models::Linear& only_;
  float rate_;
};

/// Uses its parameters in awkward ways: it rescales one as it is built, runs one layer in every block, and keeps a
/// tensor from its first pass for all later models.
class Looped final : public rf::models::Model {
 public:
  Looped(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : first_(add_parameter("first", init.uniform({plan.inputs(), width}, 1))),
        shared_(add_layer<rf::models::Linear>("shared", init, width, width)) {
    first_.assign(rf::ops::scale(rf::Variable(first_.value()), 0.5F).value());
    for (const char* name : {"a", "b", "c", "d", "unused"})
      layers_.push_back(&add_layer<rf::models::Linear>(name, init, width, width));
    layers_.pop_back();
    last_ = &add_layer<rf::models::Linear>("last", init, width, plan.outputs());
  }

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass pass) override {
    static const rf::Variable offset(rf::Tensor::from_floats(input.device(), {}, std::array{0.25F}));
    const auto block = [this](const rf::models::Linear* layer, const rf::Variable& x, const rf::models::Pass& own) {
      return x + rf::ops::dropout(shared_.forward(rf::ops::tanh(layer->forward(x))), own.dropout(0.2F));
    };
    rf::Variable x = rf::ops::matmul(rf::Variable(input), first_.variable()) + offset;
    for (const rf::models::Linear* layer : layers_) x = pass.run_block(block, layer, x);
    return last_->forward(x);
  }

 private:
  static constexpr std::int64_t width = 6;

  rf::Parameter& first_;
  rf::models::Linear& shared_;
  std::vector<rf::models::Linear*> layers_;
  rf::models::Linear* last_ = nullptr;
};

/// It changes its weights in forward, and cannot validate a batch of four.
class Constrained final : public rf::models::Model {
 public:
  Constrained(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : first_(add_parameter("first", init.uniform({plan.inputs(), 6}, 1))),
        second_(add_parameter("second", init.uniform({6, 6}, 1))),
        copy_(add_parameter("copy", init.uniform({6, 6}, 1))),
        last_(add_layer<rf::models::Linear>("last", init, 6, plan.outputs())) {}

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass pass) override {
    if (!pass.training && input.shape()[0] == 4) throw std::out_of_range("not four");
    first_.assign(rf::ops::clamp(rf::Variable(first_.value()), -0.3, 0.3).value());
    rf::Variable x = rf::ops::matmul(rf::Variable(input), first_.variable());
    x = rf::ops::tanh(rf::ops::matmul(x, second_.variable()));
    copy_.assign(second_.value());
    return last_.forward(rf::ops::matmul(x, copy_.variable()));
  }

 private:
  rf::Parameter& first_;
  rf::Parameter& second_;
  rf::Parameter& copy_;
  rf::models::Linear& last_;
};

std::vector<rf::OwnModel> models() {
  const rf::OwnModel line{.name = "line",
                          .build = rf::models::build<rf::testing::Line>,
                          .recipe = {.global_batch = 20, .epochs = 6, .learning_rate = 0.1},
                          .summary = "one layer"};
  std::vector all(9, line);
  all[1].name = "halved";
  all[1].loss = [](const rf::Variable& output, const rf::Tensor& targets) {
    const rf::Variable errors = rf::ops::subtract(output.to(rf::DType::fp32), rf::Variable(targets));
    return rf::ops::scale(rf::ops::mean(rf::ops::multiply(errors, errors)), 0.5F);
  };
  all[2].name = "unreduced";
  all[2].loss = [](const rf::Variable& output, const rf::Tensor& /*targets*/) { return output; };
  all[3].name = "cnn";  // It hides the built-in one.
  all[3].build = [](rf::models::Initializer& init, rf::models::Blueprint plan) {
    plan.targets = 5;
    return rf::models::build<rf::testing::Line>(init, plan);
  };
  all[4].name = "forgetful";
  all[4].build = [](rf::models::Initializer& init, const rf::models::Blueprint& plan) {
    const rf::models::Linear never_added(init, 2, 2);
    return rf::models::build<rf::testing::Line>(init, plan);
  };
  all[5].name = "masks";
  all[5].build = rf::models::build<TwoMasks>;
  all[5].usual.size.width = 64;
  all[6].name = "heedful";
  all[6].build = rf::models::build<Dropping>;
  all[7].name = "looped";
  all[7].build = rf::models::build<Looped>;
  all[8].name = "constrained";
  all[8].build = rf::models::build<Constrained>;
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  std::int64_t count = 20;
  std::string fault;
  const auto open_data = [&](const std::string& data) {
    if (!data.empty()) throw rf::InputError(data + " is not ours. Leave --data out");
    return rf::OwnData{samples(0, count, fault), samples(100, 9, "")};
  };
  rf::Program program{models(), open_data, {{"count", &count, "of samples"}, {"fault", &fault}}};
  if (const char* name = std::getenv("MODEL_NAME")) program.models[1].name = name;
  if (const char* name = std::getenv("FLAG_NAME")) program.flags[0].name = name;
  return rf::run(program, argc, argv);
}
