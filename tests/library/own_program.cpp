// A regression on data of its own, with flags that make each of an author's mistakes.

#include <cmath>
#include <cstdlib>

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
  };
  return {.form = {.input = {3}, .classes = fault == "both" ? 2 : 0, .targets = 2}, .count = count, .read = read};
}

std::vector<rf::OwnModel> models() {
  const rf::OwnModel line{.name = "line",
                          .build = rf::models::build<rf::testing::Line>,
                          .recipe = {.global_batch = 20, .epochs = 6, .learning_rate = 0.1},
                          .summary = "one layer"};
  std::vector all(4, line);
  all[1].name = "halved";
  all[1].loss = [](const rf::Variable& output, const rf::Tensor& targets) {
    return rf::ops::scale(rf::ops::mean_squared_error(output, targets), 0.5F);
  };
  all[2].name = "unreduced";
  all[2].loss = [](const rf::Variable& output, const rf::Tensor& /*targets*/) { return output; };
  all[3].name = "cnn";  // It hides the built-in one.
  all[3].build = [](rf::models::Initializer& init, rf::models::Blueprint plan) {
    plan.targets = 5;
    return rf::models::build<rf::testing::Line>(init, plan);
  };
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
  return rf::run(program, argc, argv);
}
