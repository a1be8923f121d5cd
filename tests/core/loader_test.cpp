#include <algorithm>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/data/loader.hpp>
#include <ringfuse/core/data/synthetic.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

/// Sample i has the label i and is filled with i. Sample 200 cannot be read.
class Counting final : public data::ImageDataset {
 public:
  std::int64_t size() const override { return 250; }
  Shape image_shape() const override { return {2, 3, 1}; }
  void read_image(std::int64_t index, std::span<std::byte> image) const override {
    if (index == 200) throw InputError("sample 200 is broken");
    std::fill(image.begin(), image.end(), static_cast<std::byte>(index));
  }
  std::int32_t label(std::int64_t index) const override { return static_cast<std::int32_t>(index); }
  std::string label_source() const override { return "counting"; }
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
  const auto dataset = data::make_synthetic(4000, {5, 5, 1}, 10, Random(1));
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

}  // namespace
}  // namespace ringfuse::testing
