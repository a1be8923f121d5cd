#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/profile/json_text.hpp>
#include <ringfuse/core/io/utf8.hpp>

namespace ringfuse::comm {

std::string to_json_text(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const io::Character next = io::first_character(text);
    if (next.length == 0) {
      quoted += "\\ufffd";
    } else if (next.code < ' ') {
      quoted += fmt::format("\\u{:04x}", static_cast<unsigned>(next.code));
    } else {
      if (next.code == '"' || next.code == '\\') quoted += '\\';
      quoted += text.substr(0, next.length);
    }
    text.remove_prefix(std::max<std::size_t>(next.length, 1));
  }
  return quoted + '"';
}

}  // namespace ringfuse::comm
