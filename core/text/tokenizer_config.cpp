#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/text/tokenizer_config.hpp>

namespace ringfuse::text {
namespace {

using nlohmann::json;

constexpr std::string_view plain_class = "PreTrainedTokenizerFast";
constexpr std::string_view qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// In the order in which transformers adds them.
constexpr std::array named_tokens{"bos_token", "eos_token", "unk_token", "sep_token",
                                  "pad_token", "cls_token", "mask_token"};

/// A class that builds its own pipeline.
struct TokenizerClass {
  std::string_view name;
  std::string_view model_types;                                ///< Those that choose it.
  std::array<std::string_view, named_tokens.size()> defaults;  ///< For `named_tokens`.
};

constexpr std::string_view end_of_text = "<|endoftext|>";
constexpr std::array tokenizer_classes{
    TokenizerClass{"GPT2Tokenizer", "gpt2 gpt_neo gptj opt phi starcoder2", {end_of_text, end_of_text, end_of_text}},
    TokenizerClass{"GPTNeoXTokenizer",
                   "gpt_neox mamba mamba2 mpt olmo olmoe rwkv",
                   {end_of_text, end_of_text, end_of_text, "", "<|padding|>"}},
    TokenizerClass{
        "Qwen2Tokenizer", "qwen2 qwen2_moe qwen3 qwen3_moe", {"", end_of_text, end_of_text, "", end_of_text}},
    TokenizerClass{"RobertaTokenizer", "roberta bart", {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"}}};

json object_in(const FileContents& files, const std::string& name) {
  const auto file = files.find(name);
  return file == files.end() ? json::object() : json::parse(file->second);
}

std::string text_in(const json& object, const char* key) {
  return object.contains(key) && object.at(key).is_string() ? object.at(key).get<std::string>() : "";
}

bool is_set(const json& object, const char* key) { return object.contains(key) && object.at(key) == true; }

const TokenizerClass* class_for_model(const std::string& model_type) {
  const auto* found = std::ranges::find_if(tokenizer_classes, [&](const TokenizerClass& each) {
    return std::ranges::count(io::split(each.model_types, ' '), model_type) > 0;
  });
  return found == tokenizer_classes.end() ? nullptr : found;
}

/// Null for a class that takes tokenizer.json as it is.
const TokenizerClass* choose_class(const json& config, const json& model) {
  std::string name = text_in(config, "tokenizer_class");
  if (name.empty()) name = text_in(model, "tokenizer_class");
  const std::string model_type = text_in(model, "model_type");
  if (name.empty() || model_type == "qwen2") return class_for_model(model_type);
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  if (io::is_among(name, {"PreTrainedTokenizer", "TokenizersBackend", "LlamaTokenizer"})) return nullptr;
  const auto* found = std::ranges::find(tokenizer_classes, name, &TokenizerClass::name);
  if (found == tokenizer_classes.end()) throw InputError(fmt::format("the tokenizer_class {}", io::quoted(name)));
  return found;
}

Pipeline pipeline_of(const TokenizerClass& chosen, const json& config) {
  Pipeline pipeline;
  pipeline.add_prefix_space = is_set(config, "add_prefix_space");
  if (chosen.name == "GPTNeoXTokenizer" || chosen.name == "Qwen2Tokenizer")
    pipeline.normalizations.push_back(Normalization::nfc);
  if (chosen.name == "Qwen2Tokenizer") {
    pipeline.splits.push_back({std::string(qwen2_pattern)});
    pipeline.use_regex = false;
  }
  return pipeline;
}

/// The tokens beyond the named ones: other keys that end in "_token", and then a list.
std::vector<AddedToken> extra_tokens(const json& config) {
  std::vector<AddedToken> tokens;
  for (const auto& [key, value] : config.items()) {
    if (key.ends_with("_token") && value.is_string() && std::ranges::count(named_tokens, key) == 0)
      tokens.push_back(added_token_from(value));
  }
  const bool has_new_key = config.contains("extra_special_tokens") && !config.at("extra_special_tokens").empty();
  for (const json& entry : config.value(has_new_key ? "extra_special_tokens" : "additional_special_tokens", json()))
    tokens.push_back(added_token_from(entry));
  return tokens;
}

/// Older folders keep their tokens in two more files. This moves the special ones into `config`, and returns the rest.
std::map<std::int64_t, AddedToken> read_older_files(const FileContents& files, const TokenizerSpec& spec,
                                                    json& config) {
  const json special_tokens = object_in(files, "special_tokens_map.json");
  for (const auto& [key, value] : special_tokens.items()) {
    config[key] = value;
    if (value.is_object() && value.contains("content")) config[key]["special"] = true;
  }
  std::vector<AddedToken> special = extra_tokens(config);
  for (const char* key : named_tokens) {
    if (!config.value(key, json()).is_null()) special.push_back(added_token_from(config.at(key)));
  }
  std::map<std::int64_t, AddedToken> tokens;
  const json added = object_in(files, "added_tokens.json");
  for (const auto& [content, id] : added.items()) {
    const bool is_special = std::ranges::count(special, content, &AddedToken::content) > 0;
    tokens[id.get<std::int64_t>()] = {.content = content, .normalized = !is_special, .special = is_special};
  }
  for (const AddedToken& token : spec.added_tokens) tokens[token.id] = token;
  return tokens;
}

std::map<std::int64_t, AddedToken> listed_tokens(const json& decoder) {
  std::map<std::int64_t, AddedToken> tokens;
  for (const auto& [id, entry] : decoder.items()) tokens[json::parse(id).get<std::int64_t>()] = added_token_from(entry);
  return tokens;
}

/// Adds the special tokens that are not added tokens yet, and returns the ids of the named ones.
std::map<std::string, std::int32_t> add_special_tokens(const json& config, const TokenizerClass* chosen,
                                                       TokenizerSpec& spec) {
  const auto add = [&](AddedToken token) {
    token.special = true;
    const bool is_new = std::ranges::count(spec.added_tokens, token.content, &AddedToken::content) == 0;
    // This class resets the options of its special tokens.
    if (chosen != nullptr && chosen->name == "Qwen2Tokenizer") return spec.add({.content = token.content});
    if (is_new) spec.add(std::move(token));
  };
  std::map<std::string, std::int32_t> ids;
  for (std::size_t index = 0; index < named_tokens.size(); ++index) {
    const json entry = config.value(named_tokens[index], json(chosen != nullptr ? chosen->defaults[index] : ""));
    const AddedToken token = entry.is_null() ? AddedToken() : added_token_from(entry);
    if (token.content.empty()) continue;
    add(token);
    ids[named_tokens[index]] = spec.id_of(token.content).value();
  }
  for (const AddedToken& token : extra_tokens(config)) add(token);
  return ids;
}

}  // namespace

void apply_tokenizer_config(const FileContents& files, TokenizerSpec& spec) {
  json config = object_in(files, "tokenizer_config.json");
  const json model = object_in(files, "config.json");
  const TokenizerClass* chosen = choose_class(config, model);
  spec.class_name = chosen != nullptr ? chosen->name : plain_class;
  spec.split_special_tokens = is_set(config, "split_special_tokens");
  const std::map<std::int64_t, AddedToken> listed = config.contains("added_tokens_decoder")
                                                        ? listed_tokens(config.at("added_tokens_decoder"))
                                                        : read_older_files(files, spec, config);
  if (chosen != nullptr) {
    const Pipeline own = pipeline_of(*chosen, config);
    // For many other models, transformers passes over the class that the folder names.
    const std::string model_type = text_in(model, "model_type");
    if (own != spec.pipeline && !io::is_among(model_type, {"", "llama"}) && class_for_model(model_type) == nullptr) {
      throw InputError(fmt::format("other settings than its tokenizer_class {} has, for the model_type {}",
                                   chosen->name, io::quoted(model_type)));
    }
    spec.pipeline = own;
    spec.clear_added_tokens();
  }
  for (const auto& [id, token] : listed) spec.add(token);

  const std::map<std::string, std::int32_t> ids = add_special_tokens(config, chosen, spec);
  if (ids.contains("eos_token")) spec.eos_id = ids.at("eos_token");
  if (spec.class_name == "GPTNeoXTokenizer") spec.prompt_prefix = spec.prompt_suffix = {};
  if (spec.class_name == "RobertaTokenizer" && ids.contains("cls_token") && ids.contains("sep_token")) {
    spec.prompt_prefix = {ids.at("cls_token")};
    spec.prompt_suffix = {ids.at("sep_token")};
  }
}

std::string config_with_class(const FileContents& files, const std::string& class_name) {
  json config = object_in(files, "tokenizer_config.json");
  if (text_in(config, "tokenizer_class") == class_name) return files.at("tokenizer_config.json");
  config["tokenizer_class"] = class_name;
  return config.dump(2) + "\n";
}

}  // namespace ringfuse::text
