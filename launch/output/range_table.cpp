#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/range_table.hpp>

namespace ringfuse::launch {
namespace {

using kernels::Magnitude;

constexpr std::array<const char*, kernels::magnitude_count> headings{"zero",   "underflow",     "subnormal",
                                                                     "normal", "near_overflow", "overflow"};

/// A single overflow skips a step, so a tiny share must not print as zero.
std::string percent(double share) {
  if (share == 0) return "-";
  return share < 5e-5 ? "<0.01%" : fmt::format("{:.2f}%", 100 * share);
}

}  // namespace

std::string format_range_table(std::span<const optim::TensorRanges> tensors, bool uses_fp16) {
  std::size_t width = 6;
  double most_lost = 0;
  for (const optim::TensorRanges& each : tensors) {
    width = std::max(width, each.name.size());
    most_lost = std::max(most_lost, each.share_of(Magnitude::lost));
  }
  std::string text =
      fmt::format("scaled gradients in the range of fp16, over all steps and ranks:\n{:{}}", "tensor", width);
  for (const char* heading : headings) text += fmt::format("{:>14}", heading);
  for (const optim::TensorRanges& each : std::vector(tensors.rbegin(), tensors.rend())) {
    text += fmt::format("\n{:{}}", each.name, width);
    for (int column = 0; column < kernels::magnitude_count; ++column)
      text += fmt::format("{:>14}", percent(each.share_of(static_cast<Magnitude>(column))));
  }
  if (uses_fp16 && most_lost > 0.01)
    text += fmt::format("\nfp16 rounds up to {} of a tensor to zero. Raise --loss-scale, or use --amp bf16",
                        percent(most_lost));
  return text;
}

std::string format_range_lines(std::span<const optim::TensorRanges> tensors) {
  std::string text;
  for (const optim::TensorRanges& each : std::vector(tensors.rbegin(), tensors.rend())) {
    JsonRecord line{{"tensor", each.name},
                    {"values", std::accumulate(each.counts.begin(), each.counts.end(), std::int64_t{0})}};
    for (int column = 0; column < kernels::magnitude_count; ++column)
      line.emplace_back(headings.at(column), each.share_of(static_cast<Magnitude>(column)));
    text += to_json_line(line);
  }
  return text;
}

}  // namespace ringfuse::launch
