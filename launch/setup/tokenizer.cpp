#include <fmt/format.h>

#include <ringfuse/core/data/formats/token_stream.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/setup/tokenizer.hpp>

namespace ringfuse::launch {
namespace {

[[noreturn]] void reject_absent_tokenizer(const std::string& init, const data::InputSpec& trained,
                                          std::int64_t vocabulary) {
  const std::string absent =
      init.empty() ? "none is given" : fmt::format("{} has no tokenizer.json", folder_of_init(init).string());
  if (!trained.tokenizer.empty()) {
    throw InputError(fmt::format("{} was trained with a tokenizer, but {}. Name that run's --out with --tokenizer",
                                 trained.origin, absent));
  }
  throw InputError(
      fmt::format("the input is text, which needs a tokenizer, since the model's vocabulary has {} and not the 256 "
                  "byte values; but {}. "
                  "Pass --tokenizer, or use token files such as nanoGPT's train.bin and val.bin",
                  vocabulary, absent));
}

}  // namespace

std::filesystem::path folder_of_init(const std::string& init) {
  std::filesystem::path path = init;
  if (io::status_of(path).type != io::FileType::folder) path = path.has_parent_path() ? path.parent_path() : ".";
  const std::filesystem::path run = (path / "../..").lexically_normal();
  const bool is_checkpoint = io::path_exists(path / "manifest.json") && !io::path_exists(path / "tokenizer.json") &&
                             io::path_exists(run / "checkpoints") && io::path_exists(run / "tokenizer.json");
  return is_checkpoint ? run : path;
}

bool needs_tokenizer(const DataConfig& config, const data::InputSpec& trained, std::int64_t vocabulary) {
  return !config.tokenizer.empty() || !trained.tokenizer.empty() ||
         (vocabulary > 0 && vocabulary != data::byte_vocabulary);
}

text::OpenedTokenizer open_model_tokenizer(const DataConfig& config, const std::string& init,
                                           const data::InputSpec& trained, std::int64_t vocabulary) {
  if (config.tokenizer.empty() && (init.empty() || text::read_tokenizer_files(folder_of_init(init)).empty()))
    reject_absent_tokenizer(init, trained, vocabulary);
  const std::string path = config.tokenizer.empty() ? folder_of_init(init).string() : config.tokenizer;
  text::OpenedTokenizer opened = text::open_tokenizer(path);
  const text::Tokenizer& tokenizer = *opened.tokenizer;
  if (!trained.tokenizer.empty() && trained.tokenizer != tokenizer.fingerprint()) {
    throw InputError(
        fmt::format("{} was trained with another tokenizer than that of {}. Name the one that it was trained with in "
                    "--tokenizer",
                    trained.origin, path));
  }
  if (vocabulary > 0 && tokenizer.vocabulary_size() > vocabulary) {
    const bool is_flag = config.classes && trained.classes == 0;
    throw InputError(fmt::format("the tokenizer of {} has {} ids, but the model's vocabulary has only {}. {}", path,
                                 tokenizer.vocabulary_size(), vocabulary,
                                 is_flag ? "Leave --vocabulary out"
                                 : vocabulary == data::byte_vocabulary
                                     ? "Its tokens are bytes, so leave --tokenizer out"
                                     : "Name the model's own tokenizer with --tokenizer"));
  }
  return opened;
}

std::shared_ptr<const text::Tokenizer> load_tokenizer(const DataConfig& config, const std::string& init,
                                                      const data::InputSpec& trained, std::int64_t vocabulary) {
  if (!needs_tokenizer(config, trained, vocabulary)) return nullptr;
  return open_model_tokenizer(config, init, trained, vocabulary).tokenizer;
}

}  // namespace ringfuse::launch
