#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/layers/linear.hpp>

namespace ringfuse::models {
namespace {

class Mlp final : public Module {
 public:
  Mlp(Initializer& init, const ImageTask& task)
      : fc1_(add_layer<Linear>("fc1", init, task.channels * task.height * task.width, width, ops::Activation::relu)),
        fc2_(add_layer<Linear>("fc2", init, width, width, ops::Activation::relu)),
        fc3_(add_layer<Linear>("fc3", init, width, task.classes)) {}

  Variable forward(const Variable& input) override {
    return fc3_.forward(fc2_.forward(fc1_.forward(ops::flatten_images(input))));
  }

 private:
  static constexpr std::int64_t width = 1024;

  Linear& fc1_;
  Linear& fc2_;
  Linear& fc3_;
};

std::unique_ptr<Module> build(Initializer& init, const ImageTask& task) { return std::make_unique<Mlp>(init, task); }

}  // namespace

ModelKind mlp() {
  return {.name = "mlp",
          .summary = "two hidden layers of 1,024 units",
          .build = build,
          .classifier = "fc3.weight",
          .recipe = {.global_batch = 256,
                     .epochs = 5,
                     .learning_rate = 0.1,
                     .momentum = 0.9,
                     .weight_decay = 1e-4,
                     .warmup_fraction = 0.1,
                     .schedule = "linear"}};
}

}  // namespace ringfuse::models
