#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/token_dataset.hpp>
#include <ringfuse/launch/setup/token_data.hpp>

namespace ringfuse::launch {
namespace {

Datasets describe_tokens(data::TokenSplits splits, std::int64_t length, std::int64_t vocabulary) {
  return {.training = std::move(splits.training),
          .held_out = std::move(splits.held_out),
          .spec = {.classes = vocabulary, .length = length},
          .chance_loss = std::log(vocabulary),
          .format = splits.format,
          .description = fmt::format("samples of {} tokens, from a vocabulary of {}", length, vocabulary)};
}

}  // namespace

Datasets open_tokens(data::RankGroup& group, const DataConfig& config, const DataUse& use,
                     const data::InputSpec& trained) {
  const std::int64_t length = use.sequence_length;
  const data::Classes stated = stated_classes(config, use, trained);
  const std::int64_t vocabulary = stated.count > 0 ? stated.count : use.model.usual.classes;
  if (config.is_synthetic()) {
    const auto make = [&](std::int64_t size, Seed::Use purpose) {
      return data::make_synthetic_tokens(size, length, vocabulary, use.seed.generator(purpose));
    };
    return describe_tokens(
        {config.files.is_for_training ? make(synthetic_samples, Seed::Use::synthetic_training) : nullptr,
         make(use.model.synthetic_held_out, Seed::Use::synthetic_held_out), "synthetic"},
        length, vocabulary);
  }
  data::OpenContext context(group, config.files, data::Modality::tokens, trained);
  data::TokenSplits splits = data::open_tokens(context, length, vocabulary);
  const bool is_text = splits.is_text;
  if (is_text && stated.count > 0 && stated.count != data::byte_vocabulary) {
    throw InputError(fmt::format(
        "{} is text, whose tokens are its 256 byte values, but the vocabulary of {} has {}. That needs token files: "
        "encode the text with the model's tokenizer into train.bin and val.bin, as nanoGPT does, and name their folder",
        config.files.path, stated.origin, stated.count));
  }
  if (!(config.files.is_for_training ? splits.training : splits.held_out)) {
    throw InputError(
        fmt::format("{} is too short: it has no {} split with more than the {} tokens of --seq-len. Use more "
                    "{}, or lower --seq-len",
                    config.files.path, config.files.is_for_training ? "training" : "validation", length,
                    is_text ? "text" : "tokens"));
  }
  Datasets opened = describe_tokens(std::move(splits), length, is_text ? data::byte_vocabulary : vocabulary);
  opened.spec.split = context.resolved_spec.split;
  add_notes(opened, context);
  if (context.splits.held_out && !opened.held_out) {
    opened.warnings.push_back(
        fmt::format("{} is shorter than --seq-len, so it is not evaluated", context.splits.held_out->describe()));
  }
  return opened;
}

}  // namespace ringfuse::launch
