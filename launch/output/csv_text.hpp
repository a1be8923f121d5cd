#pragma once

#include <string>

namespace ringfuse::launch {

/// A user's text as a CSV cell. It is quoted if need be, and gets an apostrophe where a spreadsheet would run it as a
/// formula.
std::string csv_text(std::string text);

}  // namespace ringfuse::launch
