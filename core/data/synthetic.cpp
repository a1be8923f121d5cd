#include <cstring>
#include <utility>
#include <vector>

#include <ringfuse/core/data/synthetic.hpp>

namespace ringfuse::data {
namespace {

/// An image is a copy of some stretch of one block of noise. Making each byte afresh could not keep up with a GPU.
class SyntheticDataset final : public ImageDataset {
 public:
  SyntheticDataset(std::int64_t size, Shape image_shape, std::int64_t classes, Random random)
      : size_(size),
        image_shape_(std::move(image_shape)),
        classes_(classes),
        images_(random.fork(0)),
        labels_(random.fork(1)),
        noise_((starts + element_count(image_shape_)) / 8 + 1) {
    const Random bytes = random.fork(2);
    for (std::size_t word = 0; word < noise_.size(); ++word) noise_[word] = bytes.bits(word);
  }

  std::int64_t size() const override { return size_; }
  Shape image_shape() const override { return image_shape_; }

  void read_image(std::int64_t index, std::span<std::byte> image) const override {
    std::memcpy(image.data(), reinterpret_cast<const std::byte*>(noise_.data()) + images_.bits(index) % starts,
                image.size());
  }

  std::int32_t label(std::int64_t index) const override {
    return static_cast<std::int32_t>(labels_.bits(index) % classes_);
  }

  std::string label_source() const override { return "synthetic data"; }

 private:
  static constexpr std::int64_t starts = 1 << 18;

  std::int64_t size_;
  Shape image_shape_;
  std::uint64_t classes_;
  Random images_;
  Random labels_;
  std::vector<std::uint64_t> noise_;
};

}  // namespace

std::unique_ptr<ImageDataset> make_synthetic(std::int64_t size, Shape image_shape, std::int64_t classes,
                                             Random random) {
  return std::make_unique<SyntheticDataset>(size, std::move(image_shape), classes, random);
}

}  // namespace ringfuse::data
