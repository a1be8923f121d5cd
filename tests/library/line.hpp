#pragma once

#include <cstdint>
#include <span>

#include <ringfuse/models/blueprint.hpp>
#include <ringfuse/models/layers/linear.hpp>

// A model and samples that are simple enough for line.py to train them too.

namespace ringfuse::testing {

class Line final : public models::Model {
 public:
  Line(models::Initializer& init, const models::Blueprint& plan)
      : line_(add_layer<models::Linear>("line", init, plan.inputs(), plan.outputs())) {}

  Variable forward(const Tensor& input, models::Pass /*pass*/) override { return line_.forward(Variable(input)); }

 private:
  models::Linear& line_;
};

/// Sixteenths from -1 to 1, which every type holds. Inputs and targets differ in `stride`.
inline void fill_sample(std::int64_t index, std::int64_t stride, std::span<float> values) {
  for (std::int64_t place = 0; place < std::ssize(values); ++place)
    values[place] = static_cast<float>((index + 1) * (stride + 4 * place) % 31 - 15) / 16;
}

}  // namespace ringfuse::testing
