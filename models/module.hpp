#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ringfuse/core/ops/norm.hpp>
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

  /// PyTorch's default for linear layers and convolutions: uniform, up to one over the root of the inputs.
  Tensor fan_in_uniform(const Shape& shape);

  /// A sum of four uniform values, which is close to normal and has the same bits with every C library.
  Tensor bell(const Shape& shape, float deviation);

  Tensor zeros(const Shape& shape) const { return Tensor::zeros(device_, shape); }
  Tensor ones(const Shape& shape) const;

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

/// Internal. What a batch norm keeps beside its parameters.
struct RunningStatistics {
  Tensor mean;
  Tensor variance;
  std::int64_t batches = 0;      ///< PyTorch's num_batches_tracked.
  std::int64_t new_samples = 0;  ///< Seen by this rank since the ranks' statistics were last equal.
  std::int64_t pixels = 0;       ///< Of a sample, in the latest pass.
};

struct NamedStatistics {
  std::string layer;
  RunningStatistics* statistics = nullptr;
};

/// The circumstances of one forward pass. The default is for evaluation.
struct Pass {
  bool training = false;
  Random random{0};                    ///< Of the step.
  std::int64_t first_sample = 0;       ///< In the step's whole batch.
  ops::SumOverRanks sum_over_ranks{};  ///< Makes batch norm synchronised.

  /// Internal. Copies share it, or layers that take a pass by value would all drop the same values.
  std::shared_ptr<std::vector<float>> dropout_rates = std::make_shared<std::vector<float>>();

  /// For the pass's next use of dropout.
  ops::Dropout dropout(float rate) const {
    dropout_rates->push_back(rate);
    return {training ? rate : 0, random.fork(dropout_rates->size() - 1), first_sample};
  }
};

/// A layer or a model. It owns its parameters and its layers, and names them as PyTorch does: "fc1.weight".
class Module {
 public:
  virtual ~Module() = default;

  /// In the order they were added, which should be that of the forward pass.
  const std::vector<ModelParameter>& parameters() const { return listed_; }
  const std::vector<NamedStatistics>& statistics() const { return statistics_; }

  /// Whether it has a batch norm that is not frozen.
  bool trains_batch_norm() const;

 protected:
  Parameter& add_parameter(const std::string& name, const Tensor& value, Layout layout = Layout::same);
  void add_statistics(RunningStatistics& statistics) { statistics_.push_back({"", &statistics}); }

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
  std::vector<NamedStatistics> statistics_;
};

class Model : public Module {
 public:
  /// From a batch of samples to logits, or to the values that regression predicts.
  virtual Variable forward(const Tensor& input, Pass pass) = 0;

  /// The cross-entropy of `forward`, for training. With many classes, override it with `ops::linear_cross_entropy`.
  virtual Variable cross_entropy(const Tensor& input, const Tensor& labels, float smoothing, Pass pass);
};

/// Whether a tensor is the one called `layer`, or belongs to it: "h.1.ln_1.bias" is in "h.1", and "h.10.ln_1.bias" not.
bool is_within(std::string_view tensor, std::string_view layer);

}  // namespace ringfuse::models
