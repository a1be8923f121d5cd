#include <array>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/gradient_reducer.hpp>

namespace ringfuse::optim {

GradientReducer::GradientReducer(comm::Engine& engine, ParameterStore& store)
    : engine_(engine), store_(store), one_(Tensor::from_floats(engine.device(), {}, std::array{1.0F})) {}

GradientReducer::~GradientReducer() { store_.before_reduction = nullptr; }

void GradientReducer::accumulate(const Variable& loss, double share, const Tensor& loss_scale) {
  if (is_reducing_) throw Error("accumulate came after backward; a step's last micro-batch is the one for backward");
  run_backward(loss, share, loss_scale);
}

void GradientReducer::backward(const Variable& loss, double share, const Tensor& loss_scale) {
  if (is_reducing_) throw Error("backward ran twice in one step; use accumulate for all micro-batches but the last");
  is_reducing_ = true;
  run_backward(loss, share, loss_scale);
}

void GradientReducer::run_backward(const Variable& loss, double share, const Tensor& loss_scale) {
  if (loss.value().size() != 1) throw Error(fmt::format("the loss must be one value, not {}", to_string(loss.shape())));
  const ProfileRange range(engine_.device(), "backward");
  engine_.world().activity().enter("backward");
  engine_.clock().enter(comm::Phase::backward);
  // The engine averages over the ranks; with this weight, that is the mean over all samples.
  const auto weight = static_cast<float>(share * engine_.world().size());
  const Tensor& step_loss = store_.scalars();  // The loss is the first scalar.
  const Tensor seed = Tensor::empty(step_loss.device(), {});
  seed.stream().launch(kernels::Unary<kernels::Multiply>{loss_scale.operand(), seed.operand(), 1, {weight}});
  if (share > 0) {  // A custom loss may be NaN for an empty batch.
    seed.stream().launch(kernels::Binary<kernels::AddScaled>{
        step_loss.operand(), loss.value().operand(), step_loss.operand(), 1, {weight}});
  }
  store_.backward(loss, seed, is_reducing_);
}

void GradientReducer::enable_ranges() {
  GradientRanges& ranges = ranges_.emplace(engine_, store_.plan());
  store_.before_reduction = [&ranges](std::size_t tensor, const Tensor& gradient) { ranges.count(tensor, gradient); };
}

void GradientReducer::set_flag(StepFlag flag) {
  store_.scalars().view(1 + static_cast<std::int64_t>(flag), {}).copy_from(one_);
}

void GradientReducer::finish_step() {
  engine_.world().activity().enter("the exchange of gradients");
  engine_.clock().enter(comm::Phase::exchange);
  store_.finish_gradients();
  is_reducing_ = false;
}

}  // namespace ringfuse::optim
