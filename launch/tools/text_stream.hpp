#pragma once

#include <string>
#include <string_view>

namespace ringfuse::launch {

/// Writes bytes to standard output as they come, in whole UTF-8 characters. Bytes that are not UTF-8 become U+FFFD, as
/// in Python and transformers: one for each longest start of a character. Throws Error if a write fails.
class TextStream {
 public:
  void write(std::string_view bytes);

  /// Ends the text with a newline.
  void finish() { write("\n"); }

 private:
  std::string unfinished_;
};

}  // namespace ringfuse::launch
