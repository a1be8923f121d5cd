#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/onednn.hpp>
#include <ringfuse/core/cpu/onednn_kernels.hpp>
#include <ringfuse/core/cpu/sums.hpp>

// A batch is cut into groups of images that fit in cache. A run is a sequence of groups of one size: the full groups
// are one run, and a shorter last group is another. The groups of a run share a primitive, and so a weight layout.

namespace ringfuse::cpu {
namespace {

using kernels::Convolution;
using Pass = Convolution::Pass;

std::int64_t input_size(const Convolution& conv) { return conv.images.in_pixels() * conv.images.channels; }
std::int64_t output_size(const Convolution& conv) { return conv.images.out_pixels() * conv.filters; }

/// A convolution as oneDNN takes it. Its dimensions are in PyTorch's order, whatever the layout.
struct ConvolutionLayouts {
  using Desc = dnnl::memory::desc;
  using Dims = dnnl::memory::dims;

  explicit ConvolutionLayouts(const Convolution& conv)
      : input{conv.images.batch, conv.images.channels},
        output{conv.images.batch, conv.filters},
        weight{conv.filters / conv.groups, conv.images.channels / conv.groups} {
    if (conv.groups > 1) weight.insert(weight.begin(), conv.groups);
    for (const kernels::WindowAxis& axis : conv.axes()) {
      input.push_back(axis.length);
      output.push_back(axis.places);
      weight.push_back(axis.size);
      stride.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      padding.push_back(axis.padding);
    }
  }

  Desc channels_last(const Dims& dims, DType type) const {
    const std::size_t channels = dims.size() - stride.size() - 1;
    Dims strides(dims.size(), 1);
    std::int64_t step = dims[channels];
    for (std::size_t axis = dims.size(); axis-- > 0;) {
      if (axis != channels) strides[axis] = std::exchange(step, step * dims[axis]);
    }
    return {dims, OneDnn::data_type(type), strides};
  }

  Desc any_weight(DType type) const { return {weight, OneDnn::data_type(type), dnnl::memory::format_tag::any}; }

  Dims input;
  Dims output;
  Dims weight;
  Dims stride;
  Dims gaps;
  Dims padding;
};

/// Converts an operand to and from the type that oneDNN works in, a few items at a time.
class Staged {
 public:
  Staged(OneDnn& dnn, Operand stored, DType type, std::int64_t item_size, std::int64_t max_items)
      : team_(dnn.team()),
        stored_(stored),
        type_(type),
        item_size_(item_size),
        buffer_(!stored || stored.type == type ? nullptr : dnn.scratch(item_size * max_items, type)) {}

  /// Where oneDNN finds or puts these items; null for an absent operand.
  Operand place(Range items) const { return buffer_ ? Operand{buffer_.get(), type_} : stored(items); }

  const void* load(Range items) const {
    if (buffer_) execute(team_, kernels::Convert{stored(items), place(items), items.size * item_size_});
    return place(items).data;
  }

  void store(Range items, bool relu = false) const {
    const std::int64_t count = items.size * item_size_;
    if (relu) {
      execute(team_, kernels::Unary<kernels::Relu>{place(items), stored(items), count});
    } else if (buffer_) {
      execute(team_, kernels::Convert{place(items), stored(items), count});
    }
  }

 private:
  Operand stored(Range items) const { return stored_ + items.begin * item_size_; }

  Team team_;
  Operand stored_;
  DType type_;
  std::int64_t item_size_;
  std::shared_ptr<void> buffer_;
};

constexpr Range only_item{0, 1};  // For an operand that is staged as one item.

class ConvolutionExecutor {
 public:
  ConvolutionExecutor(Team team, MemoryPool& scratch) : dnn_(team, scratch) {}

  void run(const Convolution& conv) {
    if (conv.pass == Pass::weight_gradient) return weight_gradient(conv);
    const Staged weight(dnn_, conv.weight, arithmetic(conv), conv.weight_size(), 1);
    const void* plain_weight = weight.load(only_item);
    for_each_run(conv, [&](Range run, std::int64_t group, const Plan& plan) {
      const auto blocked = dnn_.scratch(plan.convolution.layout(DNNL_ARG_WEIGHTS));
      dnn_.run(plan.reorder, {{DNNL_ARG_FROM, plain_weight}, {DNNL_ARG_TO, blocked.get()}});
      if (conv.pass == Pass::forward) {
        forward(conv, run, group, plan.convolution, blocked.get());
      } else {
        input_gradient(conv, run, group, plan.convolution, blocked.get());
      }
    });
  }

 private:
  /// The reorder leads from our layout of the weights to the convolution's, or back for their gradient.
  struct Plan {
    Primitive convolution;
    Primitive reorder;
  };
  using Key = std::tuple<Convolution::Key, bool, DType, DType>;

  DType arithmetic(const Convolution& conv) const {
    return dnn_.arithmetic_for(conv.pass == Pass::forward ? conv.input.type : conv.output.type);
  }

  /// The type that oneDNN writes images in.
  DType result_type(const Convolution& conv) const {
    if (conv.pass == Pass::input_gradient && conv.bias) return DType::fp32;  // We add it, before the one rounding.
    const DType stored = conv.pass == Pass::forward ? conv.output.type : conv.input.type;
    return stored == DType::fp32 ? stored : arithmetic(conv);
  }

  template <class Work>
  void for_each_run(const Convolution& conv, const Work& work) {
    // Each group reads or writes all the weights, so it should not be much smaller than they are.
    const std::int64_t threads = dnn_.team().threads;
    const std::int64_t budget = std::max(160 * 1024 * threads, 2 * conv.weight_size());
    const std::int64_t group =
        round_up(std::max<std::int64_t>(budget / (input_size(conv) + output_size(conv)), 1), threads);
    const std::int64_t rest = conv.images.batch % group;
    const std::int64_t whole = conv.images.batch - rest;
    if (whole > 0) work(Range{0, whole}, group, plan_for(conv, group));
    if (rest > 0) work(Range{whole, rest}, rest, plan_for(conv, rest));
  }

  void forward(const Convolution& conv, Range run, std::int64_t group, const Primitive& primitive, void* weight) {
    const Staged input(dnn_, conv.input, arithmetic(conv), input_size(conv), group);
    const Staged output(dnn_, conv.output, result_type(conv), output_size(conv), group);
    const Staged bias(dnn_, conv.bias, DType::fp32, conv.filters, 1);
    const void* wide_bias = bias.load(only_item);
    for_each_piece(run, group, [&](Range images) {
      dnn_.run(primitive, {{DNNL_ARG_SRC, input.load(images)},
                           {DNNL_ARG_WEIGHTS, weight},
                           {DNNL_ARG_BIAS, wide_bias},
                           {DNNL_ARG_DST, output.place(images).data}});
      output.store(images, conv.relu);
    });
  }

  void input_gradient(const Convolution& conv, Range run, std::int64_t group, const Primitive& primitive,
                      void* weight) {
    const Staged input(dnn_, conv.input, result_type(conv), input_size(conv), group);
    const Staged output(dnn_, conv.output, arithmetic(conv), output_size(conv), group);
    for_each_piece(run, group, [&](Range images) {
      dnn_.run(primitive, {{DNNL_ARG_DIFF_DST, output.load(images)},
                           {DNNL_ARG_WEIGHTS, weight},
                           {DNNL_ARG_DIFF_SRC, input.place(images).data}});
      if (conv.bias) add_bias(conv, static_cast<float*>(input.place(images).data), images.size);
      input.store(images);
    });
  }

  void add_bias(const Convolution& conv, float* values, std::int64_t images) const {
    const std::int64_t channels = conv.images.channels;
    const Team& team = dnn_.team();
    std::vector<float> buffer(channels);
    const float* bias = read_floats(team.simd, conv.bias, buffer.data(), channels);
    team.parallel_for(images * conv.images.in_pixels(), channels, [=](Range pixels) {
      add_bias_and_relu(values + pixels.begin * channels, pixels.size, bias, channels, /*relu=*/false);
    });
  }

  void weight_gradient(const Convolution& conv) {
    const Staged weight(dnn_, conv.weight, DType::fp32, conv.weight_size(), 1);
    const Staged bias(dnn_, conv.bias, DType::fp32, conv.filters, 1);
    Sum weight_sum(dnn_, weight.place(only_item).data, conv.weight_size());
    Sum bias_sum(dnn_, bias.place(only_item).data, conv.bias ? conv.filters : 0);

    for_each_run(conv, [&](Range run, std::int64_t group, const Plan& plan) {
      const Staged input(dnn_, conv.input, arithmetic(conv), input_size(conv), group);
      const Staged output(dnn_, conv.output, arithmetic(conv), output_size(conv), group);
      const dnnl::memory::desc layout = plan.convolution.layout(DNNL_ARG_DIFF_WEIGHTS);
      const auto blocked = dnn_.scratch(layout);
      Sum blocked_sum(dnn_, blocked.get(), static_cast<std::int64_t>(layout.get_size() / sizeof(float)));
      for_each_piece(run, group, [&](Range images) {
        dnn_.run(plan.convolution, {{DNNL_ARG_SRC, input.load(images)},
                                    {DNNL_ARG_DIFF_DST, output.load(images)},
                                    {DNNL_ARG_DIFF_WEIGHTS, blocked_sum.next_term()}});
        blocked_sum.add_term();
        if (!conv.bias) return;
        // oneDNN could do this too, but takes three times as long.
        execute(dnn_.team(), kernels::ColumnSum{output.place(images),
                                                {bias_sum.next_term()},
                                                images.size * output_size(conv) / conv.filters,
                                                conv.filters});
        bias_sum.add_term();
      });
      dnn_.run(plan.reorder, {{DNNL_ARG_FROM, blocked.get()}, {DNNL_ARG_TO, weight_sum.next_term()}});
      weight_sum.add_term();
    });
    weight_sum.zero_if_empty();
    bias_sum.zero_if_empty();
    weight.store(only_item);
    bias.store(only_item);
  }

  /// An fp32 sum of arrays that oneDNN writes. The first goes straight to the total.
  class Sum {
   public:
    Sum(OneDnn& dnn, void* total, std::int64_t count) : dnn_(dnn), total_(total), count_(count) {}

    void* next_term() {
      if (empty_) return total_;
      if (!term_) term_ = dnn_.scratch(count_, DType::fp32);
      return term_.get();
    }

    void add_term() {
      if (std::exchange(empty_, false)) return;
      execute(dnn_.team(), kernels::Binary<kernels::AddScaled>{{total_}, {term_.get()}, {total_}, count_});
    }

    void zero_if_empty() const {
      if (empty_) std::fill_n(static_cast<float*>(total_), count_, 0.0F);
    }

   private:
    OneDnn& dnn_;
    void* total_;
    std::int64_t count_;
    bool empty_ = true;
    std::shared_ptr<void> term_;
  };

  const Plan& plan_for(Convolution conv, std::int64_t group) {
    conv.images.batch = group;
    const Key key{conv.key(), static_cast<bool>(conv.bias), arithmetic(conv), result_type(conv)};
    return plans_.find_or_create(key, [&] { return make_plan(conv); });
  }

  Plan make_plan(const Convolution& conv) {
    using Desc = dnnl::memory::desc;
    const ConvolutionLayouts all(conv);
    const auto input = [&](DType type) { return all.channels_last(all.input, type); };
    const auto output = [&](DType type) { return all.channels_last(all.output, type); };
    const Desc bias = conv.bias && conv.pass == Pass::forward
                          ? Desc({conv.filters}, OneDnn::data_type(DType::fp32), dnnl::memory::format_tag::a)
                          : Desc();
    const DType type = arithmetic(conv);
    const Desc weight = all.any_weight(type);
    const auto& pad = all.padding;
    const std::tuple hint{input(type), weight, bias, output(type), all.stride, all.gaps, pad, pad};

    if (conv.pass == Pass::weight_gradient) {
      // With a stride and fewer channels than a vector has, oneDNN 2.6's 1x1 kernel writes past its scratchpad.
      const bool is_unsafe = std::ranges::max(all.stride) > 1 && conv.images.channels / conv.groups < 16;
      const Primitive primitive = dnn_.make_backward<dnnl::convolution_backward_weights>(
          hint, is_unsafe ? "1x1" : "", input(type), all.any_weight(DType::fp32), bias, output(type), all.stride,
          all.gaps, pad, pad);
      return {primitive,
              dnn_.make_reorder(primitive.layout(DNNL_ARG_DIFF_WEIGHTS), all.channels_last(all.weight, DType::fp32))};
    }
    const Primitive primitive =
        conv.pass == Pass::forward
            ? dnn_.make<dnnl::convolution_forward>(dnnl::prop_kind::forward_training,
                                                   dnnl::algorithm::convolution_direct, input(type), weight, bias,
                                                   output(result_type(conv)), all.stride, all.gaps, pad, pad)
            : dnn_.make_backward<dnnl::convolution_backward_data>(hint, "", input(result_type(conv)), weight,
                                                                  output(type), all.stride, all.gaps, pad, pad);
    return {primitive, dnn_.make_reorder(all.channels_last(all.weight, type), primitive.layout(DNNL_ARG_WEIGHTS))};
  }

  OneDnn dnn_;
  PlanCache<Key, Plan> plans_;
};

}  // namespace

std::function<void(const Convolution&)> make_onednn_convolution(Team team, MemoryPool& scratch) {
  return [executor = std::make_shared<ConvolutionExecutor>(team, scratch)](const Convolution& conv) {
    executor->run(conv);
  };
}

}  // namespace ringfuse::cpu
