#pragma once

#include <string>
#include <string_view>

// For comparing names that people typed. Both leave text that is not UTF-8 as it is.

namespace ringfuse::io {

/// Gives equal results for texts that look the same: Unicode NFC, without invisible characters, and with single spaces.
std::string canonical(std::string_view text);

/// Like `canonical`, and also ignores letter case and spaces.
std::string folded(std::string_view text);

}  // namespace ringfuse::io
