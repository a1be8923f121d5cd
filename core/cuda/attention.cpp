#include <algorithm>
#include <optional>

#include <ringfuse/core/cuda/attention.hpp>
#include <ringfuse/core/cuda/staged.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::cuda {
namespace {

using kernels::AttentionGradient;

/// cuDNN's deterministic gradient keeps two bytes for each score, and so does dropout. Large batches go in parts.
constexpr std::int64_t max_fused_scores = std::int64_t{1} << 28;

AttentionGradient part_of(AttentionGradient work, Range samples) {
  kernels::Attention& part = work.forward;
  const std::int64_t token = samples.begin * part.length;
  part.batch = samples.size;
  part.qkv = part.qkv + token * part.qkv_width();
  part.out = part.out + token * part.width();
  part.log_sums += token * part.heads;
  part.mask.first += token * part.heads * part.length;
  if (!work.upstream) return work;
  return {part, work.upstream + token * part.width(), work.qkv_gradient + token * part.qkv_width()};
}

}  // namespace

void AttentionExecutor::run(const Queue& queue, const AttentionGradient& work) {
  const kernels::Attention& whole = work.forward;
  if (whole.batch == 0 || whole.length == 0) return;
  const std::int64_t max_samples =
      std::max<std::int64_t>(1, max_fused_scores / (whole.heads * whole.length * whole.length));
  const std::int64_t parts = divide_up(whole.batch, max_samples);
  for (std::int64_t index = 0; index < parts; ++index) {
    const AttentionGradient part = part_of(work, even_part({0, whole.batch}, parts, index));
    if (!try_fused(queue, part)) run_unfused(queue, dense_, part);
  }
}

bool AttentionExecutor::try_fused(const Queue& queue, const AttentionGradient& work) {
  kernels::Attention attention = work.forward;
  const DType type = attention.qkv.type;
  if (type == DType::fp32) {
    note_unfused("cuDNN fuses it only in fp16 and bf16", /*is_slow=*/false);
    return false;
  }
  if (!load_library()) return false;
  // Given our mask, cuDNN 9.19 builds a plan for the gradient on an H100, and computes wrong values with it.
  if (work.upstream && attention.mask.rate > 0) {
    if (path_.text.starts_with("fused"))
      path_.text = "fused by " + library_->name() + ", but for the gradient with dropout";
    return false;
  }

  const std::int64_t tokens = attention.batch * attention.length;
  const Staged qkv(queue, attention.qkv, type, tokens * attention.qkv_width());
  const Staged out(queue, attention.out, type, tokens * attention.width());
  const Staged log_sums(queue, {attention.log_sums}, DType::fp32, tokens * attention.heads);
  const Staged upstream(queue, work.upstream, type, tokens * attention.width());
  const Staged qkv_gradient(queue, work.qkv_gradient, type, tokens * attention.qkv_width());
  attention.qkv = qkv.load();
  attention.out = work.upstream ? out.load() : out.place();
  attention.log_sums = static_cast<float*>((work.upstream ? log_sums.load() : log_sums.place()).data);
  const AttentionGradient staged{attention, upstream.load(), qkv_gradient.place()};

  std::optional<Scratch> kept;
  std::string refusal = library_->prepare(staged);
  if (refusal.empty() && attention.mask.rate > 0) {
    kept.emplace(queue, tokens * attention.heads * kept_row_size(attention), type);
    execute(queue, AttentionMask{attention, kept->operand});
  }
  if (refusal.empty()) refusal = library_->run(staged, kept ? kept->operand : kernels::Operand());
  if (!refusal.empty()) {
    note_unfused(refusal, /*is_slow=*/true);
    return false;
  }
  if (path_.text.empty()) path_.text = "fused by " + library_->name();
  if (work.upstream) {
    qkv_gradient.store();
  } else {
    out.store();
    log_sums.store();
  }
  return true;
}

bool AttentionExecutor::load_library() {
  if (!library_ && why_no_library_.empty()) {
    try {
      library_ = load_module<AttentionModule>().attach(stream_, gpu_);
    } catch (const Error& error) {
      why_no_library_ = error.what();
    }
  }
  if (!library_) note_unfused(why_no_library_, /*is_slow=*/true);
  return library_ != nullptr;
}

void AttentionExecutor::note_unfused(const std::string& reason, bool is_slow) {
  if (!path_.is_slow) path_ = {"not fused: " + reason, is_slow};
}

}  // namespace ringfuse::cuda
