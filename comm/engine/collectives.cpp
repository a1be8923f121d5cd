#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/engine/collectives.hpp>

// An operation with invalid arguments is still submitted, with its error: the other ranks would otherwise wait for
// ever.

namespace ringfuse::comm {
namespace {

/// Validates a collective's arguments and builds its Operation. Only the first error is kept.
class OperationBuilder {
 public:
  OperationBuilder(Engine& engine, Collective collective, std::string name, ProcessSet set)
      : engine_(engine), members_(engine.members_of(set)) {
    operation_->name = {set.id, std::move(name)};
    operation_->signature.collective = collective;
  }

  Operation* operator->() const { return operation_.get(); }
  const std::vector<int>& members() const { return members_; }
  bool is_valid() const { return operation_->argument_error.empty(); }

  void reject(std::string argument_error) {
    if (is_valid()) operation_->argument_error = std::move(argument_error);
  }

  void set_inputs(std::vector<Tensor> inputs) {
    if (inputs.empty() || !std::ranges::all_of(inputs, &Tensor::operator bool))
      return reject("an input tensor is missing. Pass at least one tensor, and no null one");
    Signature& signature = operation_->signature;
    signature.arithmetic.type = signature.arithmetic.wire = inputs[0].type();
    signature.on_gpu = inputs[0].device().kind() != "cpu";
    if (signature.on_gpu && &inputs[0].device() != engine_.gpu()) {
      reject("the tensor is not on the engine's GPU. Move it there, or make the engine for the tensor's GPU");
    }
    for (const Tensor& input : inputs) {
      if (!has_same_type_and_device(input, inputs[0]))
        reject("the tensors of a group differ in type or device. Split the group");
      signature.shapes.push_back(input.shape());
    }
    operation_->inputs = std::move(inputs);
  }

  void set_outputs(std::vector<Tensor> outputs) {
    const auto fits = [](const Tensor& in, const Tensor& out) {
      return out && has_same_type_and_device(in, out) && in.size() == out.size();
    };
    if (!std::ranges::equal(operation_->inputs, outputs, fits)) {
      reject("each input needs an output of its size, type and device");
    }
    operation_->outputs = std::move(outputs);
  }

  /// The length of the input's first dimension.
  std::int64_t rows() {
    if (is_valid() && operation_->inputs[0].shape().empty()) reject("a scalar has no rows. Reshape it to [1]");
    return is_valid() ? operation_->inputs[0].shape()[0] : 0;
  }

  void allow_uneven_rows() {
    rows();
    if (is_valid()) operation_->signature.shapes[0][0] = Signature::any_rows;
  }

  void set_arithmetic(const ReduceOptions& options) {
    Signature& signature = operation_->signature;
    const DType type = signature.arithmetic.type;
    signature.arithmetic = {type, options.wire.value_or(default_wire(type, options.op)), options.op, options.prescale,
                            options.postscale};
    reject(find_fault(signature.collective, signature.arithmetic));
    signature.travels_alone = options.travels_alone;
    signature.layout = options.layout;
  }

  Handle submit() {
    if (is_valid() && operation_->signature.on_gpu) {
      operation_->ready = engine_.gpu()->make_event();
      engine_.gpu()->compute_stream().record(*operation_->ready);
    }
    operation_->submitted = engine_.timeline().now(nullptr);
    if (engine_.clock().logs_transfers()) log_transfer();
    engine_.submit(operation_);
    return {engine_, std::move(operation_)};
  }

 private:
  void log_transfer() const {
    const Signature& signature = operation_->signature;
    std::int64_t bytes = 0;
    for (const Tensor& input : operation_->inputs) bytes += input.size() * size_of(signature.arithmetic.wire);
    if (signature.collective == Collective::all_gather) bytes *= std::ssize(members_);
    engine_.log_transfer(operation_.get(), signature.collective, bytes, members_);
  }

  static bool has_same_type_and_device(const Tensor& a, const Tensor& b) {
    return a.type() == b.type() && &a.device() == &b.device();
  }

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
  OperationBuilder builder(engine, Collective::all_reduce, std::move(name), options.set);
  builder.set_inputs(std::move(inputs));
  builder.set_outputs(std::move(outputs));
  builder.set_arithmetic(options);
  return builder.submit();
}

Handle all_reduce(Engine& engine, std::string name, const Tensor& tensor, const ReduceOptions& options) {
  return all_reduce(engine, std::move(name), {tensor}, {tensor}, options);
}

Handle reduce_scatter(Engine& engine, std::string name, const Tensor& input, const ReduceOptions& options) {
  OperationBuilder builder(engine, Collective::reduce_scatter, std::move(name), options.set);
  builder.set_inputs({input});
  builder.set_arithmetic(options);
  const Range rows{0, builder.rows()};
  for (const int rank : builder.members()) {
    builder->sent_rows.push_back(even_part(rows, std::ssize(builder.members()), std::ssize(builder->sent_rows)).size);
    if (rank != engine.world().rank() || !builder.is_valid()) continue;
    Shape shape = input.shape();
    shape[0] = builder->sent_rows.back();
    builder->outputs = {Tensor::empty(input.device(), shape, input.type())};
  }
  return builder.submit();
}

Handle all_gather(Engine& engine, std::string name, const Tensor& input, ProcessSet set) {
  OperationBuilder builder(engine, Collective::all_gather, std::move(name), set);
  builder.set_inputs({input});
  builder.allow_uneven_rows();
  return builder.submit();
}

Handle broadcast(Engine& engine, std::string name, const Tensor& input, const Tensor& output, int root,
                 ProcessSet set) {
  OperationBuilder builder(engine, Collective::broadcast, std::move(name), set);
  builder.set_inputs({input});
  builder.set_outputs({output});
  builder->signature.root = root;
  if (!std::ranges::binary_search(builder.members(), root)) {
    builder.reject(fmt::format("the root, {}, is not among the {} ranks that take part. Name one of them", root,
                               builder.members().size()));
  }
  return builder.submit();
}

Handle all_to_all(Engine& engine, std::string name, const Tensor& input, std::vector<std::int64_t> splits,
                  ProcessSet set) {
  OperationBuilder builder(engine, Collective::all_to_all, std::move(name), set);
  builder.set_inputs({input});
  const std::int64_t rows = builder.rows();
  const std::int64_t members = std::ssize(builder.members());
  if (splits.empty() && rows % members != 0) {
    builder.reject(fmt::format("{} rows do not divide among {} ranks. Pass the splits", rows, members));
  }
  if (splits.empty()) splits.assign(members, rows / members);
  const bool fits = std::ssize(splits) == members && std::ranges::min(splits) >= 0 &&
                    std::ranges::max(splits) <= rows &&
                    std::accumulate(splits.begin(), splits.end(), std::int64_t{0}) == rows;
  if (!fits) {
    builder.reject(fmt::format("the splits are [{}]. Give {} counts, none negative, that add up to the {} rows",
                               fmt::join(splits, ", "), members, rows));
  }
  builder.allow_uneven_rows();
  builder->sent_rows = std::move(splits);
  return builder.submit();
}

void barrier(Engine& engine, ProcessSet set) {
  OperationBuilder(engine, Collective::barrier, "(barrier)", set).submit().wait_all();
}

}  // namespace ringfuse::comm
