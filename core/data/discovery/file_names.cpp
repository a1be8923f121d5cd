#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/discovery/file_names.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;
using io::is_among;

/// Bounds the memory of an expansion, since no name is longer than its pattern.
std::size_t max_names(const std::string& pattern) { return 64'000'000 / std::max<std::size_t>(pattern.size(), 64); }

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return (letter >= 'a' && letter <= 'z') || static_cast<unsigned char>(letter) >= 0x80; }

std::size_t word_length(std::string_view text) {
  if (io::lower_case(text.substr(0, 4)) == "t10k") return 4;
  const auto run = [&](std::size_t from, bool (*is_inside)(char)) -> std::size_t {
    return std::find_if_not(text.begin() + from, text.end(), is_inside) - text.begin();
  };
  if (is_digit(text[0])) return run(0, is_digit);
  const std::size_t capitals = run(0, is_upper);
  if (capitals < 2) return run(capitals, is_lower);
  return capitals < text.size() && is_lower(text[capitals]) ? capitals - 1 : capitals;
}

/// Splits "xtrain" and "testset".
void add_word(std::vector<std::string>& words, const std::string& word) {
  for (const std::string split : {"train", "test", "val"}) {
    for (const std::string rest : {"x", "y", "set"}) {
      if (word != split + rest && word != rest + split) continue;
      words.insert(words.end(), {split, rest});
      return;
    }
  }
  words.push_back(word);
}

std::vector<std::string> words_without_gz(std::string_view name) {
  std::vector<std::string> words = words_of(name);
  if (!words.empty() && words.back() == "gz") words.pop_back();
  return words;
}

/// Removes the word that names a split, with the punctuation on one side of it. The rest keeps its spelling.
std::string without_split_word(std::string_view name) {
  std::string kept;
  std::string gap;
  bool follows_split = false;
  while (!name.empty()) {
    const std::size_t length = word_length(name);
    std::string word(name.substr(0, std::max<std::size_t>(length, 1)));
    name.remove_prefix(word.size());
    if (length == 0) {
      if (!follows_split) gap += word;
      continue;
    }
    const std::string lower = io::lower_case(word);
    std::vector<std::string> parts;
    add_word(parts, lower);
    const bool names_split = split_role_of({parts[0]}) != SplitRole::none;
    follows_split = names_split ? parts.size() == 1 || parts[1] == "set" : follows_split && lower == "set";
    if (follows_split) {
      if (kept.empty()) gap.clear();
      continue;
    }
    if (names_split) word.erase(lower.find(parts[0]), parts[0].size());  // As in "xtrain".
    kept += std::exchange(gap, "") + word;
  }
  return follows_split ? kept : kept + gap;
}

std::string file_name(const Entry& entry) { return fs::path(entry.path).filename(); }

std::optional<std::int64_t> to_count(std::string_view text) {
  std::int64_t count = 0;
  const bool is_count = !text.empty() && text.size() < 18 && std::ranges::all_of(text, is_digit);
  if (is_count) std::from_chars(text.data(), text.data() + text.size(), count);
  return is_count ? std::optional(count) : std::nullopt;
}

[[noreturn]] void reject_pattern(const std::string& pattern) {
  throw InputError(fmt::format("{} expands to more than {} names. Narrow it", io::quoted(pattern), max_names(pattern)));
}

std::vector<std::string> choices_in(const std::string& braced, const std::string& pattern) {
  const std::size_t dots = braced.find("..");
  const auto first = to_count(braced.substr(0, dots));
  const auto last = dots == std::string::npos ? std::nullopt : to_count(braced.substr(dots + 2));
  if (!first || !last) return io::split(braced, ',');
  if (*last - *first >= static_cast<std::int64_t>(max_names(pattern))) reject_pattern(pattern);
  std::vector<std::string> choices;
  for (std::int64_t number = *first; number <= *last; ++number)
    choices.push_back(fmt::format("{:0{}}", number, braced[0] == '0' ? dots : 1));
  return choices;
}

}  // namespace

FileKind kind_of_file(std::string_view name) {
  std::string lower = io::lower_case(name);
  const bool is_compressed = lower.ends_with(".gz");
  if (is_compressed) lower.resize(lower.size() - 3);
  const std::string_view ending = std::string_view(lower).substr(lower.rfind('.') + 1);
  if (ending == "npy" || ending.ends_with("ubyte") || is_among(ending, {"idx", "idx1", "idx3"})) return FileKind::array;
  if (ending.find("-idx") != std::string_view::npos || ending.starts_with("idx3-")) return FileKind::array;
  if (ending.size() == lower.size()) return FileKind::other;
  if (is_among(ending, {"csv", "tsv"})) return FileKind::table;
  if (is_among(ending, {"tar", "tgz"})) return FileKind::tar;
  if (is_compressed) return FileKind::other;
  if (is_among(ending, {"h5", "hdf5", "hdf", "he5", "nc", "nc4", "netcdf"})) return FileKind::hdf5;
  if (is_among(ending, {"jpg", "jpeg", "jpe", "jfif", "png"})) return FileKind::image;
  if (is_among(ending, {"avif", "bmp", "dcm", "exr", "gif", "heic", "jp2", "jxl", "pbm", "pgm", "pnm", "ppm", "svg",
                        "tga", "tif", "tiff", "webp"}))
    return FileKind::other_image;
  return ending == "npz"   ? FileKind::npz
         : ending == "bin" ? FileKind::binary
         : ending == "txt" ? FileKind::text
                           : FileKind::other;
}

bool is_junk_file(std::string_view name) {
  return name.starts_with('.') || name.starts_with("~$") ||
         is_among(name, {"__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN"});
}

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  while (!name.empty()) {
    const std::size_t length = word_length(name);
    if (length > 0) add_word(words, io::lower_case(name.substr(0, length)));
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return words;
}

SplitRole split_role_of(const Entry& entry) {
  SplitRole role = io::lower_case(file_name(entry)).starts_with("data_batch_") ? SplitRole::training : SplitRole::none;
  for (const std::string& word : words_of(entry.name())) {
    if (is_among(word, {"train", "training"})) role = SplitRole::training;
    if (is_among(word, {"val", "valid", "validation"})) role = SplitRole::validation;
    if (is_among(word, {"test", "testing"})) role = SplitRole::test;
    if (word == "t10k") role = SplitRole::t10k;
  }
  return role;
}

DatasetName divide_dataset_name(std::string_view path) {
  DatasetName name;
  for (std::string part : io::split(path, '/')) {
    if (name.role == SplitRole::none) {
      name.role = split_role_of({part});
      if (name.role != SplitRole::none) part = without_split_word(part);
    }
    if (!part.empty()) name.rest.append(name.rest.empty() ? "" : "/").append(part);
  }
  return name;
}

ContentHint content_hint_of(const Entry& entry) {
  const bool is_named = !entry.member.empty() && !entry.member.starts_with("arr_");
  ContentHint content = ContentHint::unknown;
  for (const std::string& word : words_of(is_named ? entry.member : file_name(entry))) {
    if (is_among(word, {"x", "image", "images", "img", "imgs", "features", "inputs", "pixels"}))
      content = ContentHint::inputs;
    if (word == "data" && content == ContentHint::unknown) content = ContentHint::inputs;
    if (is_among(word, {"y", "label", "labels", "lbls", "target", "targets"})) content = ContentHint::labels;
    if (word == "names") content = ContentHint::unknown;
  }
  return content;
}

std::string name_template(std::string_view name) {
  std::string name_pattern;
  for (const std::string& word : words_without_gz(name)) name_pattern += (is_digit(word[0]) ? "#" : word) + " ";
  return name_pattern;
}

std::string series_key(std::string_view name) {
  const std::string lower = io::lower_case(name);
  std::string set;
  std::size_t end = 0;
  std::string before;
  for (const std::string& word : words_without_gz(name)) {
    const std::size_t begin = is_digit(word[0]) ? lower.find(word, end) : end;
    if (is_digit(word[0])) end = begin + word.size();
    const bool counts =
        is_digit(word[0]) && !is_lower(lower[end]) &&
        (begin == 0 || !is_lower(lower[begin - 1]) ||
         is_among(before, {"train", "val", "valid", "test", "part", "shard", "batch", "chunk", "set", "x", "y"}));
    set += (counts ? "#" : word) + " ";
    before = word;
  }
  return set;
}

std::string sort_key(std::string_view name) {
  std::string key;
  for (const std::string& word : words_without_gz(name))
    key += fmt::format("{:0>{}} ", word, is_digit(word[0]) ? 20 : 1);
  return key;
}

bool is_pattern(std::string_view name) { return name.find_first_of("*?[{") != std::string_view::npos; }

std::vector<std::string> expand_braces(const std::string& pattern) {
  const std::size_t max_count = max_names(pattern);
  std::vector<std::string> names{""};
  for (std::size_t done = 0; done < pattern.size();) {
    const std::size_t close = pattern.find('}', pattern.find('{', done));
    const std::size_t open = close == std::string::npos ? pattern.size() : pattern.find('{', done);
    const std::vector<std::string> choices = close == std::string::npos
                                                 ? std::vector<std::string>{""}
                                                 : choices_in(pattern.substr(open + 1, close - open - 1), pattern);
    if (names.size() * choices.size() > max_count) reject_pattern(pattern);
    std::vector<std::string> longer;
    for (std::string& name : names) {
      name.append(pattern, done, open - done);
      for (const std::string& choice : choices)
        longer.push_back(&choice == &choices.back() ? std::move(name.append(choice)) : name + choice);
    }
    names = std::move(longer);
    done = std::min(close, pattern.size()) + 1;
  }
  return names;
}

io::FileType link_target_type(const fs::path& path) {
  try {
    return io::status_of(path).type;
  } catch (const InputError&) {
    return io::FileType::none;
  }
}

std::vector<Entry> list_folder(const fs::path& folder) {
  std::vector<Entry> entries;
  for (auto& [name, type] : io::list_folder(folder)) {
    if (is_junk_file(name)) continue;
    if (type == io::FileType::link) type = link_target_type(folder / name);
    const bool is_lost_folder = type == io::FileType::none && name.find('.') == std::string::npos;
    const FileKind kind = type == io::FileType::folder || is_lost_folder ? FileKind::folder
                          : type == io::FileType::pipe                   ? FileKind::pipe
                                                                         : kind_of_file(name);
    entries.push_back({std::move(name), kind});
  }
  return entries;
}

}  // namespace ringfuse::data
