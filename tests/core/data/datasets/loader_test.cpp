#include <algorithm>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/core/data/datasets/token_dataset.hpp>
#include <ringfuse/core/data/formats/synthetic.hpp>
#include <ringfuse/core/image/decoder.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

/// Sample i has the label i and is filled with i. Sample 200 cannot be read.
class Counting final : public data::Dataset {
 public:
  /// Every so many samples, one is corrupt.
  explicit Counting(std::int64_t corrupt_every = 1000) : corrupt_every_(corrupt_every) {}

  std::int64_t size() const override { return 250; }
  data::SampleLayout layout() const override { return {.input = {2, 3, 1}, .divisor = 255}; }
  void read(std::int64_t index, std::int64_t /*epoch*/, std::span<std::byte> input, std::span<std::int32_t> labels,
            data::Scratch& scratch) const override {
    if (index == 200) throw InputError("sample 200 is broken");
    if ((index + 1) % corrupt_every_ == 0) throw image::Undecodable(std::to_string(index) + " is corrupt");
    scratch.stored.assign(input.size(), static_cast<std::uint8_t>(index));
    std::ranges::copy(std::as_bytes(std::span(scratch.stored)), input.begin());
    labels[0] = static_cast<std::int32_t>(index);
  }
  std::int64_t samples_per_task() const override { return 2; }
  std::string fingerprint() const override { return "counting"; }

 private:
  std::int64_t corrupt_every_;
};

TEST(Loader, DeliversThisRanksSamplesInOrderUpToABrokenOne) {
  const auto device = cpu::make_device();
  const Counting dataset;
  data::Loader loader(dataset, {.samples = 250, .global_batch = 3, .rank = 1, .ranks = 2}, {4, 80}, *device,
                      DType::fp32);
  std::vector<data::Batch> batches;  // Kept, to show that later ones do not overwrite them.
  for (int step = 4; step < 66; ++step) batches.push_back(loader.next());
  EXPECT_EQ(error_from<InputError>([&] { loader.next(); }), "sample 200 is broken");

  float sample = 14;
  for (const data::Batch& batch : batches) {
    EXPECT_EQ(batch.global_size, 3);
    EXPECT_EQ(batch.inputs.shape(), (Shape{1, 2, 3, 1}));
    EXPECT_EQ(batch.labels.to_floats(), std::vector{sample});
    EXPECT_EQ(batch.inputs.to_floats(), std::vector(6, sample / 255));
    sample += 3;
  }
}

TEST(Loader, WorkersCloseTheGapsOfSkippedSamples) {
  const auto device = cpu::make_device();
  const Counting dataset(3);
  for (const int workers : {1, 2, 7}) {
    data::Loader loader(dataset, {.samples = 198, .global_batch = 33}, {0, 12}, *device, DType::fp32, {workers, true});
    for (int step = 0; step < 12; ++step) {
      std::vector<float> labels;
      std::vector<float> inputs;
      for (int sample = step % 6 * 33; sample < (step % 6 + 1) * 33; ++sample) {
        if (sample % 3 == 2) continue;
        labels.push_back(static_cast<float>(sample));
        inputs.insert(inputs.end(), 6, labels.back() / 255);
      }
      const data::Batch batch = loader.next();
      EXPECT_EQ(batch.labels.to_floats(), labels);
      EXPECT_EQ(batch.inputs.to_floats(), inputs);
      EXPECT_EQ(batch.skipped.size(), 11);
    }
  }
}

TEST(Loader, TheFirstBadSampleIsNamedWhicheverWorkerMeetsIt) {
  const auto device = cpu::make_device();
  const Counting dataset(5);
  for (int round = 0; round < 20; ++round) {
    data::Loader loader(dataset, {.samples = 250, .global_batch = 250}, {0, 1}, *device, DType::fp32, {.workers = 4});
    EXPECT_THAT(error_from<InputError>([&] { loader.next(); }), ::testing::StartsWith("4 is corrupt"));
  }
}

TEST(Loader, AShareMayBeEmptyAndTheStepsEnd) {
  const auto device = cpu::make_device();
  const Counting dataset;
  data::Loader loader(dataset, {.samples = 250, .global_batch = 1, .rank = 1, .ranks = 2}, {0, 1}, *device,
                      DType::fp16);
  EXPECT_EQ(loader.next().inputs.shape(), (Shape{0, 2, 3, 1}));
  EXPECT_THAT(error_from([&] { loader.next(); }), Says("no steps left"));
}

TEST(Loader, SyntheticSamplesAreEvenlySpreadAndNeedNotAllBeTaken) {
  const auto device = cpu::make_device();
  const auto dataset = data::make_image_dataset(data::make_synthetic(4000, {5, 5, 1}, 10, Random(1)), {.size = {5, 5}});
  data::Loader loader(*dataset, {.samples = 4000, .global_batch = 4000}, {0, 1000}, *device, DType::fp32);
  const data::Batch batch = loader.next();
  const auto mean = [](const Array& array) {
    double sum = 0;
    for (const double value : array.values) sum += value;
    return sum / static_cast<double>(array.size());
  };
  EXPECT_NEAR(mean(download(batch.inputs)), 0.5, 0.005);
  EXPECT_NEAR(mean(download(batch.labels)), 4.5, 0.2);
}

TEST(Loader, SyntheticTokensCoverTheVocabulary) {
  const auto device = cpu::make_device();
  const auto dataset = data::make_synthetic_tokens(3, 500, 7, Random(1));
  const data::Batch batch = data::Loader(*dataset, {.samples = 3}, {2, 1}, *device, DType::fp32).next();
  const std::vector<float> inputs = batch.inputs.to_floats();
  EXPECT_TRUE(std::ranges::min(inputs) == 0 && std::ranges::max(inputs) == 6);
  EXPECT_TRUE(std::equal(inputs.begin() + 1, inputs.end(), batch.labels.to_floats().begin()));
}

}  // namespace
}  // namespace ringfuse::testing
