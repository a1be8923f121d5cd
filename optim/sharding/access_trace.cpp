#include <algorithm>
#include <utility>

#include <ringfuse/optim/sharding/access_trace.hpp>

namespace ringfuse::optim {

void AccessRecorder::add(Parameter& parameter) {
  const std::size_t index = values_.size();
  if (!zeros_ || zeros_.size() < parameter.size()) zeros_ = Tensor::zeros(parameter.device(), {parameter.size()});
  values_.push_back(zeros_.view(0, parameter.shape()));
  trace_.tensors.push_back({.spec = {"", parameter.shape()}, .is_frozen = true});
  parameter.shard(*this, index);
  parameter.on_gradient_ready([this, index] { trace_.backward.push_back({index, /*is_gradient=*/true}); });
}

void AccessRecorder::note_read(std::size_t index, DType type) {
  AccessTrace::TracedTensor& tensor = trace_.tensors[index];
  if (stage_ == Stage::building) {
    tensor.is_read_while_building = true;
    return;
  }
  (type == compute_type_ && type != DType::fp32 ? tensor.is_read_in_half : tensor.is_read_in_fp32) = true;
  if (stage_ == Stage::evaluation) return;
  std::vector<AccessTrace::Access>& accesses = stage_ == Stage::forward ? trace_.forward : trace_.backward;
  if (accesses.empty() || accesses.back() != AccessTrace::Access{index}) accesses.push_back({index});
}

const Tensor& AccessRecorder::value(std::size_t index) {
  note_read(index, DType::fp32);
  return values_[index];
}

Tensor AccessRecorder::value_as(std::size_t index, DType type) {
  note_read(index, type);
  return values_[index].to(type);
}

Tensor AccessRecorder::half_value(std::size_t index) {
  return compute_type_ != DType::fp32 ? value_as(index, compute_type_) : Tensor();
}

Tensor AccessRecorder::gradient(std::size_t index) {
  if (!gradients_) gradients_ = Tensor::zeros(zeros_.device(), zeros_.shape());
  return gradients_.view(0, values_[index].shape());
}

AccessTrace AccessRecorder::finish(const std::vector<NamedParameter>& parameters) {
  for (const auto& [name, parameter] : parameters) {
    AccessTrace::TracedTensor& tensor = trace_.tensors.at(parameter->index_in_source());
    if (tensor.spec.name.empty()) tensor.spec.name = name;
    tensor.is_frozen = parameter->is_frozen();
  }
  std::vector<bool> is_reached(trace_.tensors.size());
  for (const AccessTrace::Access& access : trace_.forward) is_reached[access.tensor] = true;
  for (std::size_t tensor = 0; tensor < is_reached.size(); ++tensor) {
    if (is_reached[tensor]) continue;
    const auto first_of_previous = [&](std::vector<AccessTrace::Access>& accesses) {
      return std::ranges::find(accesses, tensor - 1, &AccessTrace::Access::tensor);
    };
    trace_.forward.insert(tensor == 0 ? trace_.forward.begin() : first_of_previous(trace_.forward) + 1,
                          AccessTrace::Access{tensor});
    trace_.backward.insert(first_of_previous(trace_.backward),
                           {AccessTrace::Access{tensor}, AccessTrace::Access{tensor, /*is_gradient=*/true}});
  }
  return std::move(trace_);
}

}  // namespace ringfuse::optim
