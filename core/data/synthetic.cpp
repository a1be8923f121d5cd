#include <cstring>
#include <utility>

#include <ringfuse/core/data/synthetic.hpp>

namespace ringfuse::data {
namespace {

class SyntheticDataset final : public Dataset {
 public:
  SyntheticDataset(std::int64_t size, Shape image_shape, std::int64_t classes, Random random)
      : size_(size),
        image_shape_(std::move(image_shape)),
        classes_(classes),
        images_(random.fork(0)),
        labels_(random.fork(1)) {}

  std::int64_t size() const override { return size_; }
  Shape image_shape() const override { return image_shape_; }

  void read_image(std::int64_t index, std::span<std::byte> image) const override {
    const Random pixels = images_.fork(index);
    const std::size_t words = image.size() / 8;
    for (std::size_t word = 0; word < words; ++word) {
      const std::uint64_t bits = pixels.bits(word);
      std::memcpy(image.data() + 8 * word, &bits, 8);
    }
    const std::uint64_t rest = pixels.bits(words);
    std::memcpy(image.data() + 8 * words, &rest, image.size() % 8);
  }

  std::int32_t label(std::int64_t index) const override {
    return static_cast<std::int32_t>(labels_.bits(index) % classes_);
  }

  std::string label_source() const override { return "synthetic data"; }

 private:
  std::int64_t size_;
  Shape image_shape_;
  std::uint64_t classes_;
  Random images_;
  Random labels_;
};

}  // namespace

std::unique_ptr<Dataset> make_synthetic(std::int64_t size, Shape image_shape, std::int64_t classes, Random random) {
  return std::make_unique<SyntheticDataset>(size, std::move(image_shape), classes, random);
}

}  // namespace ringfuse::data
