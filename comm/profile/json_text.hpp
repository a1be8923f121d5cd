#pragma once

#include <string>
#include <string_view>

namespace ringfuse::comm {

/// A JSON string, with its quotes. A byte that is not UTF-8 becomes the replacement character.
std::string to_json_text(std::string_view text);

}  // namespace ringfuse::comm
