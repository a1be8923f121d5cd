#include <algorithm>
#include <cctype>
#include <string_view>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/cli/config_file.hpp>

namespace ringfuse::launch {
namespace {

/// Takes the first line off `text`, whichever system's line ends it has.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

/// Text pasted from a web page has no-break spaces, which nobody can see. In quotes they are kept.
std::string with_plain_spaces(std::string_view text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  std::string line(text);
  for (std::size_t at = 0; (at = line.find(no_break_space, at)) < line.find_first_of("\"'");)
    line.replace(at, no_break_space.size(), " ");
  return line;
}

bool is_empty_or_comment(std::string_view text) { return text.empty() || text[0] == '#' || text[0] == ';'; }

/// Quotes keep a value as it is. Without them, a '#' or ';' after a blank starts a comment.
std::optional<std::string> read_value(std::string_view text) {
  if (text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t close = text.find(text[0], 1);
    if (close == std::string_view::npos || !is_empty_or_comment(io::trimmed(text.substr(close + 1))))
      return std::nullopt;
    return std::string(text.substr(1, close - 1));
  }
  if (is_empty_or_comment(text)) return "";
  return std::string(
      io::trimmed(text.substr(0, std::min({text.find(" #"), text.find("\t#"), text.find(" ;"), text.find("\t;")}))));
}

/// "--Batch_Size" is "batch-size".
std::string normal_name(std::string_view text) {
  std::string name = io::lower_case(text.substr(text.starts_with("--") ? 2 : 0));
  std::ranges::replace(name, '_', '-');
  return name;
}

}  // namespace

std::vector<ConfigEntry> read_config_file(const std::string& path) {
  const std::string file = io::read_start(path, (1U << 20U) + 1);
  std::string_view text = file;
  if (text.size() > (1U << 20U))
    throw InputError(path + " is over 1 MiB. Name a config file, with lines of name = value");
  if (text.find('\0') != std::string_view::npos) throw InputError(path + " is UTF-16 or not text. Save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);

  std::vector<ConfigEntry> entries;
  for (int number = 1; !text.empty(); ++number) {
    const std::string spaced = with_plain_spaces(take_line(text));
    const std::string_view line = io::trimmed(spaced);
    if (is_empty_or_comment(line)) continue;
    const std::string_view name = line.substr(0, line.find_first_of(" \t=:"));
    std::string_view rest = io::trimmed(line.substr(name.size()));
    ConfigEntry entry{number, normal_name(name), std::nullopt};
    const bool has_value = !is_empty_or_comment(rest);
    if (rest.starts_with('=') || rest.starts_with(':')) rest = io::trimmed(rest.substr(1));
    if (has_value) entry.value = read_value(rest);
    if (name.empty() || name[0] == '[' || name[0] == '{' || (has_value && !entry.value)) {
      throw InputError(fmt::format(
          "{}:{}: cannot read '{:.80}'. Write name = value, with no sections and no open quotes", path, number, line));
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace ringfuse::launch
