#include <random>

#include <ringfuse/core/io/safetensors.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;

std::string file_of(const std::string& header, const std::string& data) {
  std::string bytes;
  for (int byte = 0; byte < 8; ++byte) bytes += static_cast<char>(header.size() >> (8 * byte));
  return bytes + header + data;
}

class Safetensors : public ::testing::Test {
 protected:
  std::string error_of(const std::string& contents) const {
    return error_from<InputError>([&] {
      const io::SafetensorsFile file(write_file(scratch / "some-file", contents));
      for (const auto& [name, entry] : file.entries()) file.floats(name);
    });
  }

  Scratch scratch;
  // 1.5 and -2 in each type, at offsets that nothing aligns.
  const std::string sample =
      file_of(R"({"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
              R"("b":{"dtype":"BF16","shape":[1,2],"data_offsets":[4,8]},)"
              R"("f":{"dtype":"F32","shape":[2],"data_offsets":[8,16]},)"
              R"("d":{"dtype":"F64","shape":[],"data_offsets":[16,24]},)"
              R"("__metadata__":{"by":"me"}})",
              "\0\x3E\0\xC0"s + "\xC0\x3F\0\xC0"s + "\0\0\xC0\x3F\0\0\0\xC0"s + "\0\0\0\0\0\0\xF8\x3F"s);
};

TEST_F(Safetensors, ReadsEveryFloatingType) {
  const io::SafetensorsFile file(write_file(scratch / "weights", sample));
  for (const char* name : {"h", "b", "f"}) EXPECT_THAT(file.floats(name), ElementsAre(1.5, -2)) << name;
  EXPECT_THAT(file.floats("d"), ElementsAre(1.5));
  EXPECT_EQ(file.entries().at("b").shape, (Shape{1, 2}));
  EXPECT_EQ(file.metadata().at("by"), "me");
}

TEST_F(Safetensors, WritesTheFormatToTheByte) {
  const std::array tensors{io::TensorToSave{"a\"b", {2}, [] { return std::vector{1.5F, -2.0F}; }}};
  io::write_safetensors(scratch / "weights", tensors, {{"k", "v"}});
  EXPECT_EQ(read_file(scratch / "weights"),
            file_of(R"({"__metadata__":{"k":"v"},"a\"b":{"data_offsets":[0,8],"dtype":"F32","shape":[2]}}      )",
                    "\0\0\xC0\x3F\0\0\0\xC0"s));
}

TEST_F(Safetensors, AFailedWriteLeavesTheOldFileAndNothingElse) {
  write_file(scratch / "weights", "old");
  const std::array tensors{io::TensorToSave{"a", {2}, []() -> std::vector<float> { throw Error("gone"); }}};
  EXPECT_EQ(error_from([&] { io::write_safetensors(scratch / "weights", tensors, {}); }), "gone");
  EXPECT_EQ(read_file(scratch / "weights"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
}

TEST_F(Safetensors, EveryTruncationIsRefused) {
  for (std::size_t length = 0; length < sample.size(); ++length) {
    EXPECT_THAT(error_of(sample.substr(0, length)), Says("some-file", "truncated")) << length;
  }
}

TEST_F(Safetensors, SaysWhatElseIsWrong) {
  const auto with_entry = [](const std::string& fields) { return file_of(R"({"w":{)" + fields + "}}", "12345678"); };
  EXPECT_THAT(error_of("PK\3\4 a checkpoint of torch.save"), Says("not a safetensors file"));
  EXPECT_THAT(error_of("version https://git-lfs.github.com/spec/v1\n"), Says("git lfs pull"));
  EXPECT_THAT(error_of(with_entry(R"("dtype":"F32","shape":[3],"data_offsets":[0,8])")), Says("w 8 bytes", "[3]"));
  EXPECT_THAT(error_of(with_entry(R"("dtype":"F32","shape":[-2],"data_offsets":[0,8])")), Says("-2 is not a size"));
  EXPECT_THAT(error_of(with_entry(R"("dtype":"F32","shape":[2],"data_offsets":[8,0])")), Says("bad offsets"));
  EXPECT_THAT(error_of(with_entry(R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0])")),
              Says("do not fit"));
  EXPECT_THAT(error_of(with_entry(R"("dtype":"I64","shape":[1],"data_offsets":[0,8])")), Says("w as I64"));
  EXPECT_THAT(error_of(with_entry(R"("shape":[2])")), Says("damaged header"));
  EXPECT_THAT(error_of(with_entry(R"("shape":)" + std::string(100000, '['))), Says("nested"));
  EXPECT_THAT(error_of(file_of("{" + std::string(100'000'000, ' ') + "}", "")), Says("the limit is"));
}

TEST_F(Safetensors, RandomDamageIsReadOrRefusedButNothingElse) {
  std::mt19937 generator;
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string contents = sample;
    contents[generator() % contents.size()] = static_cast<char>(round % 2 == 0 ? generator() : '0' + generator() % 10);
    if (error_of(contents) != "no error") ++refused;
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace ringfuse::testing
