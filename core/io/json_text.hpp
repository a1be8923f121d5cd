#pragma once

#include <string>
#include <string_view>

namespace ringfuse::io {

/// Call it before parsing a downloaded JSON file. Throws InputError for a Git LFS pointer in its place, or for nesting
/// that would overflow the stack.
void check_json_text(const std::string& name, std::string_view text);

}  // namespace ringfuse::io
