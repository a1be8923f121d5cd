#include <array>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/json_text.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/core/text/tokenizer_folder.hpp>
#include <ringfuse/core/text/tokenizer_json.hpp>

namespace ringfuse::text {
namespace {

namespace fs = std::filesystem;

constexpr std::array older_formats{"vocab.json", "tokenizer.model", "spiece.model", "vocab.txt"};
constexpr std::array other_files{
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "merges.txt",     "chat_template.jinja"};

std::string read_tokenizer_file(const fs::path& path) {
  constexpr std::int64_t max_bytes = 256 << 20;
  const io::FileRange file = io::open_file_range(path);
  if (file.size > max_bytes)
    io::reject(file.name, fmt::format("has more than {} MiB, so it is no tokenizer's file", max_bytes >> 20));
  return file.text(0, file.size);
}

void read_if_present(const fs::path& folder, const char* name, FileContents& files) {
  if (io::status_of(folder / name).type == io::FileType::regular) files[name] = read_tokenizer_file(folder / name);
}

[[noreturn]] void reject_without_json(const fs::path& folder, const FileContents& files) {
  for (const char* name : older_formats) {
    if (!files.contains(name)) continue;
    io::reject(folder.string(),
               fmt::format("has {} but no tokenizer.json, which is the only format that is read. Write one with "
                           "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
                           name));
  }
  io::reject(folder.string(), "has no tokenizer.json. Name the folder of the model's tokenizer with --tokenizer");
}

void check_prompt_ids(const TokenizerSpec& spec, const Tokenizer& tokenizer) {
  for (const auto* ids : {&spec.prompt_prefix, &spec.prompt_suffix}) {
    for (const std::int32_t id : *ids) {
      if (id < 0 || id >= tokenizer.vocabulary_size())
        throw InputError(fmt::format("a post-processor with an id {} that its vocabulary lacks", id));
    }
  }
}

}  // namespace

FileContents read_tokenizer_files(const fs::path& folder) {
  FileContents files;
  for (const char* name : older_formats) read_if_present(folder, name, files);
  for (const char* name : other_files) read_if_present(folder, name, files);
  return files;
}

OpenedTokenizer open_tokenizer(const fs::path& path) {
  const io::FileType type = io::status_of(path).type;
  if (type == io::FileType::none)
    io::reject(path.string(), "does not exist. Name a tokenizer.json or its folder; nothing is downloaded");
  const fs::path file = type == io::FileType::folder ? path / "tokenizer.json" : path;
  FileContents files;
  if (file.filename() == "tokenizer.json") {
    files = read_tokenizer_files(file.parent_path());
    if (!files.contains("tokenizer.json")) reject_without_json(file.parent_path(), files);
    read_if_present(file.parent_path(), "config.json", files);
  } else {
    files["tokenizer.json"] = read_tokenizer_file(file);
  }
  for (const auto& [name, contents] : files) {
    if (!name.ends_with(".json") || name == "vocab.json") continue;
    const bool is_main = name == "tokenizer.json";
    const std::string shown = is_main ? file : file.parent_path() / name;
    io::check_json_text(shown, contents);
    if (!is_main && !nlohmann::json::parse(contents, nullptr, /*allow_exceptions=*/false).is_object())
      io::reject_damaged(shown, "is not a JSON object");
  }
  try {
    TokenizerSpec spec = parse_tokenizer_json(files.at("tokenizer.json"));
    apply_tokenizer_config(files, spec);
    auto tokenizer = std::make_shared<const Tokenizer>(spec);
    check_prompt_ids(spec, *tokenizer);
    std::string config = config_with_class(files, spec.class_name);
    files["tokenizer_config.json"] = std::move(config);
    files.erase("config.json");
    return {std::move(tokenizer), std::move(files)};
  } catch (const InputError& error) {
    io::reject(file.string(), fmt::format("has {}, which is not supported. Use a byte-level BPE tokenizer such as "
                                          "GPT-2's, or encode the text with transformers and train on a .npy file",
                                          error.what()));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    io::reject(file.string(),
               fmt::format("is not a tokenizer as save_pretrained writes it ({}). Name a tokenizer.json, or download "
                           "its folder again",
                           io::printable(message.substr(message.find(' ') + 1, 160))));
  }
}

}  // namespace ringfuse::text
