#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/launch/program.hpp>

namespace ringfuse {

/// Some ranks of a program that runs MPI itself. The communicator stays the program's, and carries nothing of ours.
struct Communicator {
  int fortran_handle = 0;  ///< From MPI_Comm_c2f.

  /// The trainer calls MPI on threads of its own, so MPI must run with MPI_THREAD_MULTIPLE. MPI_THREAD_SERIALIZED is
  /// enough for a program that holds `Trainer::lock_mpi` during its own calls, and says so here.
  bool program_takes_lock = false;
};

/// The latest step, the same on all ranks. From a resumption until the next step, the norm is NaN and the loss scale is
/// that of the next step.
struct StepResult {
  std::int64_t step = 0;  ///< From 1; 0 before the first.
  float loss = 0;         ///< The mean over the samples of all ranks.
  float gradient_norm = 0;
  float loss_scale = 1;
  std::int64_t skipped_steps = 0;  ///< So far, on overflow.
};

/// Trains a model inside a program that has its own loop, data and communicator. Each rank brings the samples that it
/// has, and the step is that of one process with all of them.
///
/// All ranks call the collective methods in one order, from one thread. A mistake in any rank's arguments makes all of
/// them throw the same InputError, and training may go on. After another Error, call MPI_Abort.
class Trainer {
 public:
  /// Collective. `flags` are those of `ringfuse train` for the model, optimizer, precision, gradients, device and
  /// transport, as in {"--amp", "bf16"}. With {"--out", FOLDER} it saves checkpoints and logs there, as `train` does,
  /// and resumes from the newest checkpoint.
  Trainer(Communicator communicator, const OwnModel& model, const SampleForm& form,
          const std::vector<std::string>& flags = {});

  /// The same for a built-in model, which {"--model", NAME} or {"--init", WEIGHTS} names.
  Trainer(Communicator communicator, const SampleForm& form, const std::vector<std::string>& flags);

  ~Trainer();
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// Collective. The samples lie one after the other in host memory, which is free again on return. A rank may have
  /// none, and a target of NaN is missing; if no rank has a target or a label, nothing happens. It does not wait for a
  /// GPU to end the step.
  void step(std::span<const float> inputs, std::span<const float> targets);
  void step(std::span<const float> inputs, std::span<const std::int32_t> labels);

  // The overloads for doubles are templates, so that an argument of {} still selects those for floats.
  template <class = void>
  void step(std::span<const double> inputs, std::span<const double> targets) {
    step_in_fp64(inputs, targets);
  }
  template <class = void>
  void step(std::span<const double> inputs, std::span<const std::int32_t> labels) {
    step_in_fp64(inputs, labels);
  }

  /// The steps taken so far, which after resuming starts at the checkpoint's step. A call to `step` that was refused,
  /// or had nothing to train on, does not count.
  std::int64_t steps() const;

  /// Collective. Waits for the latest step, and gives all ranks the same running statistics of batch norm.
  StepResult result();

  /// On this rank alone: the model's outputs for each sample, which are logits, or targets in their own units. With
  /// --zero 3 it is collective, and a rank may have no samples.
  std::vector<float> predict(std::span<const float> inputs);
  template <class = void>
  std::vector<double> predict(std::span<const double> inputs) {
    return predict_in_fp64(inputs);
  }

  /// Collective. Writes the weights, for --init, `ringfuse predict` and PyTorch.
  void save(const std::string& path);

  /// Collective; needs --out. Saves a checkpoint of the latest step, and returns once it is on disk.
  void checkpoint();

  /// The rank sends no heartbeat while it is held. Call nothing of the trainer meanwhile.
  [[nodiscard]] std::unique_lock<std::timed_mutex> lock_mpi();

  /// Collective, before MPI_Finalize. With --out it saves a last checkpoint and model.safetensors. If that has failed,
  /// here or in `checkpoint`, the next call finishes without them. The destructor does not wait for the other ranks,
  /// since they may never come.
  void finish();

 private:
  class State;

  void step_in_fp64(std::span<const double> inputs, std::span<const double> targets);
  void step_in_fp64(std::span<const double> inputs, std::span<const std::int32_t> labels);
  std::vector<double> predict_in_fp64(std::span<const double> inputs);

  std::unique_ptr<State> state_;
};

}  // namespace ringfuse
