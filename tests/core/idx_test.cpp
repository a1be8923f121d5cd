#include <random>

#include <ringfuse/core/data/idx_dataset.hpp>
#include <ringfuse/core/io/idx.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

using data::Part;
using namespace std::string_literals;

class Idx : public ::testing::Test {
 protected:
  std::string refusal_of(const std::string& contents) const {
    return error_from<InputError>([&] { io::read_idx(write_file(scratch / "some-file", contents)); });
  }

  void write_pair(const Shape& images, const std::string& labels) const {
    write_file(scratch / "train-images-idx3-ubyte", idx_bytes(images, std::string(element_count(images), 'x')));
    write_file(scratch / "train-labels-idx1-ubyte", idx_bytes({std::ssize(labels)}, labels));
  }

  std::unique_ptr<data::ImageDataset> open() const { return data::open_idx(scratch.path(), Part::training); }

  Scratch scratch;
  const std::string sample = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03"s + "abcdef";
};

TEST_F(Idx, ReadsPlainAndGzippedFilesWhateverTheyAreCalled) {
  const std::string two_members = gzip(sample.substr(0, 7)) + gzip(sample.substr(7));
  for (const std::string& contents : {sample, gzip(sample), two_members, gzip(sample) + "\0\0\0"s}) {
    const io::IdxArray array = io::read_idx(write_file(scratch / "either.gz", contents));
    EXPECT_EQ(array.shape, (Shape{2, 3}));
    EXPECT_EQ(array.values.text(), "abcdef");
  }
}

TEST_F(Idx, EveryTruncationIsRefused) {
  for (const std::string& whole : {sample, gzip(sample)}) {
    for (std::size_t length = 0; length < whole.size(); ++length) {
      EXPECT_THAT(refusal_of(whole.substr(0, length)), Says("some-file", "truncated")) << length;
    }
  }
  EXPECT_THAT(refusal_of(gzip(sample.substr(0, 15))), Says("truncated", "[2, 3]", "holds 3"));
}

TEST_F(Idx, SaysWhatElseIsWrong) {
  EXPECT_THAT(refusal_of(sample + "g"), Says("too long"));
  EXPECT_THAT(refusal_of(gzip(sample + "g")), Says("too long"));
  EXPECT_THAT(refusal_of("<html>404</html>"), Says("not an IDX file"));
  EXPECT_THAT(refusal_of("\0\0\x0D\x01\0\0\0\x01xxxx"s), Says("0x0d", "unsigned bytes"));
  std::string wrong_checksum = gzip(sample);
  wrong_checksum[wrong_checksum.size() - 6] ^= 1;
  EXPECT_THAT(refusal_of(wrong_checksum), Says("damaged"));
}

TEST_F(Idx, AHeaderCannotAskForMoreMemoryThanTheFileCouldFill) {
  for (const Shape& shape : {Shape{60000, 1000, 1000}, Shape(4, 0xFFFFFFFF)}) {
    EXPECT_THAT(refusal_of(idx_bytes(shape, "abc")), Says("truncated"));
    EXPECT_THAT(refusal_of(gzip(idx_bytes(shape, "abc"))), Says("truncated"));
  }
  const std::string past_the_limit = gzip(idx_bytes({9, 1 << 30}, "")) + std::string(10 << 20, '\0');
  EXPECT_THAT(refusal_of(past_the_limit), Says("8 GiB", "gunzip"));
}

TEST_F(Idx, RandomDamageIsReadOrRefusedButNothingElse) {
  std::mt19937 generator;
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string contents = round % 2 == 0 ? sample : gzip(sample);
    contents[generator() % contents.size()] = static_cast<char>(generator());
    if (refusal_of(contents) != "no error") ++refused;
  }
  EXPECT_GT(refused, 500);
}

TEST_F(Idx, ADataSetIsTheSameHoweverItsFilesAreStored) {
  const reference::Samples samples = write_idx_part(scratch / "plain", "train", 9, 1);
  write_file(scratch / "other/train-images.idx3-ubyte", read_file(scratch / "plain/train-images-idx3-ubyte"));
  write_file(scratch / "other/train-labels-idx1-ubyte.gz", gzip(read_file(scratch / "plain/train-labels-idx1-ubyte")));
  write_idx_part(scratch / "different", "train", 9, 2);

  const auto dataset = data::open_idx(scratch / "other", Part::training);
  EXPECT_EQ(dataset->image_shape(), (Shape{8, 8, 1}));
  std::array<std::byte, 64> image{};
  dataset->read_image(8, image);
  EXPECT_DOUBLE_EQ(static_cast<int>(image[5]) / 255.0, samples.inputs[8 * 64 + 5]);
  EXPECT_EQ(dataset->label(8), samples.labels[8]);
  EXPECT_EQ(dataset->fingerprint(), data::open_idx(scratch / "plain", Part::training)->fingerprint());
  EXPECT_NE(dataset->fingerprint(), data::open_idx(scratch / "different", Part::training)->fingerprint());
  EXPECT_EQ(data::open_idx(scratch / "other", Part::held_out), nullptr);
}

TEST_F(Idx, OnePixelChangesTheFingerprint) {
  write_pair({1000, 2, 2}, std::string(1000, '\0'));
  const std::string before = open()->fingerprint();
  write_file(scratch / "train-images-idx3-ubyte",
             idx_bytes({1000, 2, 2}, std::string(4000, 'x').replace(2003, 1, "y")));
  EXPECT_NE(open()->fingerprint(), before);
}

TEST_F(Idx, FilesThatMakeNoDataSetAreRefused) {
  const auto refusal = [&] { return error_from<InputError>([&] { open(); }); };
  write_pair({3, 2, 2}, "\0\1"s);
  EXPECT_THAT(refusal(), Says("3 images", "2 labels"));
  write_pair({0, 2, 2}, "");
  EXPECT_THAT(refusal(), Says("empty"));
  write_pair({2}, "\0\1"s);
  EXPECT_THAT(refusal(), Says("[2]", "[count, height, width]"));
  write_pair({1, 1025, 1024}, "\1");
  EXPECT_THAT(refusal(), Says("1048576 values at most"));
  fs::remove(scratch / "train-labels-idx1-ubyte");
  EXPECT_THAT(refusal(), Says("train-labels-idx1-ubyte is missing"));
}

TEST_F(Idx, ClassesAreCountedFromTheLabels) {
  write_pair({3, 2, 2}, "\x09\0\0"s);
  EXPECT_EQ(count_classes(*open()), 10);
  EXPECT_THAT(error_from<InputError>([&] { check_labels(*open(), 9, "the weights"); }),
              Says("train-labels-idx1-ubyte", "sample 0", "label 9", "9 classes", "the weights"));
  write_pair({3, 2, 2}, "\0\1\xFF"s);
  EXPECT_THAT(error_from<InputError>([&] { count_classes(*open()); }), Says("sample 2", "label 255", "--classes 256"));
}

}  // namespace
}  // namespace ringfuse::testing
