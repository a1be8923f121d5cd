#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/core/parameter_source.hpp>

namespace ringfuse::optim {

/// How a model uses its parameters in a training step. Sharding is planned from it, and works even if a step differs.
struct AccessTrace {
  struct TracedTensor {
    comm::TensorSpec spec;
    bool is_frozen = false;
    bool is_read_in_fp32 = false;
    bool is_read_in_half = false;
    bool is_read_while_building = false;
  };

  /// An op reads a tensor, or backward completes its gradient.
  struct Access {
    std::size_t tensor = 0;
    bool is_gradient = false;

    bool operator==(const Access&) const = default;
  };

  std::vector<TracedTensor> tensors;  ///< In the order in which the model creates them.
  std::vector<Access> forward;        ///< It reads every tensor.
  std::vector<Access> backward;
};

/// Records the trace of a model, which must not be used after it is gone. All parameters share one buffer of zeros, and
/// all gradients another, so a model of any size can be traced on any device.
class AccessRecorder final : private ParameterSource {
 public:
  enum class Stage : std::uint8_t { building, evaluation, forward, backward };

  explicit AccessRecorder(DType compute_type) : compute_type_(compute_type) {}

  /// Call it with each parameter as it is created.
  void add(Parameter& parameter);

  /// Says what the accesses from now on belong to.
  void enter(Stage stage) { stage_ = stage; }

  /// A tensor that the trial has not reached is taken to be used right after the one created before it.
  AccessTrace finish(const std::vector<NamedParameter>& parameters);

 private:
  const Tensor& value(std::size_t index) override;
  Tensor value_as(std::size_t index, DType type) override;
  Tensor half_value(std::size_t index) override;
  void assign(std::size_t /*index*/, const Tensor& /*value*/) override {}
  Tensor gradient(std::size_t index) override;

  void note_read(std::size_t index, DType type);

  DType compute_type_;
  Stage stage_ = Stage::building;
  Tensor zeros_;
  Tensor gradients_;
  std::deque<Tensor> values_;
  AccessTrace trace_;
};

}  // namespace ringfuse::optim
