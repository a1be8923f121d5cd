#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/array_file.hpp>
#include <ringfuse/core/data/formats/fixed_size_records.hpp>
#include <ringfuse/core/data/formats/formats.hpp>

namespace ringfuse::data {
namespace {

/// The axis that counts the samples. Labels are [count], [count, 1], [1, count], or one-hot as [count, classes].
std::size_t label_axis(const ArrayFile& labels, const Shape& images) {
  const Shape& shape = labels.header().shape;
  const bool is_row = shape.size() == 2 && shape[0] == 1 && images[0] != 1;
  if (shape.size() == 1 || is_row) return shape.size() - 1;
  if (shape.size() == 2 && shape[1] >= 1 && shape[1] <= (labels.header().type.is_text() ? 1 : max_classes)) return 0;
  io::reject(labels.name(), fmt::format("has the shape {}. Labels must be [count], with a class for each sample, or "
                                        "one-hot as [count, classes]",
                                        to_string(shape)));
}

std::size_t sample_axis(const ArrayFile& images, const ArrayFile& labels, std::int64_t count,
                        const OpenContext& context) {
  const Shape& shape = images.header().shape;
  if (shape.size() < 2 || images.header().type.is_text()) {
    io::reject(images.name(),
               fmt::format("has the shape {}. Samples must be numbers, as [count, features] or as [count, "
                           "height, width] with or without channels",
                           to_string(shape)));
  }
  const std::size_t last = shape.size() - 1;
  const std::string axes = stated_axes(context, shape.size());
  const std::size_t axis = axes.size() == shape.size()                                     ? axes.find('N')
                           : shape[0] != count && shape[last] == count && !images.is_idx() ? last
                                                                                           : 0;
  if (shape[axis] != count) {
    io::reject(images.name(), fmt::format("has {} images, but {} has {} labels. Use two files of one data set",
                                          shape[axis], labels.name(), count));
  }
  if (count == 0) io::reject(images.name(), "is empty. Write it again with at least one sample");
  if (count > max_samples) io::reject(images.name(), "has more than 2^30 samples. Use fewer");
  return axis;
}

std::int32_t hot_class(const io::ElementType& type, const std::byte* row, std::int64_t classes,
                       const SampleLocator& location, std::int64_t sample) {
  std::int64_t hot = 0;
  std::int64_t zeros = 0;
  for (std::int64_t index = 0; index < classes; ++index) {
    const double value = type.number_at(row + index * type.bytes);
    if (value == 0) ++zeros;
    if (value == 1) hot = index + 1;
  }
  if (hot > 0 && zeros == classes - 1) return static_cast<std::int32_t>(hot - 1);
  io::reject(location(sample), "is not one-hot. Give each sample exactly one class");
}

Labels read_labels(const io::FileRange& values, const io::ElementType& type, std::int64_t count,
                   const SampleLocator& location) {
  const std::int64_t row_bytes = values.size / count;
  const std::int64_t at_once = divide_up(1 << 16, row_bytes);
  Labels labels;
  labels.numbers.reserve(type.is_text() ? 0 : count);
  TextLabels texts;
  std::string rows;
  for (std::int64_t sample = 0; sample < count; ++sample) {
    if (sample % at_once == 0) rows = values.text(sample * row_bytes, at_once * row_bytes);
    const auto* row = reinterpret_cast<const std::byte*>(&rows[sample % at_once * row_bytes]);
    if (type.is_text()) {
      texts.add(type.text_at(row), location);
    } else {
      labels.numbers.push_back(row_bytes == type.bytes
                                   ? to_label(type.number_at(row), location, sample)
                                   : hot_class(type, row, row_bytes / type.bytes, location, sample));
    }
  }
  return type.is_text() ? std::move(texts).finish(location) : std::move(labels);
}

Samples open_pair(OpenContext& context, const Entry& image_entry, const Entry& label_entry) {
  ArrayFile labels(context, label_entry);
  ArrayFile images(context, image_entry);
  const io::ArrayHeader& header = images.header();
  const std::size_t along_labels = label_axis(labels, header.shape);
  const std::int64_t count = labels.header().shape[along_labels];
  const std::size_t along_images = sample_axis(images, labels, count, context);
  Shape shape = header.shape;
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(along_images));
  check_sample_size(shape, images.name());

  const bool has_channels_last = images.is_idx() && shape.size() == 3 && shape[2] <= 4;
  Samples samples = samples_in({images.slices(context.group, along_images), header.type, shape,
                                has_channels_last ? "HWC" : "", header.is_fortran_order},
                               context, locate_by_index(images.name()));
  samples.format = images.is_idx() ? "IDX" : "NumPy";
  samples.are_pixels = images.is_idx() && !samples.are_features;
  const std::vector<std::string> words = words_of(label_entry.name());
  const bool are_one_hot = element_count(labels.header().shape) > count;
  if (are_one_hot || std::ranges::count(words, "labels") + std::ranges::count(words, "label") > 0)
    samples.label_name = "label";
  samples.label_location = locate_by_index(labels.name());
  const io::FileRange values = labels.slices(context.group, along_labels);
  const auto read = [&] { return read_labels(values, labels.header().type, count, samples.label_location); };
  samples.labels = values.size > 8 * count ? context.group.from_rank_0(read) : read();  // One-hot rows are long.
  return samples;
}

}  // namespace

Samples open_arrays(OpenContext& context, const Split& split) {
  std::vector<Samples> pieces;
  pieces.reserve(split.files.size());
  for (std::size_t index = 0; index < split.files.size(); ++index)
    pieces.push_back(open_pair(context, split.files[index], split.labels[index]));
  return concatenate(std::move(pieces));
}

}  // namespace ringfuse::data
