#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/lstm.hpp>

// One thread per hidden unit of each sequence: a step has too few values to give a thread more.

namespace ringfuse::cuda {
namespace {

using kernels::LstmGates;

__device__ float get(Operand from, std::int64_t index) { return load<1>(from, index)[0]; }
__device__ void put(Operand to, std::int64_t index, float value) { store(to, index, filled_with<1>(value)); }

__device__ void put(Operand to, std::int64_t first, std::int64_t width, const LstmGates& gates) {
  put(to, first, gates.input);
  put(to, first + width, gates.forget);
  put(to, first + 2 * width, gates.candidate);
  put(to, first + 3 * width, gates.output);
}

struct CellPlace {
  std::int64_t unit;
  std::int64_t state;       ///< In [batch, length, width].
  std::int64_t gate;        ///< The first gate's index in [batch, length, 4, width].
  std::int64_t dense_gate;  ///< In [batch, 4, width].

  __device__ CellPlace(const kernels::Lstm& lstm, std::int64_t step, std::int64_t job)
      : unit(job % lstm.width),
        state((job / lstm.width * lstm.length + step) * lstm.width + unit),
        gate(4 * (state - unit) + unit),
        dense_gate(4 * (job - unit) + unit) {}
};

__global__ void lstm_step_kernel(LstmStep step) {
  const kernels::Lstm& lstm = step.lstm;
  const bool is_first = step.step == 0;
  for (std::int64_t job = thread_in_grid(); job < lstm.batch * lstm.width; job += threads_in_grid()) {
    const CellPlace at(lstm, step.step, job);
    const auto sum = [&](std::int64_t gate) {
      const std::int64_t offset = gate * lstm.width;
      return get(lstm.gates, at.gate + offset) + (is_first ? 0 : step.products[at.dense_gate + offset]) +
             lstm.bias[at.unit + offset];
    };
    const LstmGates active = LstmGates{sum(0), sum(1), sum(2), sum(3)}.activated();
    float cell = is_first ? 0 : step.cells[job];
    const float hidden = active.advance(cell);
    step.cells[job] = cell;
    put(lstm.gates, at.gate, lstm.width, active);
    put(lstm.cells, at.state, cell);
    put(lstm.hidden, at.state, hidden);
    put(step.hidden, job, hidden);
  }
}

__global__ void lstm_gradient_step_kernel(LstmGradientStep step) {
  const kernels::Lstm& lstm = step.gradient.forward;
  const bool is_last = step.step + 1 == lstm.length;
  for (std::int64_t job = thread_in_grid(); job < lstm.batch * lstm.width; job += threads_in_grid()) {
    const CellPlace at(lstm, step.step, job);
    const auto gate = [&](std::int64_t which) { return get(lstm.gates, at.gate + which * lstm.width); };
    const auto before = [&](Operand states) { return step.step > 0 ? get(states, at.state - lstm.width) : 0; };
    const float grad_hidden = get(step.gradient.upstream, at.state) + (is_last ? 0 : step.products[job]);
    float grad_cell = is_last ? 0 : step.cell_gradients[job];
    const LstmGates grad_gates = LstmGates{gate(0), gate(1), gate(2), gate(3)}.gradient(
        before(lstm.cells), get(lstm.cells, at.state), grad_hidden, grad_cell);
    step.cell_gradients[job] = grad_cell;
    put(lstm.gates, at.gate, lstm.width, grad_gates);
    put(step.gate_gradients, at.dense_gate, lstm.width, grad_gates);
    put(step.gradient.hidden_before, at.state, before(lstm.hidden));
  }
}

}  // namespace

void execute(const Queue& queue, const LstmStep& step) {
  launch_threads(queue, step.lstm.batch * step.lstm.width, lstm_step_kernel, step);
}

void execute(const Queue& queue, const LstmGradientStep& step) {
  const kernels::Lstm& lstm = step.gradient.forward;
  launch_threads(queue, lstm.batch * lstm.width, lstm_gradient_step_kernel, step);
}

}  // namespace ringfuse::cuda
