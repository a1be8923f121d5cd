#pragma once

#include <map>
#include <string>

#include <ringfuse/core/text/tokenizer_spec.hpp>

// AutoTokenizer of transformers 5 does not take a tokenizer.json as it is. The files beside it add tokens, and choose a
// class that may replace all but the vocabulary and the merges.

namespace ringfuse::text {

/// The contents of a folder's files, by name.
using FileContents = std::map<std::string, std::string>;

/// Applies tokenizer_config.json, special_tokens_map.json, added_tokens.json and config.json, where they exist. Throws
/// as `parse_tokenizer_json` does.
void apply_tokenizer_config(const FileContents& files, TokenizerSpec& spec);

/// A tokenizer_config.json that names the class, so that it does not depend on the config.json beside it.
std::string config_with_class(const FileContents& files, const std::string& class_name);

}  // namespace ringfuse::text
