#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/json_text.hpp>

namespace ringfuse::io {
namespace {

constexpr int max_json_depth = 64;

/// The JSON library copies and prints values by recursion, which a deep enough file would take past the stack.
bool is_nested_too_deeply(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size() && depth <= max_json_depth; ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') is_in_string = !is_in_string;
    if (!is_in_string && (letter == '[' || letter == '{')) ++depth;
    if (!is_in_string && (letter == ']' || letter == '}')) --depth;
  }
  return depth > max_json_depth;
}

}  // namespace

void check_json_text(const std::string& name, std::string_view text) {
  if (text.starts_with("version https://git-lfs")) reject(name, "is a Git LFS pointer. Run `git lfs pull`");
  if (is_nested_too_deeply(text)) reject_damaged(name, "is nested too deeply");
}

}  // namespace ringfuse::io
