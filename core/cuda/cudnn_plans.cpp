#include <array>

#include <fmt/format.h>

#include <ringfuse/core/cuda/cudnn_plans.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::cuda {

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 256> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  const std::string_view first_line =
      std::string_view(detail.data()).substr(0, std::string_view(detail.data()).find('\n'));
  throw Error(fmt::format("{}{}{}", cudnnGetErrorString(status), first_line.empty() ? "" : ": ", first_line));
}

std::string cudnn_name() {
  const std::size_t code = cudnnGetVersion();
  return fmt::format("cuDNN {}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

CudnnHandle::CudnnHandle(Stream& stream) {
  auto* native = static_cast<cudaStream_t>(stream.bind_to_thread());
  try {
    check(cudnnCreate(out()));
    check(cudnnSetStream(get(), native));
  } catch (const Error& error) {
    throw Error(fmt::format("{} cannot start ({}). CUDNN_LOGLEVEL_DBG=1 with CUDNN_LOGDEST_DBG=stderr says more",
                            cudnn_name(), error.what()));
  }
}

bool PlanChoice::succeeds(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (has_run_)
      throw Error(fmt::format("{} failed ({}). Run ringfuse doctor on this GPU", cudnn_name(), error.what()));
    if (first_failure_.empty()) first_failure_ = error.what();
    return false;
  }
}

std::string PlanChoice::run(std::span<void* const> tensors, MemoryPool& scratch) {
  const auto build = [&] {
    workspace_bytes_ = plans_->build(plan_);
    if (workspace_bytes_ > max_workspace_bytes_)
      throw Error(fmt::format("it wants a workspace of {} MiB", workspace_bytes_ >> 20));
  };
  for (; plan_ < plans_->count(); ++plan_) {
    if (!has_run_ && !succeeds(build)) continue;
    const std::shared_ptr<void> workspace = scratch.allocate(workspace_bytes_);
    has_run_ = succeeds([&] { plans_->run(tensors, workspace.get()); });
    if (has_run_) return "";
  }
  return first_failure_.empty() ? "it has no deterministic plan" : first_failure_;
}

}  // namespace ringfuse::cuda
