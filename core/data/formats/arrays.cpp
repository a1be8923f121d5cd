#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/array_file.hpp>
#include <ringfuse/core/data/formats/column_order.hpp>
#include <ringfuse/core/data/formats/fixed_size_records.hpp>
#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/task.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// The axis that counts the samples. Labels are [count], [count, 1], [1, count], or one-hot as [count, classes].
std::size_t label_axis(const ArrayFile& labels, const Shape& images) {
  const Shape& shape = labels.header().shape;
  const bool is_row = shape.size() == 2 && shape[0] == 1 && images[0] != 1;
  if (shape.size() == 1 || is_row) return shape.size() - 1;
  if (shape.size() == 2 && shape[1] >= 1 && shape[1] <= (labels.header().type.is_text() ? 1 : max_classes)) return 0;
  io::reject(labels.name(), fmt::format("has the shape {}. Labels must be [count], with a class for each sample, or "
                                        "one-hot as [count, classes]. Targets must be [count] or [count, targets], "
                                        "unless the model maps fields, as unet does",
                                        to_string(shape)));
}

/// A flat array is one feature of each sample, unless the model classifies or the weights take more.
void require_samples(const ArrayFile& images, const OpenContext& context) {
  const Shape& shape = images.header().shape;
  const InputSpec& weights = context.weights_spec;
  const bool may_be_flat =
      weights.size ? weights.size == image::Size{1, 1} && weights.channels == 1 : context.task == Task::regression;
  if ((shape.size() >= 2 || may_be_flat) && !images.header().type.is_text()) return;
  io::reject(images.name(), fmt::format("has the shape {}. Samples must be numbers, as [count, features] or as [count, "
                                        "height, width] with or without channels",
                                        to_string(shape)));
}

/// The first axis, unless --axes says otherwise or only the last one fits.
std::size_t sample_axis(const ArrayFile& images, const OpenContext& context, const auto& fits) {
  const std::size_t last = images.header().shape.size() - 1;
  const std::string axes = stated_axes(context, last + 1);
  if (axes.size() == last + 1) return axes.find('N');
  return !images.is_idx() && !fits(0) && fits(last) ? last : 0;
}

Shape without_axis(Shape shape, std::size_t axis) {
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  return shape.empty() ? Shape{1} : shape;
}

/// Whether a stored sample has the sides that the weights were trained on, in any order, or is a flat row of them.
bool fits_weights(Shape sample, const InputSpec& weights) {
  if (!weights.size) return false;
  Shape trained{weights.size->height, weights.size->width, std::max<std::int64_t>(weights.channels, 1)};
  if (sample.size() == 1) return sample[0] == element_count(trained);
  std::erase(sample, 1);
  std::erase(trained, 1);
  return std::ranges::is_permutation(sample, trained);
}

Samples open_inputs(OpenContext& context, ArrayFile& images, std::size_t axis) {
  const io::ArrayHeader& header = images.header();
  if (header.shape[axis] == 0) io::reject(images.name(), "is empty. Write it again with at least one sample");
  if (header.shape[axis] > max_samples) io::reject(images.name(), "has more than 2^30 samples. Use fewer");
  const Shape shape = without_axis(header.shape, axis);
  check_sample_size(shape, images.name());
  const bool has_channels_last = images.is_idx() && shape.size() == 3 && shape[2] <= 4;
  Samples samples = samples_in(
      {images.slices(context.group, axis), header.type, shape, has_channels_last ? "HWC" : "", header.is_fortran_order},
      context, locate_by_index(images.name()));
  samples.format = images.is_idx() ? "IDX" : "NumPy";
  samples.are_pixels = images.is_idx() && !samples.are_features;
  return samples;
}

Labels read_labels(const io::FileRange& values, const io::ElementType& type, std::int64_t count,
                   const SampleLocator& location) {
  const std::int64_t row_bytes = values.size / count;
  const std::int64_t at_once = divide_up(1 << 16, row_bytes);
  Labels labels;
  labels.numbers.reserve(type.is_text() ? 0 : count);
  TextLabels texts;
  std::string rows;
  std::vector<double> numbers(row_bytes / type.bytes);
  for (std::int64_t sample = 0; sample < count; ++sample) {
    if (sample % at_once == 0) rows = values.text(sample * row_bytes, at_once * row_bytes);
    const auto* row = reinterpret_cast<const std::byte*>(&rows[sample % at_once * row_bytes]);
    if (type.is_text()) {
      texts.add(type.text_at(row), location);
    } else {
      for (std::size_t column = 0; column < numbers.size(); ++column)
        numbers[column] = type.number_at(row + column * type.bytes);
      labels.numbers.push_back(label_of_row(numbers, location, sample));
    }
  }
  return type.is_text() ? std::move(texts).finish(location) : std::move(labels);
}

Task task_of_array(const OpenContext& context, const TargetRecords& labels, std::int64_t count) {
  if (labels.type.is_text()) return Task::classification;
  TaskEvidence evidence;
  std::vector<double> row(labels.count);
  const std::int64_t affordable = std::clamp<std::int64_t>((1 << 22) / labels.count, 16, TaskEvidence::enough_rows);
  for (const std::int64_t sample : evenly_spaced(count, affordable)) {
    const std::string stored = labels.values.text(sample * labels.stride, labels.stride);
    for (std::int64_t column = 0; column < labels.count; ++column)
      row[column] = labels.type.number_at(reinterpret_cast<const std::byte*>(&stored[column * labels.type.bytes]));
    evidence.add(row);
  }
  const LabelOrigin origin = context.options.target_columns.empty() ? LabelOrigin::named : LabelOrigin::targets;
  return evidence.decide(labels.count, origin, labels.values.name, "its rows");
}

/// The array's name without its split, number and ending: "y_train.npy" gives "y".
std::string name_of_target(const Entry& entry) {
  std::vector<std::string> words =
      words_of(entry.member.empty() ? std::filesystem::path(entry.path).filename().string() : entry.member);
  std::erase_if(words, [](const std::string& word) {
    return io::to_number(word) || split_role_of({word}) != SplitRole::none ||
           io::is_among(word, {"arr", "npy", "gz", "idx", "ubyte", "of"});
  });
  return words.empty() ? "y" : fmt::format("{}", fmt::join(words, "_"));
}

/// Names the targets if they have no names yet. Otherwise --targets may give the known ones in another order.
void name_targets(OpenContext& context, const Entry& entry, TargetRecords& targets) {
  const std::vector<std::string>& stated = context.options.target_columns;
  std::vector<std::string>& known = context.resolved_spec.targets.names;
  if (!stated.empty() && std::ssize(stated) != targets.count) {
    io::reject(targets.values.name, fmt::format("has {} column{}, but --targets names {}. Give each column one name",
                                                targets.count, targets.count == 1 ? "" : "s", stated.size()));
  }
  if (known.empty())
    known = !stated.empty()      ? stated
            : targets.count == 1 ? std::vector{name_of_target(entry)}
                                 : numbered_targets(targets.count);
  if (std::ssize(known) != targets.count) {
    io::reject(
        targets.values.name,
        fmt::format("has {} target{}, but {} has {}. Use files of one data set{}", targets.count,
                    targets.count == 1 ? "" : "s",
                    context.weights_spec.targets.count() > 0 ? context.weights_spec.origin : "the first training file",
                    known.size(), context.weights_spec.targets.count() > 0 ? ", or train with --new-classifier" : ""));
  }
  if (stated.empty() || stated == known) return;
  for (const std::string& name : known) {
    const auto column = std::ranges::find(stated, name);
    if (column == stated.end()) {
      throw InputError(
          fmt::format("{} predicts {}, which --targets lacks. Leave --targets out, or train with --new-classifier",
                      context.weights_spec.origin, io::quoted(name)));
    }
    targets.order.push_back(static_cast<std::int32_t>(column - stated.begin()));
  }
}

Samples open_pair(OpenContext& context, const Entry& image_entry, const Entry& label_entry) {
  ArrayFile labels(context, label_entry);
  ArrayFile images(context, image_entry);
  const Shape& shape = images.header().shape;
  const std::size_t along_labels = label_axis(labels, shape);
  const std::int64_t count = labels.header().shape[along_labels];
  const std::size_t axis = sample_axis(images, context, [&](std::size_t each) { return shape[each] == count; });
  if (shape[axis] != count) {
    require_samples(images, context);
    io::reject(images.name(), fmt::format("has {} images, but {} has {} labels. Use two files of one data set",
                                          shape[axis], labels.name(), count));
  }
  if (count == 0) io::reject(images.name(), "is empty. Write it again with at least one sample");
  if (count > max_samples) io::reject(images.name(), "has more than 2^30 samples. Use fewer");
  check_sample_size(without_axis(shape, axis), images.name());

  const io::ElementType& type = labels.header().type;
  const io::FileRange values = labels.slices(context.group, along_labels);
  TargetRecords targets{values, type, values.size / count, values.size / count / type.bytes};
  if (!context.task) context.task = context.group.from_rank_0([&] { return task_of_array(context, targets, count); });
  require_samples(images, context);
  Samples samples = open_inputs(context, images, axis);
  samples.label_location = locate_by_index(labels.name());
  if (context.task == Task::regression) {
    if (type.is_text()) io::reject(labels.name(), "holds text, but a regression needs numbers. Convert it with astype");
    name_targets(context, label_entry, targets);
    samples.unlabelled_count = count;
    samples.target_count = targets.count;
    samples.read_targets = read_targets_from(std::move(targets), samples.label_location);
    return samples;
  }
  const std::vector<std::string> words = words_of(label_entry.name());
  if (targets.count > 1 || std::ranges::count(words, "labels") + std::ranges::count(words, "label") > 0)
    samples.label_name = "label";
  const auto read = [&] { return read_labels(values, type, count, samples.label_location); };
  samples.labels = values.size > 8 * count ? context.group.from_rank_0(read) : read();  // One-hot rows are long.
  return samples;
}

/// How many labels an array has; 0 if it cannot be read, which does not matter to a prediction.
std::int64_t count_labels(const OpenContext& context, const Entry& entry, const Shape& images) {
  try {
    const ArrayFile labels(context, entry);
    return labels.header().shape[label_axis(labels, images)];
  } catch (const InputError&) {
    return 0;
  }
}

/// The weights' input shows which axis has the samples. If they do not record it, the number of any labels does.
Samples open_unlabelled(OpenContext& context, const Entry& entry, const Entry* labels) {
  ArrayFile images(context, entry);
  require_samples(images, context);
  const Shape& shape = images.header().shape;
  const std::int64_t count =
      labels != nullptr && !context.weights_spec.size ? count_labels(context, *labels, shape) : 0;
  const std::size_t axis = sample_axis(images, context, [&](std::size_t each) {
    return count > 0 ? shape[each] == count : fits_weights(without_axis(shape, each), context.weights_spec);
  });
  Samples samples = open_inputs(context, images, axis);
  samples.unlabelled_count = shape[axis];
  return samples;
}

}  // namespace

Samples open_arrays(OpenContext& context, const Split& split) {
  std::vector<Samples> pieces;
  pieces.reserve(split.files.size());
  for (std::size_t index = 0; index < split.files.size(); ++index) {
    const Entry* labels = split.labels.empty() ? nullptr : &split.labels[index];
    pieces.push_back(context.options.is_for_prediction ? open_unlabelled(context, split.files[index], labels)
                                                       : open_pair(context, split.files[index], split.labels[index]));
  }
  Samples samples = concatenate(std::move(pieces));
  context.has_applied_inputs = order_array_columns(context, samples);
  return samples;
}

}  // namespace ringfuse::data
