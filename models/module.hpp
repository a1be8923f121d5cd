#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ringfuse/core/parameter.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::models {

/// Where a model's parameters go, and the source of their first values.
class Initializer {
 public:
  Initializer(Device& device, Random random) : device_(device), random_(random) {}

  /// Uniform in [-bound, bound). The values depend only on the generator and on how many tensors came before.
  Tensor uniform(const Shape& shape, float bound);

  /// He's initialisation, which keeps the variance of activations steady through ReLU layers. The first dimension
  /// counts the outputs.
  Tensor he_uniform(const Shape& shape);
  Tensor zeros(const Shape& shape) const { return Tensor::zeros(device_, shape); }

 private:
  Device& device_;
  Random random_;
  std::uint64_t tensors_ = 0;
};

/// How a parameter is stored, compared with PyTorch and with weight files.
enum class Layout : std::uint8_t {
  same,
  channels_last,  ///< Ours is [filters, height, width, channels]; theirs [filters, channels, height, width].
};

struct ModelParameter : NamedParameter {
  Layout layout = Layout::same;
};

/// A layer or a model. It owns its parameters and its layers, and names them as PyTorch does: "fc1.weight".
class Module {
 public:
  virtual ~Module() = default;

  virtual Variable forward(const Variable& input) = 0;

  /// In the order they were added, which should be that of the forward pass.
  const std::vector<ModelParameter>& parameters() const { return listed_; }

 protected:
  Parameter& add_parameter(const std::string& name, const Tensor& value, Layout layout = Layout::same);

  template <class Layer, class... Arguments>
  Layer& add_layer(const std::string& name, Arguments&&... arguments) {
    auto layer = std::make_unique<Layer>(std::forward<Arguments>(arguments)...);
    Layer& added = *layer;
    adopt(name, std::move(layer));
    return added;
  }

 private:
  void adopt(const std::string& name, std::unique_ptr<Module> layer);

  std::vector<std::unique_ptr<Parameter>> own_parameters_;
  std::vector<std::unique_ptr<Module>> layers_;
  std::vector<ModelParameter> listed_;
};

}  // namespace ringfuse::models
