#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/engine/engine.hpp>

// Asynchronous named collectives, as in Horovod. Every member of the process set submits a name once, in any order, and
// may reuse it after the collective has ended. Tensors are on the engine's device or on the CPU, and must not be
// touched until then.

namespace ringfuse::comm {

/// Refers to a collective in flight. Destroying the handle does not cancel the collective.
class Handle {
 public:
  Handle(Engine& engine, std::shared_ptr<Operation> operation) : engine_(&engine), operation_(std::move(operation)) {}

  /// Whether `wait` would return at once.
  bool done() const { return operation_->has_ended; }

  /// Returns the outputs, which later work on their device's compute stream may use. If the ranks' arguments disagree,
  /// all throw the same JobError and the engine stays usable. After any other error it is unusable.
  const std::vector<Tensor>& wait_all() const;
  const Tensor& wait() const { return wait_all().at(0); }

  /// After the wait for an all-gather or an all-to-all: how many rows came from each member.
  const std::vector<std::int64_t>& received_rows() const { return operation_->received_rows; }

  /// For `StepClock::note_needed`.
  const void* key() const { return operation_.get(); }

 private:
  Engine* engine_;
  std::shared_ptr<Operation> operation_;
};

struct ReduceOptions {
  ReduceOp op = ReduceOp::average;  ///< An average of integers rounds toward zero. Booleans have min and max.
  double prescale = 1;
  double postscale = 1;
  std::optional<DType> wire;  ///< The type to send fp32, fp16 or bf16 as: one of these three. By default their own.
  ProcessSet set;

  /// Disables tensor fusion for this collective, so that a rerun gives the same bits even with NCCL.
  bool travels_alone = false;

  /// Describes the memory layout, or is empty for row-major. It is only compared between the ranks.
  std::string layout{};
};

/// A grouped all-reduce. The tensors share one type and device, and are sent as one buffer. `outputs` may be `inputs`.
Handle all_reduce(Engine& engine, std::string name, std::vector<Tensor> inputs, std::vector<Tensor> outputs,
                  const ReduceOptions& options = {});

/// In place.
Handle all_reduce(Engine& engine, std::string name, const Tensor& tensor, const ReduceOptions& options = {});

/// Reduces, and gives each member a part of the first dimension. The first members get the rows that are left over.
Handle reduce_scatter(Engine& engine, std::string name, const Tensor& input, const ReduceOptions& options = {});

/// Concatenates the members' tensors along the first dimension, in which they may differ.
Handle all_gather(Engine& engine, std::string name, const Tensor& input, ProcessSet set = {});

/// `root` is a global rank. `output` may be `input`.
Handle broadcast(Engine& engine, std::string name, const Tensor& input, const Tensor& output, int root,
                 ProcessSet set = {});

/// Sends each member the next `splits[member]` rows, or equal parts if there are no splits.
Handle all_to_all(Engine& engine, std::string name, const Tensor& input, std::vector<std::int64_t> splits = {},
                  ProcessSet set = {});

/// Returns once all members have called it, and the collectives that were negotiated before it have ended.
void barrier(Engine& engine, ProcessSet set = {});

}  // namespace ringfuse::comm
