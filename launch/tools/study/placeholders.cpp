#include <algorithm>

#include <ringfuse/launch/tools/study/placeholders.hpp>

namespace ringfuse::launch {
namespace {

bool holds_placeholder(std::string_view word, std::string_view placeholder) {
  if (!word.ends_with(placeholder)) return false;
  word.remove_suffix(placeholder.size());
  return word.empty() || (word.ends_with('=') && word.find_first_of(" \t\n") == std::string_view::npos);
}

}  // namespace

bool has_placeholder(const Words& command, std::string_view placeholder) {
  return std::ranges::any_of(command, [&](const std::string& word) { return holds_placeholder(word, placeholder); });
}

Words with_placeholders_filled(Words command, const Point& point) {
  for (std::string& word : command) {
    for (const auto& [placeholder, value] : {std::pair(batch_size_placeholder, point.global_batch / point.ranks),
                                             {global_batch_placeholder, point.global_batch},
                                             {"{ranks}", point.ranks}}) {
      if (holds_placeholder(word, placeholder))
        word.replace(word.size() - placeholder.size(), placeholder.size(), std::to_string(value));
    }
  }
  return command;
}

}  // namespace ringfuse::launch
