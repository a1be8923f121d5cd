#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/setup/device.hpp>
#include <ringfuse/launch/setup/prompt.hpp>
#include <ringfuse/launch/tools/generate.hpp>
#include <ringfuse/launch/tools/text_stream.hpp>
#include <ringfuse/models/decoder.hpp>

namespace ringfuse::launch {
namespace {

struct GenerationResult {
  std::int64_t tokens = 0;  ///< With the end-of-text token, if it came.
  bool has_ended = false;
  double load_seconds = 0;
  double prompt_seconds = 0;  ///< Until the first new token.
  double later_seconds = 0;
};

std::vector<float> next_logits(models::Decoder& decoder, Device& device, std::span<const std::int32_t> tokens,
                               DType type) {
  std::vector<float> logits =
      decoder.feed(Tensor::from_bytes(device, {1, std::ssize(tokens)}, DType::int32, std::as_bytes(tokens)))
          .to_floats();
  if (cpu::are_valid_logits(logits)) return logits;
  throw Error(fmt::format("the model's logits are NaN or infinite in {}. {}", name_of(type),
                          type == DType::fp16 ? "Pass --amp bf16 or --amp fp32" : "Use other weights"));
}

GenerationResult continue_prompt(comm::Activity& activity, Device& device, const RunConfig& run,
                                 const SavedLanguageModel& saved, const GenerationSettings& settings,
                                 const Prompt& prompt) {
  Stopwatch stopwatch;
  const std::unique_ptr<models::Model> model = saved.load(device);
  GenerationResult result{.load_seconds = stopwatch.lap()};

  const NoGrad no_grad;
  const Autocast autocast{run.precision.autocast()};
  const auto decoder =
      models::make_decoder(*model, std::ssize(prompt.tokens) + prompt.max_new_tokens, saved.trained_length());
  cpu::TokenSampler sampler(settings.sampling, Random(run.seed.value), prompt.tokens, saved.vocabulary());
  TextStream text;
  for (std::vector<std::int32_t> unread = prompt.tokens; result.tokens < prompt.max_new_tokens && !result.has_ended;) {
    activity.enter("generation");
    std::vector<float> logits = next_logits(*decoder, device, unread, run.precision.compute_type());
    const std::int32_t token = sampler.next(logits);
    unread = {token};
    (result.tokens++ == 0 ? result.prompt_seconds : result.later_seconds) += stopwatch.lap();
    result.has_ended = std::ranges::count(settings.end_tokens, token) > 0;
    const comm::Activity::Scope writing = activity.enter_long_phase("the output");  // A pager may block it.
    if (!result.has_ended) text.write(saved.bytes_of(token));
  }
  text.finish();
  return result;
}

std::string describe_sampling(const cpu::Sampling& sampling, Seed seed) {
  std::string text = "greedy";
  if (sampling.temperature > 0) text = fmt::format("temperature {:g}, seed {}", sampling.temperature, seed.value);
  if (sampling.top_k > 0) text += fmt::format(", top-k {}", sampling.top_k);
  if (sampling.top_p < 1) text += fmt::format(", top-p {:g}", sampling.top_p);
  if (sampling.repetition_penalty != 1) text += fmt::format(", repetition penalty {:g}", sampling.repetition_penalty);
  return text;
}

std::string describe_generation(const GenerationResult& result, const Prompt& prompt) {
  std::string text =
      fmt::format("prompt tokens: {}; new tokens: {}, ended by {}\nloading {:.3f} s, first token {:.3f} s",
                  prompt.tokens.size(), result.tokens, result.has_ended ? "the end-of-text token" : prompt.limit,
                  result.load_seconds, result.prompt_seconds);
  if (result.tokens > 1)
    text += fmt::format(", then {:.1f} tokens/s", static_cast<double>(result.tokens - 1) / result.later_seconds);
  return text;
}

}  // namespace

ExitStatus generate(comm::World& world, const RunConfig& run, const GenerateConfig& config) {
  const RankDevice opened = open_device(world, run.device, run.precision.compute_type());
  // Each token depends on the one before, so other ranks cannot help.
  world.run_and_sync_errors([&] {
    if (world.rank() != 0) return;
    const SavedLanguageModel saved(run);
    const GenerationSettings settings = read_generation_settings(saved, config);
    const Prompt prompt = prepare_prompt(config, saved, settings);
    const GenerationResult result = continue_prompt(world.activity(), *opened.device, run, saved, settings, prompt);
    const std::string summary =
        fmt::format("{} in {} on {}; {}\n{}\n", run.model.kind->name, name_of(run.precision.compute_type()),
                    opened.device->description(), describe_sampling(settings.sampling, run.seed),
                    describe_generation(result, prompt));
    (void)std::fputs(summary.c_str(), stderr);
  });
  return status_done;
}

}  // namespace ringfuse::launch
