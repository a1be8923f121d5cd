#pragma once

#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

class Conv2d final : public Module {
 public:
  Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size, ops::Conv2dOptions options);

  Variable forward(const Variable& input) override;

 private:
  Parameter& weight_;
  Parameter& bias_;
  ops::Conv2dOptions options_;
};

}  // namespace ringfuse::models
