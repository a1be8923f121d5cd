#include <cerrno>
#include <cstdio>
#include <system_error>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/tools/text_stream.hpp>

namespace ringfuse::launch {
namespace {

/// Whether some character starts with all of these bytes. Every first byte allows one of the two endings.
bool starts_character(const std::string& bytes) {
  return io::first_character(bytes + "\x80\x80\x80").length >= bytes.size() ||
         io::first_character(bytes + "\xBF\xBF\xBF").length >= bytes.size();
}

}  // namespace

void TextStream::write(std::string_view bytes) {
  constexpr std::string_view replacement = "\xEF\xBF\xBD";
  std::string text;
  for (const char byte : bytes) {
    if (!unfinished_.empty() && !starts_character(unfinished_ + byte)) {
      text += replacement;
      unfinished_.clear();
    }
    unfinished_ += byte;
    const bool is_whole = io::first_character(unfinished_).length > 0;
    if (!is_whole && starts_character(unfinished_)) continue;
    text += is_whole ? unfinished_ : replacement;
    unfinished_.clear();
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Error("cannot write the text to standard output: " + std::generic_category().message(errno));
}

}  // namespace ringfuse::launch
