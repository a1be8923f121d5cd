#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/launch/setup/attention_heads.hpp>
#include <ringfuse/launch/setup/loss.hpp>
#include <ringfuse/models/families/family.hpp>

namespace ringfuse::launch {
namespace {

/// Whether the weights have one of GPT-2's published sizes. nanoGPT and llm.c pad its vocabulary.
bool is_published(const models::ModelKind& kind, const models::ModelSize& size, const models::WeightFile& weights) {
  return kind.family == &models::gpt2_family() && weights.classes() >= 50257 && weights.classes() <= 50304 &&
         std::ranges::count(std::array{768, 1024, 1280, 1600}, size.width) > 0;
}

}  // namespace

std::int64_t default_heads(const models::ModelKind& kind, const models::ModelSize& size,
                           const models::WeightFile* weights) {
  if (weights != nullptr && is_published(kind, size, *weights)) return size.width / 64;
  std::int64_t heads = std::max<std::int64_t>(1, size.width * kind.usual.size.heads / kind.usual.size.width);
  while (weights != nullptr && size.width % heads != 0) --heads;
  return heads;
}

void check_heads(Device& device, const ModelConfig& config, const models::Blueprint& plan,
                 const models::WeightFile& weights, const data::Dataset& samples, bool is_synthetic) {
  const models::ModelKind& kind = *config.kind;
  const models::ModelSize& size = plan.size;
  const bool is_usual = size.width == kind.usual.size.width && size.depth == kind.usual.size.depth;
  if (kind.is_own || is_published(kind, size, weights) || (is_usual && is_synthetic)) return;
  const auto fail = [&] {
    throw InputError(fmt::format(
        "{} does not say how many attention heads it has, and its results depend on that. Pass --heads", config.init));
  };
  // Trying head counts needs the whole model, which a rank may have no room for.
  if (config.new_classifier || (plan.shards > 1 && !is_usual)) return is_usual ? void() : fail();

  const NoGrad no_grad;
  const Autocast autocast{AutocastPolicy(DType::fp32)};
  const data::Sampler sampler{samples.size(), divide_up(512, plan.input.at(0))};
  const data::Batch batch = data::Loader(samples, sampler, {0, 1}, device, DType::fp32).next();
  const auto loss_with = [&](std::int64_t heads) {
    models::Blueprint variant = plan;
    variant.size.heads = heads;
    models::Initializer init(device, Random(0));
    const std::unique_ptr<models::Model> model = kind.build(init, variant);
    weights.load_into(*model);
    return loss_of(kind, model->forward(batch.inputs, {}), batch.labels).value().to_floats().at(0);
  };
  // Weights that have hardly been trained give the same loss with any head count. At the model's default size its
  // default count is kept, unless another gives a clearly lower loss.
  const double loss = loss_with(size.heads);
  for (std::int64_t heads = 1; heads <= 32; ++heads) {
    if (heads == size.heads || size.width % heads != 0) continue;
    const double other = loss_with(heads);
    if (is_usual ? other < 0.98 * loss : std::abs(other - loss) > 2e-4 * loss) fail();
  }
}

}  // namespace ringfuse::launch
