#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/token_dataset.hpp>
#include <ringfuse/launch/setup/text_encoding.hpp>
#include <ringfuse/launch/setup/token_data.hpp>
#include <ringfuse/launch/setup/tokenizer.hpp>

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

Datasets open_synthetic_tokens(const DataConfig& config, const DataUse& use, std::int64_t vocabulary) {
  const auto make = [&](std::int64_t size, Seed::Use purpose) {
    return data::make_synthetic_tokens(size, use.sequence_length, vocabulary, use.seed.generator(purpose));
  };
  return describe_tokens(
      {config.files.is_for_training ? make(synthetic_samples, Seed::Use::synthetic_training) : nullptr,
       make(use.model.synthetic_held_out, Seed::Use::synthetic_held_out), "synthetic"},
      use.sequence_length, vocabulary);
}

Datasets open_token_files(data::OpenContext& context, std::int64_t length, std::int64_t vocabulary,
                          const data::ChooseEncoding& choose_encoding) {
  data::TokenSplits splits = data::open_tokens(context, length, vocabulary, choose_encoding);
  const data::DataOptions& files = context.options;
  if (!(files.is_for_training ? splits.training : splits.held_out)) {
    throw InputError(fmt::format(
        "{} is too short: it has no {} split with more than the {} tokens of --seq-len. Use more "
        "{}, or lower --seq-len",
        files.path, files.is_for_training ? "training" : "validation", length, splits.is_text ? "text" : "tokens"));
  }
  const bool are_bytes = splits.is_text && !choose_encoding;
  Datasets opened = describe_tokens(std::move(splits), length, are_bytes ? data::byte_vocabulary : vocabulary);
  opened.spec.split = context.resolved_spec.split;
  add_notes(opened, context);
  if (context.splits.held_out && !opened.held_out) {
    opened.warnings.push_back(
        fmt::format("{} is shorter than --seq-len, so it is not evaluated", context.splits.held_out->describe()));
  }
  return opened;
}

/// Token files need no tokenizer, so the one beside --init is passed on unchecked, and cannot stop the run.
text::FileContents files_beside_init(const std::string& init, std::vector<std::string>& warnings) {
  try {
    const text::FileContents files = text::read_tokenizer_files(folder_of_init(init));
    // Without either, a vocab.txt may be anything of the user's.
    return files.contains("tokenizer.json") || files.contains("tokenizer_config.json") ? files : text::FileContents();
  } catch (const InputError& error) {
    warnings.push_back(fmt::format("--out will have no tokenizer: {}", error.what()));
    return {};
  }
}

}  // namespace

Datasets open_tokens(data::RankGroup& group, const DataConfig& config, const DataUse& use,
                     const data::InputSpec& trained) {
  const std::int64_t stated = stated_classes(config, use, trained).count;
  text::OpenedTokenizer tokenizer;
  const auto open_tokenizer = [&] {
    if (!tokenizer.tokenizer) tokenizer = open_model_tokenizer(config, use.init, trained, stated);
    return choose_text_encoding(group, config, tokenizer.tokenizer);
  };
  if (!config.tokenizer.empty() || (stated == 0 && !trained.tokenizer.empty())) open_tokenizer();
  const std::int64_t vocabulary = stated > 0            ? stated
                                  : tokenizer.tokenizer ? tokenizer.tokenizer->vocabulary_size()
                                                        : use.model.usual.classes;
  const bool has_tokenizer = needs_tokenizer(config, trained, stated);
  Datasets opened;
  if (config.is_synthetic() || (config.is_for_estimate && has_tokenizer)) {
    opened = open_synthetic_tokens(config, use, vocabulary);
  } else {
    data::OpenContext context(group, config.files, data::Modality::tokens, trained);
    opened = open_token_files(context, use.sequence_length, vocabulary,
                              has_tokenizer ? data::ChooseEncoding(open_tokenizer) : nullptr);
  }
  if (!has_tokenizer && stated == 0 && opened.format == "text" && !use.init.empty() &&
      !files_beside_init(use.init, opened.warnings).empty()) {
    opened.warnings.emplace_back(
        "with --new-classifier the tokens are the text's bytes. To keep the tokenizer of --init, leave that out or "
        "pass --tokenizer");
  }
  opened.spec.tokenizer = tokenizer.tokenizer ? tokenizer.tokenizer->fingerprint() : trained.tokenizer;
  if (!tokenizer.tokenizer && has_tokenizer && !use.init.empty() && config.files.is_for_training)
    tokenizer.files = files_beside_init(use.init, opened.warnings);
  for (auto& [name, contents] : tokenizer.files) opened.tokenizer_files.push_back({name, std::move(contents)});
  return opened;
}

}  // namespace ringfuse::launch
