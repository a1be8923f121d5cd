#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace ringfuse::launch {

/// In the order of kernels::ErrorFunction::Kind.
inline constexpr std::array<std::string_view, 3> loss_names{"mse", "l1", "huber"};

/// The loss of a regression. What is unset comes from --init, or else is the mean squared error.
struct LossConfig {
  std::optional<std::string_view> name;
  std::optional<double> huber_delta;
};

}  // namespace ringfuse::launch
