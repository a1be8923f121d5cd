#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/engine/collectives.hpp>

// Bad arguments are submitted too, as a defect: the other ranks would otherwise wait for this one for ever.

namespace ringfuse::comm {
namespace {

class Draft {
 public:
  Draft(Engine& engine, Collective collective, std::string name, ProcessSet set)
      : engine_(engine), members_(engine.members_of(set)) {
    operation_->name = {set.id, std::move(name)};
    operation_->signature.collective = collective;
  }

  Operation* operator->() const { return operation_.get(); }
  const std::vector<int>& members() const { return members_; }
  bool is_sound() const { return operation_->defect.empty(); }

  void object(std::string defect) {
    if (is_sound()) operation_->defect = std::move(defect);
  }

  void take_inputs(std::vector<Tensor> inputs) {
    if (inputs.empty() || !std::ranges::all_of(inputs, &Tensor::operator bool)) return object("a tensor is missing");
    Signature& signature = operation_->signature;
    signature.arithmetic.type = signature.arithmetic.wire = inputs[0].type();
    signature.on_gpu = inputs[0].device().kind() != "cpu";
    if (signature.on_gpu && &inputs[0].device() != engine_.gpu()) {
      object("the tensor is on another GPU than the engine. Make the engine for that one");
    }
    for (const Tensor& input : inputs) {
      if (!is_like(input, inputs[0])) object("the tensors of a group differ in type or device. Split the group");
      signature.shapes.push_back(input.shape());
    }
    operation_->inputs = std::move(inputs);
  }

  void take_outputs(std::vector<Tensor> outputs) {
    const auto fits = [](const Tensor& in, const Tensor& out) {
      return out && is_like(in, out) && in.size() == out.size();
    };
    if (!std::ranges::equal(operation_->inputs, outputs, fits)) {
      object("each input needs an output of its size, type and device");
    }
    operation_->outputs = std::move(outputs);
  }

  /// The length of the input's first dimension.
  std::int64_t rows() {
    if (is_sound() && operation_->inputs[0].shape().empty()) object("a scalar has no rows. Reshape it to [1]");
    return is_sound() ? operation_->inputs[0].shape()[0] : 0;
  }

  void let_rows_differ() {
    rows();
    if (is_sound()) operation_->signature.shapes[0][0] = Signature::any_rows;
  }

  void take_arithmetic(const ReduceOptions& options) {
    const DType type = operation_->signature.arithmetic.type;
    // A sum of integers that is to be divided must not wrap.
    const DType usual_wire = is_integer(type) && options.op == ReduceOp::average ? DType::int64 : type;
    const DType wire = options.wire.value_or(usual_wire);
    if (wire != usual_wire && !(is_floating(type) && is_floating(wire))) {
      object(fmt::format("{} cannot travel as {}. Leave the wire type out", name_of(type), name_of(wire)));
    }
    if (!std::isfinite(options.prescale) || !std::isfinite(options.postscale)) object("a scale is not finite");
    const bool compares = options.op == ReduceOp::min || options.op == ReduceOp::max;
    if (type == DType::boolean && (!compares || options.prescale != 1 || options.postscale != 1)) {
      object("booleans have only a min (all) and a max (any), unscaled. Convert them to integers");
    }
    operation_->signature.arithmetic = {type, wire, options.op, options.prescale, options.postscale};
    operation_->signature.travels_alone = options.travels_alone;
    operation_->signature.layout = options.layout;
  }

  Handle submit() {
    if (is_sound() && operation_->signature.on_gpu) {
      operation_->ready = engine_.gpu()->make_event();
      engine_.gpu()->compute_stream().record(*operation_->ready);
    }
    operation_->submitted = engine_.timeline().now(nullptr);
    engine_.submit(operation_);
    return {engine_, std::move(operation_)};
  }

 private:
  static bool is_like(const Tensor& a, const Tensor& b) { return a.type() == b.type() && &a.device() == &b.device(); }

  Engine& engine_;
  const std::vector<int>& members_;
  std::shared_ptr<Operation> operation_ = std::make_shared<Operation>();
};

}  // namespace

const std::vector<Tensor>& Handle::wait_all() const {
  if (!done()) engine_->wait(*operation_);
  if (operation_->error) std::rethrow_exception(operation_->error);
  if (operation_->finished) operation_->outputs[0].stream().wait(*operation_->finished);
  return operation_->outputs;
}

Handle all_reduce(Engine& engine, std::string name, std::vector<Tensor> inputs, std::vector<Tensor> outputs,
                  const ReduceOptions& options) {
  Draft draft(engine, Collective::all_reduce, std::move(name), options.set);
  draft.take_inputs(std::move(inputs));
  draft.take_outputs(std::move(outputs));
  draft.take_arithmetic(options);
  return draft.submit();
}

Handle all_reduce(Engine& engine, std::string name, const Tensor& tensor, const ReduceOptions& options) {
  return all_reduce(engine, std::move(name), {tensor}, {tensor}, options);
}

Handle reduce_scatter(Engine& engine, std::string name, const Tensor& input, const ReduceOptions& options) {
  Draft draft(engine, Collective::reduce_scatter, std::move(name), options.set);
  draft.take_inputs({input});
  draft.take_arithmetic(options);
  const Range rows{0, draft.rows()};
  for (const int rank : draft.members()) {
    draft->sent_rows.push_back(even_part(rows, std::ssize(draft.members()), std::ssize(draft->sent_rows)).size);
    if (rank != engine.world().rank() || !draft.is_sound()) continue;
    Shape shape = input.shape();
    shape[0] = draft->sent_rows.back();
    draft->outputs = {Tensor::empty(input.device(), shape, input.type())};
  }
  return draft.submit();
}

Handle all_gather(Engine& engine, std::string name, const Tensor& input, ProcessSet set) {
  Draft draft(engine, Collective::all_gather, std::move(name), set);
  draft.take_inputs({input});
  draft.let_rows_differ();
  return draft.submit();
}

Handle broadcast(Engine& engine, std::string name, const Tensor& input, const Tensor& output, int root,
                 ProcessSet set) {
  Draft draft(engine, Collective::broadcast, std::move(name), set);
  draft.take_inputs({input});
  draft.take_outputs({output});
  draft->signature.root = root;
  if (!std::ranges::binary_search(draft.members(), root)) {
    draft.object(fmt::format("the root, {}, is not among the {} ranks that take part. Name one of them", root,
                             draft.members().size()));
  }
  return draft.submit();
}

Handle all_to_all(Engine& engine, std::string name, const Tensor& input, std::vector<std::int64_t> splits,
                  ProcessSet set) {
  Draft draft(engine, Collective::all_to_all, std::move(name), set);
  draft.take_inputs({input});
  const std::int64_t rows = draft.rows();
  const std::int64_t members = std::ssize(draft.members());
  if (splits.empty() && rows % members != 0) {
    draft.object(fmt::format("{} rows do not divide among {} ranks. Give the splits", rows, members));
  }
  if (splits.empty()) splits.assign(members, rows / members);
  const bool fits = std::ssize(splits) == members && std::ranges::min(splits) >= 0 &&
                    std::ranges::max(splits) <= rows &&
                    std::accumulate(splits.begin(), splits.end(), std::int64_t{0}) == rows;
  if (!fits) {
    draft.object(fmt::format("the splits are [{}]. Give {} counts, none negative, that add up to the {} rows",
                             fmt::join(splits, ", "), members, rows));
  }
  draft.let_rows_differ();
  draft->sent_rows = std::move(splits);
  return draft.submit();
}

void barrier(Engine& engine, ProcessSet set) {
  Draft(engine, Collective::barrier, "(barrier)", set).submit().wait_all();
}

}  // namespace ringfuse::comm
