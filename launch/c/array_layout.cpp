#include <algorithm>
#include <numeric>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/c/arguments.hpp>
#include <ringfuse/core/data/field_spec.hpp>
#include <ringfuse/launch/c/array_layout.hpp>

namespace ringfuse::launch::c {
namespace {

Shape copy_shape(const std::int64_t* lengths, int dimensions, const char* name) {
  if (dimensions < 0 || dimensions > 64 || (dimensions > 0 && lengths == nullptr))
    throw InputError(fmt::format("the shape of the {} is invalid. Give 0 to 64 dimensions, and their lengths", name));
  return {lengths, lengths + dimensions};
}

DType type_of(const ringfuse_buffer& buffer, const char* name, bool has_labels) {
  if (buffer.type == (has_labels ? RINGFUSE_INT32 : RINGFUSE_FP32)) return has_labels ? DType::int32 : DType::fp32;
  if (buffer.type == (has_labels ? RINGFUSE_INT64 : RINGFUSE_FP64)) return has_labels ? DType::int64 : DType::fp64;
  throw InputError(fmt::format("the {} have the wrong type. Give {} of 32 or 64 bits{}", name,
                               has_labels ? "integers" : "reals", has_labels ? ", since the trainer has classes" : ""));
}

Shape strides_of(const ringfuse_buffer& buffer, bool is_fortran) {
  if (buffer.strides != nullptr) return {buffer.strides, buffer.strides + buffer.dimensions};
  Shape strides(buffer.dimensions);
  std::int64_t stride = 1;
  for (int step = 0; step < buffer.dimensions; ++step) {
    const int axis = is_fortran ? step : buffer.dimensions - 1 - step;
    strides[axis] = stride;
    stride *= buffer.shape[axis];
  }
  return strides;
}

void require_same_count(const HostArray& inputs, const HostArray& others, const char* name) {
  if (inputs.samples() == others.samples()) return;
  throw InputError(fmt::format("the inputs have {} samples, but the {} have {}. Give as many of both", inputs.samples(),
                               name, others.samples()));
}

}  // namespace

ArrayLayout::ArrayLayout(const ringfuse_trainer_options& options)
    : input_(copy_shape(options.input_shape, options.input_dimensions, "input")),
      output_(copy_shape(options.output_shape, options.output_dimensions, "output")),
      classes_(options.classes),
      channels_(options.channels),
      is_fortran_(options.is_fortran != 0) {
  if (output_.empty() == (classes_ == 0))
    throw InputError("a trainer needs either output_shape, for regression, or classes. Give one of the two");
  for (const auto& [name, shape] : {std::pair("input_shape", &input_), std::pair("output_shape", &output_)}) {
    if (shape == &output_ && shape->empty()) continue;
    if (shape->empty() || std::ranges::min(*shape) < 1)
      throw InputError(
          fmt::format("{} is {}. Give the shape of one sample, with lengths from 1", name, to_string(*shape)));
    if (shape->size() > 4)
      throw InputError(fmt::format("{} is {}. Give up to three dimensions of a grid, and one of variables", name,
                                   to_string(*shape)));
    if (std::accumulate(shape->begin(), shape->end(), 1.0, std::multiplies()) > data::max_field_values)
      throw InputError(
          fmt::format("{} is {}. A sample may have up to {} values", name, to_string(*shape), data::max_field_values));
    if (shape->size() == 1 || (channels_ >= RINGFUSE_CHANNELS_FIRST && channels_ <= RINGFUSE_CHANNELS_NONE)) continue;
    throw InputError(fmt::format(
        "{} is {}, and `channels` does not say which dimension has the variables. Set it to {}", name,
        to_string(*shape),
        is_fortran_ ? "ringfuse_channels_last for u(nx, ny, variables), ringfuse_channels_first for u(variables, nx, "
                      "ny), or ringfuse_channels_none for u(nx, ny)"
                    : "RINGFUSE_CHANNELS_FIRST for u[variables][ny][nx], RINGFUSE_CHANNELS_LAST for "
                      "u[ny][nx][variables], or RINGFUSE_CHANNELS_NONE for u[ny][nx]"));
  }
}

std::vector<int> ArrayLayout::axes_of(const Shape& sample) const {
  const int last = static_cast<int>(sample.size()) - 1;
  const int channel = last == 0 || channels_ == RINGFUSE_CHANNELS_FIRST ? 0
                      : channels_ == RINGFUSE_CHANNELS_LAST             ? last
                                                                        : -1;
  std::vector<int> axes(sample.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, channel);
  // Fortran's u(nx, ny) is C's u[ny][nx], as in the HDF5 and NetCDF files that either writes.
  if (is_fortran_) std::ranges::reverse(axes);
  axes.push_back(channel);
  return axes;
}

Shape ArrayLayout::channels_last(const Shape& sample) const {
  Shape shape;
  for (const int axis : axes_of(sample)) shape.push_back(axis < 0 ? 1 : sample[axis]);
  return shape;
}

SampleForm ArrayLayout::form() const {
  return {.input = channels_last(input_),
          .classes = classes_,
          .targets = output_.empty() ? 0 : element_count(output_),
          .output = output_.size() > 1 ? channels_last(output_) : Shape()};
}

HostArray ArrayLayout::view(const ringfuse_buffer* given, const char* name, const Shape& sample,
                            bool has_labels) const {
  const ringfuse_buffer& buffer = comm::c::required(given, name);
  if (buffer.gpu != -1)
    throw InputError(fmt::format("the {} are on GPU {}, but a trainer takes host memory. For that, set gpu to -1", name,
                                 buffer.gpu));
  const DType type = type_of(buffer, name, has_labels);
  const Shape shape = copy_shape(buffer.shape, buffer.dimensions, name);
  if (is_fortran_ && !shape.empty() && shape.back() == -1)
    throw InputError(fmt::format("the {} are an assumed-size array. Give its bounds, as in x(:, :n)", name));

  // The program's axis for each of ours; -1 for one of length 1 that it has left out.
  std::vector<int> axes = axes_of(sample);
  const bool is_batch = shape.size() == sample.size() + 1 &&
                        std::equal(sample.begin(), sample.end(), shape.begin() + (is_fortran_ ? 0 : 1));
  if (is_batch) {
    for (int& axis : axes) axis += axis >= 0 && !is_fortran_ ? 1 : 0;
    axes.insert(axes.begin(), is_fortran_ ? buffer.dimensions - 1 : 0);
  } else if (shape == sample) {
    axes.insert(axes.begin(), -1);
  } else if (sample == Shape{1} && shape.size() <= 1) {
    axes = {buffer.dimensions - 1, -1};
  } else {
    throw InputError(fmt::format("the {} have the shape {}, but the trainer was created for [{}{}{}]. Give that shape",
                                 name, to_string(shape), is_fortran_ ? "" : "samples, ", fmt::join(sample, ", "),
                                 is_fortran_ ? ", samples" : ""));
  }
  const std::int64_t count = axes[0] < 0 ? 1 : shape[axes[0]];
  if (count < 0 || count > max_elements / element_count(sample))
    throw InputError(fmt::format("the {} have {} samples. Give their number, from 0", name, count));
  if (count > 0 && (buffer.data == nullptr || reinterpret_cast<std::uintptr_t>(buffer.data) % size_of(type) != 0))
    throw InputError(fmt::format("the data of the {} is null, or not aligned for {}", name, name_of(type)));

  const Shape strides = strides_of(buffer, is_fortran_);
  HostArray array{buffer.data, type, {}, {}};
  for (const int axis : axes) {
    array.shape.push_back(axis < 0 ? 1 : shape[axis]);
    array.strides.push_back(axis < 0 ? 1 : strides[axis]);
  }
  array.name_of = [this, name, axes, shape](std::int64_t place) {
    Shape index(shape.size());
    for (const int axis : std::views::reverse(axes)) {
      if (axis < 0) continue;
      index[axis] = place % shape[axis] + (is_fortran_ ? 1 : 0);
      place /= shape[axis];
    }
    return is_fortran_ ? fmt::format("{}({})", name, fmt::join(index, ", "))
                       : fmt::format("{}[{}]", name, fmt::join(index, "]["));
  };
  return array;
}

HostArray ArrayLayout::inputs(const ringfuse_buffer* buffer) const { return view(buffer, "inputs", input_); }

HostSamples ArrayLayout::samples(const ringfuse_buffer* inputs, const ringfuse_buffer* targets) const {
  const bool has_labels = classes_ > 0;
  const char* name = has_labels ? "labels" : "targets";
  HostSamples samples{this->inputs(inputs), view(targets, name, has_labels ? Shape{1} : output_, has_labels),
                      is_fortran_ ? 1 : 0};
  require_same_count(samples.inputs, samples.targets, name);
  return samples;
}

HostArray ArrayLayout::outputs(const ringfuse_buffer* buffer, const HostArray& inputs) const {
  HostArray outputs = view(buffer, "outputs", classes_ > 0 ? Shape{classes_} : output_);
  require_same_count(inputs, outputs, "outputs");
  return outputs;
}

}  // namespace ringfuse::launch::c
