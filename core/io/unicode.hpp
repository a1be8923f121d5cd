#pragma once

#include <string>
#include <string_view>

// For comparing names that people typed. Both leave text that is not UTF-8 as it is.

namespace ringfuse::io {

/// The same for texts that look the same: in Unicode's form NFC, without invisible characters, and with single spaces.
std::string canonical(std::string_view text);

/// The same, also without letter case and spaces.
std::string folded(std::string_view text);

}  // namespace ringfuse::io
