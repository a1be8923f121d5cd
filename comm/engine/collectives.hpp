#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/comm/engine/engine.hpp>

// Named collectives. Each returns at once. Every member of the set submits a name once, in any order, and may use it
// again when it has ended. Tensors are on the engine's device or on the CPU, and are left alone until then.

namespace ringfuse::comm {

/// A collective in flight. Dropping it does not stop that.
class Handle {
 public:
  Handle(Engine& engine, std::shared_ptr<Operation> operation) : engine_(&engine), operation_(std::move(operation)) {}

  /// Whether `wait` would return at once.
  bool done() const { return operation_->has_ended; }

  /// Returns the outputs, which later work on their device's compute stream may use. If the ranks disagree, all throw
  /// the same JobError, and the engine stays usable. Any other error has broken it.
  const std::vector<Tensor>& wait_all() const;
  const Tensor& wait() const { return wait_all().at(0); }

  /// After the wait for an all-gather or an all-to-all: how many rows came from each member.
  const std::vector<std::int64_t>& received_rows() const { return operation_->received_rows; }

 private:
  Engine* engine_;
  std::shared_ptr<Operation> operation_;
};

struct ReduceOptions {
  ReduceOp op = ReduceOp::average;  ///< An average of integers rounds toward zero. Booleans have min and max.
  double prescale = 1;
  double postscale = 1;
  std::optional<DType> wire;  ///< For fp32, fp16 and bf16: another of these. By default their own.
  ProcessSet set;

  /// Keeps it from being fused with whatever else is ready, so that even NCCL gives a rerun the same bits.
  bool travels_alone = false;

  /// Compared between the ranks. It says how the values lie in memory, unless that is row by row.
  std::string layout{};
};

/// `outputs` may be the inputs. The tensors of a group have one type and one device, and travel as one.
Handle all_reduce(Engine& engine, std::string name, std::vector<Tensor> inputs, std::vector<Tensor> outputs,
                  const ReduceOptions& options = {});

/// In place.
Handle all_reduce(Engine& engine, std::string name, const Tensor& tensor, const ReduceOptions& options = {});

/// Reduces, and gives each member a part of the first dimension. The first members get the rows that are left over.
Handle reduce_scatter(Engine& engine, std::string name, const Tensor& input, const ReduceOptions& options = {});

/// Joins the members' tensors along the first dimension, in which they may differ.
Handle all_gather(Engine& engine, std::string name, const Tensor& input, ProcessSet set = {});

/// `root` is a rank of the job. `output` may be `input`.
Handle broadcast(Engine& engine, std::string name, const Tensor& input, const Tensor& output, int root,
                 ProcessSet set = {});

/// Sends each member the next `splits[member]` rows, or equal parts if there are no splits.
Handle all_to_all(Engine& engine, std::string name, const Tensor& input, std::vector<std::int64_t> splits = {},
                  ProcessSet set = {});

/// Returns once all members have called it, and what they had agreed on before has ended.
void barrier(Engine& engine, ProcessSet set = {});

}  // namespace ringfuse::comm
