#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/launch/program.hpp>

namespace {

namespace rf = ringfuse;

/// Predicts a token from the one before and its position. Like many, it accepts only samples of the length in its plan.
class Bigram final : public rf::models::Model {
 public:
  Bigram(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : length_(plan.input.at(0)),
        tokens_(add_parameter("tokens", init.bell({plan.classes, 8}, 1))),
        positions_(add_parameter("positions", init.bell({length_, 8}, 1))),
        head_(add_parameter("head", init.bell({plan.classes, 8}, 1))) {}

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass /*pass*/) override {
    const rf::Tensor ids = input.reshape({input.shape().at(0), length_});
    return rf::ops::linear(rf::ops::embedding(ids, tokens_.variable(), positions_.variable()), head_.variable());
  }

 private:
  std::int64_t length_;
  rf::Parameter& tokens_;
  rf::Parameter& positions_;
  rf::Parameter& head_;
};

}  // namespace

int main(int argc, char** argv) {
  const rf::OwnModel bigram{.name = "bigram",
                            .build = rf::models::build<Bigram>,
                            .recipe = {.global_batch = 8, .length = 32, .optimizer = "adamw", .learning_rate = 0.05}};
  return rf::run({.models = {bigram}}, argc, argv);
}
