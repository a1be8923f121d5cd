#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::SwiGlu;
using kernels::SwiGluGradient;

/// Calls `visit(input index, output index)` on this thread's groups.
template <int Width, class Visit>
__device__ void for_swiglu_groups(const SwiGlu& swiglu, const Visit& visit) {
  for (std::int64_t index = thread_in_grid() * Width; index < swiglu.rows * swiglu.columns;
       index += threads_in_grid() * Width)
    visit(index + index / swiglu.columns * (swiglu.stride - swiglu.columns), index);
}

template <int Width>
__global__ void swiglu_kernel(SwiGlu swiglu) {
  for_swiglu_groups<Width>(swiglu, [&](std::int64_t from, std::int64_t to) {
    Group<Width> group = load<Width>(swiglu.gate, from);
    const Group<Width> up = load<Width>(swiglu.up, from);
    for (int lane = 0; lane < Width; ++lane) group[lane] = SwiGlu::formula(group[lane], up[lane]);
    store(swiglu.out, to, group);
  });
}

template <int Width>
__global__ void swiglu_gradient_kernel(SwiGluGradient gradient) {
  for_swiglu_groups<Width>(gradient.forward, [&](std::int64_t at_input, std::int64_t at_output) {
    const Group<Width> gate = load<Width>(gradient.forward.gate, at_input);
    const Group<Width> up = load<Width>(gradient.forward.up, at_input);
    const Group<Width> upstream = load<Width>(gradient.upstream, at_output);
    Group<Width> grad_gate;
    Group<Width> grad_up;
    for (int lane = 0; lane < Width; ++lane) {
      grad_gate[lane] = SwiGluGradient::of_gate(upstream[lane], gate[lane], up[lane]);
      grad_up[lane] = SwiGluGradient::of_up(upstream[lane], gate[lane]);
    }
    store(gradient.gate_gradient, at_input, grad_gate);
    store(gradient.up_gradient, at_input, grad_up);
  });
}

}  // namespace

void execute(const Queue& queue, const SwiGlu& swiglu) {
  with_widest_group(swiglu.columns, {swiglu.gate.data, swiglu.up.data, swiglu.out.data}, [&](auto width) {
    launch_threads(queue, swiglu.rows * swiglu.columns / width, swiglu_kernel<decltype(width)::value>, swiglu);
  });
}

void execute(const Queue& queue, const SwiGluGradient& gradient) {
  const SwiGlu& swiglu = gradient.forward;
  const auto run = [&](auto width) {
    launch_threads(queue, swiglu.rows * swiglu.columns / width, swiglu_gradient_kernel<decltype(width)::value>,
                   gradient);
  };
  with_widest_group(swiglu.columns,
                    {swiglu.gate.data, swiglu.up.data, gradient.upstream.data, gradient.gate_gradient.data,
                     gradient.up_gradient.data},
                    run);
}

}  // namespace ringfuse::cuda
