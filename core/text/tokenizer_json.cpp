#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/text/pattern_syntax.hpp>
#include <ringfuse/core/text/tokenizer_json.hpp>

namespace ringfuse::text {
namespace {

using nlohmann::json;

/// Null if the key is absent.
const json& member(const json& object, const char* key) {
  static const json null;
  return object.contains(key) ? object.at(key) : null;
}

std::string type_of(const json& step) { return step.at("type").get<std::string>(); }

[[noreturn]] void refuse_step(std::string_view kind, const json& step) {
  throw InputError(fmt::format("the {} {}", kind, io::quoted(type_of(step))));
}

/// Flattens any Sequence, whose steps are under `key`.
std::vector<const json*> steps_of(const json& root, const char* key) {
  std::vector<const json*> steps;
  for (std::vector pending{&root}; !pending.empty();) {
    const json& step = *pending.back();
    pending.pop_back();
    if (step.is_null()) continue;
    if (type_of(step) != "Sequence") {
      steps.push_back(&step);
      continue;
    }
    for (auto inner = step.at(key).rbegin(); inner != step.at(key).rend(); ++inner) pending.push_back(&*inner);
  }
  return steps;
}

void check_model(const json& model) {
  // Old files do not name the type.
  const std::string type = model.contains("type")                       ? type_of(model)
                           : model.contains("merges")                   ? "BPE"
                           : model.contains("max_input_chars_per_word") ? "WordPiece"
                           : model.at("vocab").is_array()               ? "Unigram"
                                                                        : "WordLevel";
  if (type != "BPE") throw InputError(fmt::format("the model {}", io::quoted(type)));
  for (const char* key : {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json& value = member(model, key);
    if (!io::is_among(value.dump(), {"null", "false", "0", "0.0", R"("")"}))
      throw InputError(fmt::format("BPE with {}", key));
  }
}

void read_vocabulary(const json& vocabulary, TokenizerSpec& spec) {
  std::vector<bool> is_taken(max_vocabulary);
  spec.vocabulary.reserve(vocabulary.size());
  for (const auto& [token, value] : vocabulary.get_ref<const json::object_t&>()) {
    const auto id = value.get<std::int64_t>();
    if (id < 0 || id >= max_vocabulary) throw InputError(fmt::format("an id outside 0 to {}", max_vocabulary - 1));
    if (is_taken[id]) throw InputError(fmt::format("two tokens with the id {}", id));
    is_taken[id] = true;
    spec.vocabulary.emplace(token, id);
  }
  if (spec.vocabulary.empty()) throw InputError("an empty vocabulary");
}

std::int32_t required_id(const TokenizerSpec& spec, const std::string& token, std::string_view use) {
  const auto found = spec.vocabulary.find(token);
  if (found != spec.vocabulary.end()) return found->second;
  throw InputError(fmt::format("{} {} that its vocabulary lacks", use, io::quoted(token)));
}

/// A merge is "left right", or since tokenizers 0.20 ["left", "right"].
void read_merges(const json& merges, TokenizerSpec& spec) {
  if (merges.size() >= max_vocabulary) throw InputError(fmt::format("more than {} merges", max_vocabulary - 1));
  for (const json& merge : merges) {
    const auto pair =
        merge.is_string() ? io::split(merge.get<std::string>(), ' ') : merge.get<std::vector<std::string>>();
    if (merge.is_string() && pair[0].starts_with("#version")) continue;
    if (pair.size() != 2) throw InputError(fmt::format("a merge of {} tokens", pair.size()));
    spec.merges.push_back({required_id(spec, pair[0], "a merge of a token"),
                           required_id(spec, pair[1], "a merge of a token"),
                           required_id(spec, pair[0] + pair[1], "a merge into a token")});
  }
}

Normalization read_normalization(const json& step) {
  constexpr std::array<std::string_view, 5> names{"NFC", "NFD", "NFKC", "NFKD", "Lowercase"};
  const auto* name = std::ranges::find(names, type_of(step));
  if (name == names.end()) refuse_step("normalizer", step);
  return static_cast<Normalization>(name - names.begin());
}

SplitStep read_split(const json& step) {
  if (type_of(step) == "Digits") {
    // Unlike patterns, this step knows the numerals of Unicode 17.
    const std::string digit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";
    return {step.at("individual_digits").get<bool>() ? digit : digit + "+"};
  }
  if (type_of(step) != "Split") refuse_step("pre-tokenizer", step);
  const std::string behavior = step.at("behavior").get<std::string>();
  if (behavior != "Isolated" && !(behavior == "Removed" && step.value("invert", false)))
    throw InputError(fmt::format("a Split with the behavior {}", io::quoted(behavior)));
  const json& pattern = step.at("pattern");
  return {pattern.contains("String") ? escape_pattern(pattern.at("String").get<std::string>())
                                     : pattern.at("Regex").get<std::string>(),
          behavior == "Isolated"};
}

void read_pre_tokenizer(const json& root, Pipeline& pipeline) {
  bool has_bytes = false;
  for (const json* step : steps_of(root, "pretokenizers")) {
    if (has_bytes) throw InputError(fmt::format("the pre-tokenizer {} after ByteLevel", io::quoted(type_of(*step))));
    has_bytes = type_of(*step) == "ByteLevel";
    if (has_bytes) {
      pipeline.add_prefix_space = step->at("add_prefix_space").get<bool>();
      pipeline.use_regex = step->value("use_regex", true);
    } else {
      // Each step has a table of a megabyte.
      if (pipeline.splits.size() == 32) throw InputError("more than 32 pre-tokenizers before ByteLevel");
      pipeline.splits.push_back(read_split(*step));
    }
  }
  if (!has_bytes) throw InputError("BPE without the ByteLevel pre-tokenizer");
}

void read_post_processor(const json& step, TokenizerSpec& spec) {
  if (type_of(step) == "ByteLevel") return;
  std::vector<std::int32_t> prefix;
  if (io::is_among(type_of(step), {"RobertaProcessing", "BertProcessing"})) {
    prefix.push_back(step.at("cls").at(1).get<std::int32_t>());
    spec.prompt_suffix.push_back(step.at("sep").at(1).get<std::int32_t>());
  } else if (type_of(step) == "TemplateProcessing") {
    int texts = 0;
    for (const json& item : step.at("single")) {
      if (item.contains("Sequence")) {
        ++texts;
        continue;
      }
      for (const json& id : step.at("special_tokens").at(item.at("SpecialToken").at("id").get<std::string>()).at("ids"))
        (texts == 0 ? prefix : spec.prompt_suffix).push_back(id.get<std::int32_t>());
    }
    if (texts != 1) throw InputError(fmt::format("a template that has the text {} times", texts));
  } else {
    refuse_step("post-processor", step);
  }
  spec.prompt_prefix.insert(spec.prompt_prefix.begin(), prefix.begin(), prefix.end());
}

}  // namespace

TokenizerSpec parse_tokenizer_json(std::string_view contents) {
  const json file = json::parse(contents);
  const json& model = file.at("model");
  check_model(model);
  TokenizerSpec spec;
  Pipeline& pipeline = spec.pipeline;
  read_pre_tokenizer(member(file, "pre_tokenizer"), pipeline);
  for (const json* step : steps_of(member(file, "normalizer"), "normalizers"))
    pipeline.normalizations.push_back(read_normalization(*step));
  for (const json* step : steps_of(member(file, "post_processor"), "processors")) read_post_processor(*step, spec);
  for (const json* step : steps_of(member(file, "decoder"), "decoders")) {
    if (type_of(*step) != "ByteLevel") refuse_step("decoder", *step);
  }

  read_vocabulary(model.at("vocab"), spec);
  read_merges(model.at("merges"), spec);
  pipeline.ignore_merges = member(model, "ignore_merges") == true;
  if (const json& unknown = member(model, "unk_token"); !unknown.is_null()) {
    pipeline.unknown_id = required_id(spec, unknown.get<std::string>(), "an unk_token");
    pipeline.fuse_unknown = member(model, "fuse_unk") == true;
  }
  for (const json& entry : member(file, "added_tokens")) spec.add(added_token_from(entry));
  return spec;
}

}  // namespace ringfuse::text
