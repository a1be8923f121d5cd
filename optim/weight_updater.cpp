#include <utility>

#include <ringfuse/optim/weight_updater.hpp>

namespace ringfuse::optim {

WeightUpdater::WeightUpdater(ParameterStore& store, std::unique_ptr<Optimizer> optimizer, bool keeps_master_weights)
    : store_(store), optimizer_(std::move(optimizer)), keeps_master_weights_(keeps_master_weights) {
  optimizer_->prepare(store.weights(), store.layout());
  store.publish_weights(!keeps_master_weights);
  store.wait_for_transfers();
}

void WeightUpdater::step(const kernels::UpdateTarget& target, float learning_rate) {
  optimizer_->update(target, learning_rate);
  store_.publish_weights(!keeps_master_weights_);
}

std::vector<ParameterState> WeightUpdater::state() const {
  std::vector<ParameterState> all;
  for (const auto& [name, values, is_like_weights] : optimizer_->slots()) {
    for (std::size_t tensor = 0; tensor < store_.parameters().size(); ++tensor) {
      const std::int64_t row = values.shape().back();
      const OwnPart part =
          is_like_weights ? store_.own_part(tensor) : OwnPart{{0, row}, static_cast<std::int64_t>(tensor) * row};
      all.push_back({{name, part.in(values), is_like_weights}, store_.parameters()[tensor], part.elements});
    }
  }
  return all;
}

std::int64_t WeightUpdater::state_bytes() const {
  std::int64_t bytes = 0;
  for (const Optimizer::Slot& slot : optimizer_->slots()) bytes += slot.values.bytes();
  return bytes;
}

}  // namespace ringfuse::optim
