#pragma once

#include <filesystem>
#include <memory>

#include <ringfuse/core/text/tokenizer.hpp>
#include <ringfuse/core/text/tokenizer_config.hpp>

namespace ringfuse::text {

struct OpenedTokenizer {
  std::shared_ptr<const Tokenizer> tokenizer;
  FileContents files;  ///< They make the same tokenizer in another folder, here and in transformers.
};

/// `path` is a folder with a tokenizer.json, or that file. A file of another name is read without the files beside it.
/// Throws InputError, which names any setting that is not supported.
OpenedTokenizer open_tokenizer(const std::filesystem::path& path);

/// The files of whatever tokenizer the folder has, unchecked.
FileContents read_tokenizer_files(const std::filesystem::path& folder);

}  // namespace ringfuse::text
