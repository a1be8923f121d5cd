#include <ringfuse/core/cuda/columns.cuh>

// A job is a stripe of channels in a band of one sample's pixels. A thread stays with its channels, and keeps their
// statistics in registers. The bands' sums are [samples, bands, 2, channels].

namespace ringfuse::cuda {
namespace {

using kernels::GroupNorm;
using kernels::GroupNormGradient;

/// This thread's part of a job.
template <int Width>
class GroupNormPart {
 public:
  __device__ GroupNormPart(const GroupNorm& norm, const ColumnJobs& jobs, std::int64_t job)
      : sample(job / jobs.count()), channel(jobs.column_group(job) * Width), norm_(norm), jobs_(jobs), job_(job) {}

  __device__ bool has_channels() const { return channel < norm_.channels; }
  __device__ std::int64_t index_of(std::int64_t pixel) const {
    return (sample * norm_.pixels + pixel) * norm_.channels + channel;
  }
  __device__ Group<Width> load_of_sample(const float* values) const {
    return load<Width>(values, sample * norm_.channels + channel);
  }

  template <class Visit>
  __device__ void for_each_index(const Visit& visit) const {
    for (std::int64_t pixel = jobs_.first_row(job_ % jobs_.count()); pixel < norm_.pixels; pixel += jobs_.row_step())
      visit(index_of(pixel));
  }

  /// All threads of the block must call it.
  __device__ void store_sums(Group<Width>& first, Group<Width>& second, float* partial) const {
    reduce_thread_rows(jobs_, first);
    reduce_thread_rows(jobs_, second);
    if (!jobs_.is_first_thread_row() || !has_channels()) return;
    store(partial, 2 * (job_ / jobs_.stripes) * norm_.channels + channel, first);
    store(partial, (2 * (job_ / jobs_.stripes) + 1) * norm_.channels + channel, second);
  }

  std::int64_t sample;
  std::int64_t channel;

 private:
  const GroupNorm& norm_;
  const ColumnJobs& jobs_;
  std::int64_t job_;
};

template <int Width>
struct GroupNormChannels {
  __device__ GroupNormChannels(const GroupNorm& norm, const GroupNormPart<Width>& part)
      : means(part.load_of_sample(norm.means)),
        inverse_deviations(part.load_of_sample(norm.inverse_deviations)),
        weights(norm.weight != nullptr ? load<Width>(norm.weight, part.channel) : filled_with<Width>(1)),
        biases(norm.bias != nullptr ? load<Width>(norm.bias, part.channel) : filled_with<Width>(0)) {}

  __device__ float normal(float x, int lane) const { return (x - means[lane]) * inverse_deviations[lane]; }
  __device__ float affine(float x, int lane) const { return normal(x, lane) * weights[lane] + biases[lane]; }

  /// Calls `visit(lane, normal, the gradient before the activation)` on the values at `index`.
  template <class Visit>
  __device__ void for_each_gradient(const GroupNormGradient& gradient, std::int64_t index, const Visit& visit) const {
    const Group<Width> x = load<Width>(gradient.forward.in, index);
    const Group<Width> upstream = load<Width>(gradient.upstream, index);
    for (int lane = 0; lane < Width; ++lane) {
      visit(lane, normal(x[lane], lane),
            GroupNorm::gradient_before(gradient.forward.activation, upstream[lane], affine(x[lane], lane)));
    }
  }

  Group<Width> means;
  Group<Width> inverse_deviations;
  Group<Width> weights;
  Group<Width> biases;
};

/// Sums x minus its channel's first value, and the square of that, so that a large mean does not cancel the variance.
template <int Width>
__global__ void group_moments_kernel(GroupNorm norm, ColumnJobs jobs, float* partial) {
  for (std::int64_t job = blockIdx.x; job < norm.samples * jobs.count(); job += gridDim.x) {
    const GroupNormPart<Width> part(norm, jobs, job);
    Group<Width> sums = filled_with<Width>(0);
    Group<Width> squares = sums;
    if (part.has_channels()) {
      const Group<Width> firsts = load<Width>(norm.in, part.index_of(0));
      part.for_each_index([&](std::int64_t index) {
        const Group<Width> x = load<Width>(norm.in, index);
        for (int lane = 0; lane < Width; ++lane) {
          const float gap = x[lane] - firsts[lane];
          sums[lane] += gap;
          squares[lane] += gap * gap;
        }
      });
    }
    part.store_sums(sums, squares, partial);
  }
}

template <int Width>
__global__ void group_gradient_sums_kernel(GroupNormGradient gradient, ColumnJobs jobs, float* partial) {
  const GroupNorm& norm = gradient.forward;
  for (std::int64_t job = blockIdx.x; job < norm.samples * jobs.count(); job += gridDim.x) {
    const GroupNormPart<Width> part(norm, jobs, job);
    Group<Width> totals = filled_with<Width>(0);
    Group<Width> moments = totals;
    if (part.has_channels()) {
      const GroupNormChannels<Width> channels(norm, part);
      part.for_each_index([&](std::int64_t index) {
        channels.for_each_gradient(gradient, index, [&](int lane, float normal, float before) {
          totals[lane] += before;
          moments[lane] += before * normal;
        });
      });
    }
    part.store_sums(totals, moments, partial);
  }
}

struct BandPair {
  std::int64_t sample;
  std::int64_t band;
  std::int64_t channel;
  double first;
  double second;
};

/// Turns a band's sums into terms of its group's. The first band puts back what was subtracted from all values.
__device__ void make_group_terms(const GroupNorm& norm, BandPair& sums) {
  const double first = load<1>(norm.in, sums.sample * norm.pixels * norm.channels + sums.channel)[0];
  const double shift = sums.band == 0 ? static_cast<double>(norm.pixels) * first : 0;
  sums.second += first * (2 * sums.first + shift);
  sums.first += shift;
}

__device__ void make_group_terms(const GroupNormGradient& gradient, BandPair& sums) {
  sums.first *= gradient.forward.weight_of(sums.channel);
  sums.second *= gradient.forward.weight_of(sums.channel);
}

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the argument is a kernel's parameter.
__device__ const GroupNorm& forward_of(const GroupNorm& norm) { return norm; }
__device__ const GroupNorm& forward_of(const GroupNormGradient& gradient) { return gradient.forward; }

/// One block for each group of each sample.
template <class Kernel>
__global__ void finalize_groups_kernel(Kernel kernel, std::int64_t bands, const float* partial) {
  const GroupNorm& norm = forward_of(kernel);
  const std::int64_t size = norm.group_size;
  for (std::int64_t start = blockIdx.x * size; start < norm.samples * norm.channels; start += gridDim.x * size) {
    double first = 0;
    double second = 0;
    for_thread_columns<1>(bands * size, [&](std::int64_t term) {
      BandPair sums{start / norm.channels, term / size, start % norm.channels + term % size, 0, 0};
      const float* of_band = partial + 2 * (sums.sample * bands + sums.band) * norm.channels;
      sums.first = of_band[sums.channel];
      sums.second = of_band[norm.channels + sums.channel];
      make_group_terms(kernel, sums);
      first += sums.first;
      second += sums.second;
    });
    first = reduce_block(first, Plus());
    second = reduce_block(second, Plus());
    for_thread_columns<1>(size, [&](std::int64_t member) { kernel.finalize(start + member, first, second); });
  }
}

template <int Width>
__global__ void group_norm_kernel(GroupNorm norm, ColumnJobs jobs) {
  for (std::int64_t job = blockIdx.x; job < norm.samples * jobs.count(); job += gridDim.x) {
    const GroupNormPart<Width> part(norm, jobs, job);
    if (!part.has_channels()) continue;
    const GroupNormChannels<Width> channels(norm, part);
    part.for_each_index([&](std::int64_t index) {
      Group<Width> x = load<Width>(norm.in, index);
      for (int lane = 0; lane < Width; ++lane)
        x[lane] = GroupNorm::activate(norm.activation, channels.affine(x[lane], lane));
      store(norm.out, index, x);
    });
  }
}

template <int Width>
__global__ void group_norm_gradient_kernel(GroupNormGradient gradient, ColumnJobs jobs) {
  const GroupNorm& norm = gradient.forward;
  for (std::int64_t job = blockIdx.x; job < norm.samples * jobs.count(); job += gridDim.x) {
    const GroupNormPart<Width> part(norm, jobs, job);
    if (!part.has_channels()) continue;
    const GroupNormChannels<Width> channels(norm, part);
    const Group<Width> offsets = part.load_of_sample(gradient.offsets);
    const Group<Width> slopes = part.load_of_sample(gradient.slopes);
    part.for_each_index([&](std::int64_t index) {
      Group<Width> result;
      channels.for_each_gradient(gradient, index, [&](int lane, float normal, float before) {
        result[lane] = kernels::LayerNormGradient::formula(before * channels.weights[lane], normal, offsets[lane],
                                                           slopes[lane], channels.inverse_deviations[lane]);
      });
      store(gradient.in_gradient, index, result);
    });
  }
}

struct GroupNormParameters {
  GroupNormGradient gradient;

  __device__ void finalize(std::int64_t channel, double grad_bias, double grad_weight) const {
    gradient.bias_gradient[channel] = static_cast<float>(grad_bias);
    gradient.weight_gradient[channel] = static_cast<float>(grad_weight);
  }
};

/// The jobs of one sample, and memory for all samples' sums.
struct GroupNormJobs {
  GroupNormJobs(const Queue& queue, const GroupNorm& norm, int width)
      : of_sample(norm.pixels, norm.channels, width, /*may_split=*/false), samples(norm.pixels > 0 ? norm.samples : 0) {
    constexpr std::int64_t blocks_for_large_gpu = 1024;
    constexpr std::int64_t least_pixels_per_thread = 4;
    const std::int64_t most = divide_up(blocks_for_large_gpu, std::max<std::int64_t>(samples, 1) * of_sample.stripes);
    of_sample.bands =
        std::clamp<std::int64_t>(norm.pixels / (least_pixels_per_thread * block_size / of_sample.across), 1, most);
    memory = queue.scratch.allocate(2 * samples * of_sample.bands * norm.channels * size_of(DType::fp32));
  }

  float* partial() const { return static_cast<float*>(memory.get()); }

  template <class Kernel>
  void run(const Queue& queue, const GroupNorm& norm, const Kernel& kernel, void (*sum)(Kernel, ColumnJobs, float*),
           void (*map)(Kernel, ColumnJobs)) const {
    launch(queue, samples * of_sample.count(), block_size, sum, kernel, of_sample, partial());
    launch(queue, samples * norm.channels / norm.group_size, threads_for_row(of_sample.bands * norm.group_size),
           finalize_groups_kernel<Kernel>, kernel, of_sample.bands, partial());
    launch(queue, samples * of_sample.count(), block_size, map, kernel, of_sample);
  }

  ColumnJobs of_sample;
  std::int64_t samples;
  std::shared_ptr<void> memory;
};

}  // namespace

void execute(const Queue& queue, const GroupNorm& norm) {
  with_widest_group(
      norm.channels, {norm.in.data, norm.out.data, norm.weight, norm.bias, norm.means, norm.inverse_deviations},
      [&](auto width) {
        constexpr int lanes = decltype(width)::value;
        GroupNormJobs(queue, norm, lanes).run(queue, norm, norm, group_moments_kernel<lanes>, group_norm_kernel<lanes>);
      });
}

void execute(const Queue& queue, const GroupNormGradient& gradient) {
  const GroupNorm& norm = gradient.forward;
  const auto run = [&](auto width) {
    constexpr int lanes = decltype(width)::value;
    const GroupNormJobs jobs(queue, norm, lanes);
    jobs.run(queue, norm, gradient, group_gradient_sums_kernel<lanes>, group_norm_gradient_kernel<lanes>);
    launch(queue, norm.channels, warp_size, finalize_columns_kernel<GroupNormParameters>, GroupNormParameters{gradient},
           norm.channels, jobs.samples * jobs.of_sample.bands, jobs.partial());
  };
  with_widest_group(norm.channels,
                    {norm.in.data, norm.weight, norm.bias, norm.means, norm.inverse_deviations, gradient.upstream.data,
                     gradient.in_gradient.data, gradient.offsets, gradient.slopes},
                    run);
}

}  // namespace ringfuse::cuda
