#pragma once

#include <string_view>

#include <ringfuse/core/text/tokenizer_spec.hpp>

namespace ringfuse::text {

/// Reads the contents of a tokenizer.json. Throws nlohmann's exceptions if it is malformed, and an InputError that
/// only names the setting, as in "the model 'WordPiece'", if that is not supported.
TokenizerSpec parse_tokenizer_json(std::string_view contents);

}  // namespace ringfuse::text
