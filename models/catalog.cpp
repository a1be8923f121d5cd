#include <array>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::models {

std::span<const ModelKind> catalog() {
  static const std::array kinds{mlp(),      cnn(),       resnet20(),  resnet18(), resnet34(),
                                resnet50(), resnet101(), resnet152(), resnet(),   gpt_tiny(),
                                gpt2(),     llama(),     lstm(),      vit(),      unet()};
  return kinds;
}

void check_parameter_count(const Blueprint& plan, std::int64_t estimate) {
  const std::int64_t limit = 8'000'000'000 * plan.shards;
  if (estimate <= limit) return;
  throw InputError(
      fmt::format("a width of {} with {} classes makes about {:.0f} billion parameters, but the limit is {}: 8 billion "
                  "for each rank that --zero shards them over. Lower --width or --depth, or shard over more ranks",
                  plan.size.width, plan.classes, static_cast<double>(estimate) / 1e9, limit / 1'000'000'000));
}

}  // namespace ringfuse::models
