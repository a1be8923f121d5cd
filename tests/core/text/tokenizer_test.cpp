#include <nlohmann/json.hpp>

#include <ringfuse/core/text/tokenizer_folder.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

// The expected ids are those of transformers; see tests/peers/record_tokenizers.py.

namespace ringfuse::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;
using Ids = std::vector<std::int32_t>;

const json& tokenizer_answers() {
  static const json answers = json::parse(read_file(fs::path(RINGFUSE_SOURCE_DIR) / "tests/core/text/answers.json"));
  return answers;
}

std::int64_t checksum_of(const Ids& ids) {
  std::int64_t total = 0;
  for (const std::int32_t id : ids) total = (total * 1009 + id + 1) % 1'000'003;
  return total;
}

class Tokenizers : public ::testing::Test {
 protected:
  /// `changes` is a merge patch for the case's files.
  fs::path write_case(const std::string& name, const json& changes = json::object()) {
    const fs::path folder = scratch / std::to_string(folders_++);
    json files = tokenizer_answers()["cases"][name]["files"];
    json model = tokenizer_answers()["model"];
    model.update(files["tokenizer.json"]["model"]);
    files["tokenizer.json"]["model"] = model;
    files.merge_patch(changes);
    for (const auto& [file, contents] : files.items()) write_file(folder / file, contents.dump());
    return folder;
  }

  std::shared_ptr<const text::Tokenizer> open(const std::string& name, const json& changes = json::object()) {
    return text::open_tokenizer(write_case(name, changes)).tokenizer;
  }

  std::string error_with(const std::string& changes, const std::string& file = "tokenizer.json") {
    return error_from<InputError>([&] { open("digits", {{file, json::parse(changes)}}); });
  }

  static json with_pattern(const std::string& regex) {
    const json split{{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", regex}}}};
    const json bytes{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}};
    return {{"pre_tokenizer", {{"pretokenizers", json::array({split, bytes})}}}};
  }

  Scratch scratch;
  const std::vector<std::string> texts = tokenizer_answers()["texts"];

 private:
  int folders_ = 0;
};

/// Encodes the pieces between all the cuts that there are, and counts those.
Ids encode_in_pieces(const text::Tokenizer& tokenizer, std::string_view text, int& cuts) {
  text::Encoder encoder(tokenizer, 1000);
  Ids ids;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(tokenizer.find_cut(text, start + 1), text.size());
    encoder.encode(text.substr(start, end - start), /*follows_cut=*/start > 0, ids);
    cuts += start > 0 ? 1 : 0;
    start = end;
  }
  return ids;
}

TEST_F(Tokenizers, GiveTheIdsOfTransformersWholeAndCutEverywhere) {
  for (const auto& [name, recorded] : tokenizer_answers()["cases"].items()) {
    SCOPED_TRACE(name);
    const auto tokenizer = open(name);
    EXPECT_EQ(tokenizer->vocabulary_size(), recorded["size"].get<std::int64_t>());
    EXPECT_EQ(tokenizer->encode_prompt("the cat"), recorded["prompt"].get<Ids>());
    int cuts = 0;
    for (std::size_t index = 0; index < texts.size(); ++index) {
      const Ids ids = tokenizer->encode(texts[index]);
      EXPECT_EQ(checksum_of(ids), recorded["checksums"][index].get<std::int64_t>()) << texts[index];
      EXPECT_EQ(encode_in_pieces(*tokenizer, texts[index], cuts), ids) << texts[index];
    }
    EXPECT_TRUE(name == "no_regex" ? cuts == 0 : cuts > 50) << cuts;
  }
}

TEST_F(Tokenizers, IdsDecodeToTheText) {
  const auto tokenizer = open("llama3");
  for (const std::string& text : texts) {
    std::string decoded;
    for (const std::int32_t id : tokenizer->encode(text)) decoded += tokenizer->bytes_of(id);
    EXPECT_EQ(decoded, text);
  }
  EXPECT_EQ(tokenizer->bytes_of(906), "");
  EXPECT_TRUE(tokenizer->is_special(904) && !tokenizer->is_special(903));
  EXPECT_EQ(open("gpt2")->eos_id(), 904);
}

TEST_F(Tokenizers, LongWordsOverflowNoStack) {
  const auto tokenizer = open("digits", {{"tokenizer.json", with_pattern(R"((?:ab|c)+|\s*[\r\n]+|\s+(?!\S))")}});
  std::string text;
  for (int repeat = 0; repeat < 20'000; ++repeat) text += "abc";
  text.append(60'000, ' ');
  std::string decoded;
  for (const std::int32_t id : tokenizer->encode(text)) decoded += tokenizer->bytes_of(id);
  EXPECT_TRUE(decoded == text);
}

TEST_F(Tokenizers, FingerprintFollowsTheIdsAndSurvivesACopy) {
  const std::string gpt2 = open("gpt2")->fingerprint();
  EXPECT_EQ(gpt2, "44dea8ea67bdfc73");  // Weights store it.
  for (const char* other : {"nfc", "digits", "prefix_space", "older_files", "missing_bytes"})
    EXPECT_NE(open(other)->fingerprint(), gpt2) << other;
  EXPECT_NE(open("gpt2", json::parse(R"({"tokenizer.json": {"model": {"merges": []}}})"))->fingerprint(), gpt2);

  // A run's --out has the config.json of its own model, which must not choose another class.
  const text::OpenedTokenizer alone = text::open_tokenizer(write_case("digits", {{"tokenizer_config.json", nullptr}}));
  for (const auto& [name, contents] : alone.files) write_file(scratch / "out" / name, contents);
  write_file(scratch / "out/config.json", R"({"model_type": "gpt2"})");
  EXPECT_EQ(text::open_tokenizer(scratch / "out").tokenizer->fingerprint(), alone.tokenizer->fingerprint());
}

TEST_F(Tokenizers, OtherSettingsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> refused{
      {R"({"model": {"type": "WordPiece"}})", "the model 'WordPiece'"},
      {R"({"model": {"type": null, "merges": null, "vocab": []}})", "the model 'Unigram'"},
      {R"({"model": {"byte_fallback": true}})", "byte_fallback"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"merges": ["a nothing"]}})", "'nothing' that its vocabulary lacks"},
      {R"({"model": {"vocab": {"twin": 1}}})", "two tokens with the id 1"},
      {R"({"model": {"vocab": {"far": 4000000000}}})", "an id outside"},
      {R"({"model": {"vocab": 3}})", "is not a tokenizer"},
      {R"({"model": null})", "is not a tokenizer"},
      {R"({"pre_tokenizer": {"type": "Metaspace"}})", "the pre-tokenizer 'Metaspace'"},
      {R"({"pre_tokenizer": null})", "without the ByteLevel"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "MergedWithNext"}})", "'MergedWithNext'"},
      {R"({"normalizer": {"type": "Precompiled"}})", "the normalizer 'Precompiled'"},
      {R"({"decoder": {"type": "Fuse"}})", "the decoder 'Fuse'"},
      {R"({"post_processor": {"type": "BertProcessing", "cls": ["", 5000], "sep": ["", 0]}})", "id 5000"}};
  for (const auto& [changes, message] : refused) EXPECT_THAT(error_with(changes), HasSubstr(message));
  EXPECT_THAT(error_with(R"({"tokenizer_class": "WhisperTokenizer"})", "tokenizer_config.json"),
              HasSubstr("the tokenizer_class 'WhisperTokenizer'"));
  EXPECT_THAT(error_with("[]", "tokenizer_config.json"), HasSubstr("tokenizer_config.json"));

  write_file(scratch / "old/vocab.json", "{}");
  EXPECT_THAT(error_from<InputError>([&] { text::open_tokenizer(scratch / "old"); }),
              HasSubstr("has vocab.json but no tokenizer.json"));
}

TEST_F(Tokenizers, PatternsThatCouldMatchDifferentlyAreRefused) {
  const std::vector<std::pair<std::string, std::string>> refused{
      {R"(\s+$)", "'$'"},      {"(?<=a)b", "'(?<=a)b'"},        {R"(\w+)", R"(\w)"},
      {R"(\p{Han})", "Han"},   {"a++", "possessive"},           {"a*", "an empty match"},
      {"(?i:'st)", "'st' in"}, {"(?i:é)", "beyond ASCII"},      {"[a&&b]", "&&"},
      {"(a", "unbalanced"},    {"[a", "an open end"},           {"[z-a]", "backwards"},
      {"a{3,2}", "malformed"}, {std::string(99, '('), "nested"}};
  for (const auto& [regex, message] : refused) EXPECT_THAT(error_with(with_pattern(regex).dump()), HasSubstr(message));
}

TEST_F(Tokenizers, TextMustBeUtf8) {
  const auto tokenizer = open("gpt2");
  for (const char* bytes : {"\xE9 ", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE6\x9D"})
    EXPECT_THAT(error_from<InputError>([&] { tokenizer->encode(std::string("a\nb") + bytes); }), HasSubstr("line 2"));
}

}  // namespace
}  // namespace ringfuse::testing
