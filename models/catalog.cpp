#include <array>

#include <ringfuse/models/catalog.hpp>

namespace ringfuse::models {

std::span<const ModelKind> catalog() {
  static const std::array kinds{mlp(), cnn()};
  return kinds;
}

}  // namespace ringfuse::models
