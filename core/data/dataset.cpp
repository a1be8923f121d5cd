#include <algorithm>
#include <map>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {

void ImageDataset::read(std::int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const {
  read_image(index, input);
  labels[0] = label(index);
}

std::string ImageDataset::fingerprint() const {
  io::Fingerprint print;
  const Shape shape = image_shape();
  print.add(std::as_bytes(std::span(shape)));

  std::vector<std::int32_t> labels(size());
  for (std::int64_t index = 0; index < size(); ++index) labels[index] = label(index);
  print.add(std::as_bytes(std::span(labels)));

  std::vector<std::byte> image(element_count(shape));
  const std::int64_t stride = divide_up(size() * std::ssize(image), fingerprint_bytes);
  for (std::int64_t index = 0; index < size(); index += stride) {
    read_image(index, image);
    print.add(image);
  }
  return print.text();
}

std::int64_t count_classes(const ImageDataset& dataset) {
  std::map<std::int32_t, std::int64_t> first_sample_with;
  for (std::int64_t index = 0; index < dataset.size(); ++index)
    first_sample_with.try_emplace(dataset.label(index), index);
  if (first_sample_with.empty()) return 0;

  const auto [largest, sample] = *first_sample_with.rbegin();
  const std::int64_t classes = std::int64_t{largest} + 1;
  const std::int64_t used = std::ssize(first_sample_with);
  constexpr std::int64_t gaps_in_a_small_subset = 16;
  if (classes - used > std::max(used, gaps_in_a_small_subset)) {
    throw InputError(fmt::format(
        "{}: sample {} has the label {}, which looks out of range: only {} different labels occur. Correct it, or pass "
        "--classes {} if it is meant",
        dataset.label_source(), sample, largest, used, classes));
  }
  return classes;
}

void check_labels(const ImageDataset& dataset, std::int64_t classes, const std::string& origin) {
  for (std::int64_t index = 0; index < dataset.size(); ++index) {
    const std::int32_t label = dataset.label(index);
    if (label >= 0 && label < classes) continue;
    throw InputError(
        fmt::format("{}: sample {} has the label {}, which is out of range for the {} classes (0 to {}) of {}. Correct "
                    "the label, or "
                    "use a model with more classes",
                    dataset.label_source(), index, label, classes, classes - 1, origin));
  }
}

}  // namespace ringfuse::data
