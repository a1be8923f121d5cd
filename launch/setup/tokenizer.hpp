#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/text/tokenizer_folder.hpp>
#include <ringfuse/launch/config/data_config.hpp>

// Chooses a model's tokenizer: that of --tokenizer, else the one beside --init. `trained` is what the weights store
// about their input, and `vocabulary` is the model's, or 0 if that is still open.

namespace ringfuse::launch {

/// False if the model's tokens are bytes. It reads no file.
bool needs_tokenizer(const DataConfig& config, const data::InputSpec& trained, std::int64_t vocabulary);

/// Throws InputError if the tokenizer is absent, is not the one that the weights were trained with, or has more ids
/// than the model.
text::OpenedTokenizer open_model_tokenizer(const DataConfig& config, const std::string& init,
                                           const data::InputSpec& trained, std::int64_t vocabulary);

/// Null if the model's tokens are bytes. Throws as `open_model_tokenizer` does.
std::shared_ptr<const text::Tokenizer> load_tokenizer(const DataConfig& config, const std::string& init,
                                                      const data::InputSpec& trained, std::int64_t vocabulary);

/// The folder that --init names, or the one that its file is in; for a checkpoint, its run's --out. A link is not
/// followed, since the files of Hugging Face's cache are links into a folder of blobs.
std::filesystem::path folder_of_init(const std::string& init);

}  // namespace ringfuse::launch
