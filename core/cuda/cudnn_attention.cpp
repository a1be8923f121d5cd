#include <bit>
#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/cuda/cudnn_graphs.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/core/plan_cache.hpp>

// The module for fused attention.

namespace ringfuse::cuda {

AttentionGraph::AttentionGraph(const kernels::Attention& attention, bool for_gradient)
    : type(attention.qkv.type),
      is_gradient(for_gradient),
      is_causal(attention.is_causal),
      scale(attention.scale()),
      dropout_rate(attention.mask.rate) {
  const std::int64_t length = attention.length;
  const auto among_tokens = [&](std::int64_t heads, std::int64_t token_size) {
    return HeadLayout{{attention.batch, heads, length, attention.head_size},
                      {length * token_size, attention.head_size, token_size, 1}};
  };
  const auto by_query = [&](std::int64_t size, std::int64_t row_size) {
    return HeadLayout{{attention.batch, attention.heads, length, size},
                      {attention.heads * length * row_size, length * row_size, row_size, 1}};
  };
  layouts[q] = among_tokens(attention.heads, attention.qkv_width());
  layouts[k] = layouts[v] = among_tokens(attention.key_heads, attention.qkv_width());
  layouts[out] = among_tokens(attention.heads, attention.width());
  layouts[log_sums] = by_query(1, 1);
  layouts[kept] = by_query(length, kept_row_size(attention));
}

namespace {

using kernels::AttentionGradient;

class CudnnAttention final : public AttentionLibrary {
 public:
  CudnnAttention(Stream& stream, const Gpu& gpu)
      : scratch_(stream.memory()), gpu_memory_(gpu.memory), handle_(stream) {}

  std::string name() const override { return cudnn_name(); }
  std::string prepare(const AttentionGradient& work) override { return entry_for(work).refusal; }

  std::string run(const AttentionGradient& work, kernels::Operand kept) override {
    const kernels::Attention& attention = work.forward;
    const auto part = [&](kernels::Operand qkv, std::int64_t which) {
      return qkv ? (qkv + (which == 0 ? 0 : attention.width() + (which - 1) * attention.key_width())).data : nullptr;
    };
    const std::array<void*, AttentionGraph::count> tensors{part(attention.qkv, 0),     part(attention.qkv, 1),
                                                           part(attention.qkv, 2),     attention.out.data,
                                                           attention.log_sums,         kept.data,
                                                           work.upstream.data,         part(work.qkv_gradient, 0),
                                                           part(work.qkv_gradient, 1), part(work.qkv_gradient, 2)};
    Entry& entry = entry_for(work);
    const std::string failure = entry.plans ? entry.plans->run(tensors, scratch_) : "";
    if (!failure.empty()) entry = refusal_of(attention, failure);
    return entry.refusal;
  }

 private:
  using Key = std::array<std::int64_t, 10>;

  struct Entry {
    std::optional<PlanChoice> plans;
    std::string refusal{};
  };

  static Entry refusal_of(const kernels::Attention& attention, const std::string& reason) {
    return {std::nullopt, fmt::format("{} refuses {} heads of size {} over {} tokens ({})", cudnn_name(),
                                      attention.heads, attention.head_size, attention.length, reason)};
  }

  Entry& entry_for(const AttentionGradient& work) {
    const kernels::Attention& attention = work.forward;
    const bool is_gradient = static_cast<bool>(work.upstream);
    const Key key{attention.batch,
                  attention.length,
                  attention.heads,
                  attention.key_heads,
                  attention.head_size,
                  attention.is_causal,
                  is_gradient,
                  static_cast<std::int64_t>(attention.qkv.type),
                  std::bit_cast<std::int32_t>(attention.mask.rate),
                  std::bit_cast<std::int32_t>(attention.scale())};
    return entries_.find_or_create(key, [&] {
      try {
        return Entry{PlanChoice(plan_attention({attention, is_gradient}, {handle_.get()}), gpu_memory_)};
      } catch (const Error& error) {
        return refusal_of(attention, error.what());
      }
    });
  }

  MemoryPool& scratch_;
  std::int64_t gpu_memory_;
  CudnnHandle handle_;
  PlanCache<Key, Entry> entries_;
};

std::unique_ptr<AttentionLibrary> attach(Stream& stream, const Gpu& gpu) {
  if (gpu.capability < 80)
    throw Error(fmt::format("cuDNN fuses it from sm_80 on, but the {} is sm_{}", gpu.name, gpu.capability));
  return std::make_unique<CudnnAttention>(stream, gpu);
}

constexpr AttentionModule functions{attach};

}  // namespace
}  // namespace ringfuse::cuda

RINGFUSE_EXPORT_MODULE(ringfuse::cuda::functions);
