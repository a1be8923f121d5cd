#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace): the list at the end names each formula.

template <int Width, class Formula>
__device__ void apply(const Unary<Formula>& map, std::int64_t index) {
  Group<Width> group = load<Width>(map.in, index);
  for (int lane = 0; lane < Width; ++lane) group[lane] = map.formula(group[lane]);
  store(map.out, index, group);
}

template <int Width, class Formula>
__device__ void apply(const Binary<Formula>& map, std::int64_t index) {
  Group<Width> group = load<Width>(map.first, index);
  const Group<Width> second = load<Width>(map.second, index);
  for (int lane = 0; lane < Width; ++lane) group[lane] = map.formula(group[lane], second[lane]);
  store(map.out, index, group);
}

template <int Width>
__device__ void apply(const Dropout& map, std::int64_t index) {
  Group<Width> group = load<Width>(map.in, index);
  for (int lane = 0; lane < Width; ++lane) group[lane] *= map.mask.factor(index + lane);
  store(map.out, index, group);
}

template <int Width>
__device__ void apply(const Normalize& map, std::int64_t index) {
  Group<Width> group = load<Width>(map.in, index);
  std::int64_t place = index % map.period;
  for (int lane = 0; lane < Width; ++lane) {
    group[lane] = map(group[lane], place);
    if (++place == map.period) place = 0;
  }
  store(map.out, index, group);
}

template <class Formula>
__global__ void for_each_kernel(ForEach<Formula> each) {
  for (std::int64_t index = thread_in_grid(); index < each.count; index += threads_in_grid()) each.formula(index);
}

/// The first threads also take the few values that fill no group.
template <int Width, class Map>
__global__ void map_kernel(Map map) {
  const std::int64_t groups = map.count / Width;
  for (std::int64_t group = thread_in_grid(); group < groups; group += threads_in_grid())
    apply<Width>(map, group * Width);
  if (groups * Width + thread_in_grid() < map.count) apply<1>(map, groups * Width + thread_in_grid());
}

template <class Map>
void launch_map(const Queue& queue, const Map& map, std::initializer_list<const void*> addresses) {
  with_widest_group(wide, addresses, [&](auto width) {
    launch_threads(queue, divide_up(map.count, width), map_kernel<decltype(width)::value, Map>, map);
  });
}

template <int Width>
__global__ void epilogue_kernel(Epilogue epilogue) {
  const std::int64_t count = epilogue.rows * epilogue.columns;
  for (std::int64_t index = thread_in_grid() * Width; index < count; index += threads_in_grid() * Width) {
    Group<Width> group = load<Width>(epilogue.in, index);
    const Group<Width> bias = load_or_zeros<Width>(epilogue.bias, index % epilogue.columns);
    for (int lane = 0; lane < Width; ++lane) {
      const float sum = group[lane] + bias[lane];
      group[lane] = epilogue.relu ? Relu()(sum) : sum;
    }
    store(epilogue.out, index, group);
  }
}

}  // namespace

template <class Formula>
void execute(const Queue& queue, const Unary<Formula>& map) {
  launch_map(queue, map, {map.in.data, map.out.data});
}

template <class Formula>
void execute(const Queue& queue, const Binary<Formula>& map) {
  launch_map(queue, map, {map.first.data, map.second.data, map.out.data});
}

template <class Formula>
void execute(const Queue& queue, const ForEach<Formula>& each) {
  launch_threads(queue, each.count, for_each_kernel<Formula>, each);
}

void execute(const Queue& queue, const Dropout& dropout) {
  launch_map(queue, dropout, {dropout.in.data, dropout.out.data});
}

void execute(const Queue& queue, const Normalize& normalize) {
  launch_map(queue, normalize, {normalize.in.data, normalize.out.data});
}

void execute(const Queue& queue, const Epilogue& epilogue) {
  with_widest_group(epilogue.columns, {epilogue.in.data, epilogue.bias.data, epilogue.out.data}, [&](auto width) {
    launch_threads(queue, epilogue.rows * epilogue.columns / width, epilogue_kernel<decltype(width)::value>, epilogue);
  });
}

template void execute(const Queue&, const Unary<Identity>&);
template void execute(const Queue&, const Unary<Multiply>&);
template void execute(const Queue&, const Unary<MultiplyByScalar>&);
template void execute(const Queue&, const Unary<Divide>&);
template void execute(const Queue&, const Unary<Relu>&);
template void execute(const Queue&, const Binary<AddScaled>&);
template void execute(const Queue&, const Unary<Gelu>&);
template void execute(const Queue&, const Binary<GeluGradient>&);
template void execute(const Queue&, const Binary<TargetError>&);
template void execute(const Queue&, const Binary<TargetErrorGradient>&);
template void execute(const Queue&, const ForEach<Sequence>&);
template void execute(const Queue&, const ForEach<FinalizeBatchNormStats>&);
template void execute(const Queue&, const ForEach<FinalizeBatchNormGradient>&);
template void execute(const Queue&, const ForEach<AdvanceBiasCorrections>&);
template void execute(const Queue&, const ForEach<ComputeTrustRatios>&);
template void execute(const Queue&, const ForEach<SumByTensor>&);

}  // namespace ringfuse::cuda
