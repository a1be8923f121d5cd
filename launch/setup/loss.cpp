
#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/launch/setup/loss.hpp>

namespace ringfuse::launch {

Variable loss_of(const models::ModelKind& kind, const Variable& output, const Tensor& labels, float smoothing) {
  if (!kind.loss) {
    return labels.type() == DType::int32 ? ops::cross_entropy(output, labels, smoothing)
                                         : ops::mean_squared_error(output, labels);
  }
  const Variable loss = kind.loss(output, labels);
  if (loss && loss.value().size() == 1) return loss.to(DType::fp32);
  throw Error(fmt::format("the loss of {} is not one value. Return the mean over the samples", kind.name));
}

Variable training_loss(const models::ModelKind& kind, models::Model& model, const Tensor& input, const Tensor& labels,
                       float smoothing, const models::Pass& pass) {
  if (!kind.loss && labels.type() == DType::int32) return model.cross_entropy(input, labels, smoothing, pass);
  return loss_of(kind, model.forward(input, pass), labels, smoothing);
}

}  // namespace ringfuse::launch
