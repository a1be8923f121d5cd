#include <algorithm>
#include <map>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {

std::string fingerprint(const Dataset& dataset) {
  io::Fingerprint print;
  const Shape shape = dataset.image_shape();
  print.add(std::as_bytes(std::span(shape)));

  std::vector<std::int32_t> labels(dataset.size());
  for (std::int64_t index = 0; index < dataset.size(); ++index) labels[index] = dataset.label(index);
  print.add(std::as_bytes(std::span(labels)));

  std::vector<std::byte> image(element_count(shape));
  const std::int64_t stride = divide_up(dataset.size() * std::ssize(image), std::int64_t{256} << 20);
  for (std::int64_t index = 0; index < dataset.size(); index += stride) {
    dataset.read_image(index, image);
    print.add(image);
  }
  return print.text();
}

std::int64_t count_classes(const Dataset& dataset) {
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

void check_labels(const Dataset& dataset, std::int64_t classes, const std::string& origin) {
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
