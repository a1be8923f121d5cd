#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse {
class Recomputation;
}

namespace ringfuse::models {

/// Creates a model's initial weights, on the model's device.
class Initializer {
 public:
  Initializer(Device& device, Random random) : device_(device), random_(random) {}

  /// Uniform in [-bound, bound). The values depend only on the generator and on how many tensors came before.
  Tensor uniform(const Shape& shape, float bound);

  /// He (Kaiming) initialisation, which keeps the variance of activations steady through ReLU layers. The first
  /// dimension counts the outputs.
  Tensor he_uniform(const Shape& shape);

  /// PyTorch's default for linear layers and convolutions: uniform, with a bound of 1 / sqrt(fan_in).
  Tensor fan_in_uniform(const Shape& shape);

  /// Nearly normal, with a mean of 0 and this standard deviation. It sums four uniform values, so that it has the same
  /// bits with every C library.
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
  channels_last,  ///< [filters, kernel..., channels] here; [filters, channels, kernel...] there.
  filters_last,   ///< For a transposed convolution: [channels, kernel..., filters]; [channels, filters, kernel...].
};

struct ModelParameter : NamedParameter {
  Layout layout = Layout::same;
};

/// Internal. A batch norm's buffers.
struct RunningStatistics {
  Tensor mean;
  Tensor variance;
  std::int64_t batches = 0;      ///< PyTorch's num_batches_tracked.
  std::int64_t new_samples = 0;  ///< Seen by this rank since the ranks' statistics were last equal.
  std::int64_t pixels = 0;       ///< Pixels per sample in the latest pass.
};

struct NamedStatistics {
  std::string layer;
  RunningStatistics* statistics = nullptr;
};

/// The settings of one forward pass. The defaults are those of evaluation.
struct Pass {
  bool training = false;
  Random random{0};                    ///< The step's generator.
  std::int64_t first_sample = 0;       ///< The index of this pass's first sample in the global batch.
  ops::SumOverRanks sum_over_ranks{};  ///< Optional: synchronises batch norm over the ranks.

  /// Internal. It is shared among copies of a Pass, so that layers that take one by value get different masks.
  std::shared_ptr<std::vector<float>> dropout_rates = std::make_shared<std::vector<float>>();

  /// The options for the pass's next call of `ops::dropout`. Each call gets its own mask, and evaluation drops nothing.
  ops::Dropout dropout(float rate) const {
    dropout_rates->push_back(rate);
    return {training ? rate : 0, random.fork(dropout_rates->size() - 1), first_sample};
  }

  std::shared_ptr<Recomputation> recomputation{};  ///< Internal. Set in training with --recompute.

  /// Returns `block(inputs..., pass)`. With --recompute only the inputs are kept, and backward calls `block` again, as
  /// with PyTorch's `checkpoint`. So it must capture no local variable by reference.
  template <class Block, class... Inputs>
  auto run_block(const Block& block, const Inputs&... inputs) const {
    if (!recomputation) return std::invoke(block, inputs..., *this);
    std::decay_t<std::invoke_result_t<Block, const Inputs&..., const Pass&>> result;
    run_recomputed([&] { result = std::invoke(block, inputs..., *this); },
                   [=](const Pass& again) { std::invoke(block, inputs..., again); });
    return result;
  }

  /// Internal.
  void run_recomputed(const std::function<void()>& run, std::function<void(const Pass&)> repeat) const;
};

/// A layer or a model, as nn.Module is. It owns its parameters and layers, and names them as PyTorch does:
/// "fc1.weight".
class Module {
 public:
  virtual ~Module() = default;

  /// The parameters in the order they were added, which should be that of the forward pass.
  const std::vector<ModelParameter>& parameters() const { return listed_; }
  const std::vector<NamedStatistics>& statistics() const { return statistics_; }

  /// The device of its parameters.
  Device& device() const { return listed_.at(0).parameter->device(); }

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

/// A Module that can be trained: the base class of every model.
class Model : public Module {
 public:
  /// Maps a batch of samples to logits or, in regression, to the predicted values.
  virtual Variable forward(const Tensor& input, Pass pass) = 0;

  /// The cross-entropy of `forward`, for training. With many classes, override it with `ops::linear_cross_entropy`.
  virtual Variable cross_entropy(const Tensor& input, const Tensor& labels, float smoothing, Pass pass);
};

/// Whether a tensor is the one called `layer`, or belongs to it: "h.1.ln_1.bias" is in "h.1", and "h.10.ln_1.bias" not.
bool is_within(std::string_view tensor, std::string_view layer);

}  // namespace ringfuse::models
