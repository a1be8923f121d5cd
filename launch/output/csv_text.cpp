#include <string_view>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/output/csv_text.hpp>

namespace ringfuse::launch {

std::string csv_text(std::string text) {
  const bool starts_as_formula = !text.empty() && std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos;
  if (starts_as_formula && !io::to_number(text)) text.insert(0, "'");
  if (text.find_first_of("\",;\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace ringfuse::launch
