#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/fixed_size_records.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::data {
namespace {

std::string choose_axes(const FixedSizeRecords& records, const OpenContext& context) {
  const Shape& shape = records.shape;
  if (shape.size() == 1) return "C";
  if (const std::string stated = stated_axes(context, shape.size() + 1); !stated.empty() && !records.has_fixed_axes) {
    std::string axes = stated;
    std::erase(axes, 'N');
    if (axes.size() == shape.size()) return axes;
    io::reject(records.values.name,
               fmt::format("has samples of {}, which --axes {} does not fit. Give a letter for each axis",
                           to_string(shape), stated));
  }
  if (!records.axes.empty()) return records.axes;
  if (shape.size() == 2) return "HW";
  constexpr std::int64_t usual_channels = 4;
  if ((shape[0] <= usual_channels) != (shape[2] <= usual_channels)) return shape[0] <= usual_channels ? "CHW" : "HWC";
  if (shape[0] != shape[2] && shape[1] == std::max(shape[0], shape[2])) return shape[0] < shape[2] ? "CHW" : "HWC";
  io::reject(records.values.name,
             fmt::format("has samples of {}, whose channels could be first or last. Pass --axes NCHW or NHWC",
                         to_string(shape)));
}

/// Reads a sample, and puts its values in the order of height, width and channels.
class Reader {
 public:
  Reader(FixedSizeRecords records, SampleLocator location)
      : records_(std::move(records)), location_(std::move(location)) {
    std::int64_t stride = 1;
    for (std::size_t step = 0; step < records_.shape.size(); ++step) {
      const std::size_t stored = records_.is_reversed ? step : records_.shape.size() - 1 - step;
      const std::size_t axis = records_.axes[stored] == 'H' ? 0 : records_.axes[stored] == 'W' ? 1 : 2;
      shape_[axis] = records_.shape[stored];
      strides_.at(axis) = stride;
      stride *= shape_[axis];
    }
    count_ = stride;
    const std::array<std::int64_t, 3> natural{shape_[1] * shape_[2], shape_[2], 1};
    for (std::size_t axis = 0; axis < 3; ++axis)
      is_in_order_ = is_in_order_ && (shape_[axis] == 1 || strides_.at(axis) == natural.at(axis));
  }

  const Shape& shape() const { return shape_; }

  std::span<const std::uint8_t> operator()(std::int64_t sample, Buffer& scratch) const {
    const io::ElementType& type = records_.type;
    const std::int64_t stored_bytes = count_ * type.bytes;
    const std::int64_t bytes = count_ * (type.is_byte() ? 1 : 8);
    const bool is_ready = is_in_order_ && (type.is_byte() || is_native_real(8));
    scratch.resize(is_ready ? bytes : bytes + stored_bytes);
    const std::span stored = std::as_writable_bytes(std::span(scratch)).last(stored_bytes);
    records_.values.read(sample * (stored_bytes + records_.gap), stored);
    auto* doubles = reinterpret_cast<double*>(scratch.data());
    std::int64_t invalid_count = 0;
    if (type.is_byte()) {
      if (!is_ready) arrange(scratch.data(), [&](std::int64_t at) { return static_cast<std::uint8_t>(stored[at]); });
    } else {
      const auto* floats = reinterpret_cast<const float*>(stored.data());
      if (!is_ready && !is_native_real(4))
        arrange(doubles, [&](std::int64_t at) { return type.number_at(&stored[at * type.bytes]); });
      cpu::vectorized(cpu::best_simd(), [&] {
        if (is_native_real(4)) arrange(doubles, [floats](std::int64_t at) { return floats[at]; });
        // Counting vectorises, and searching does not.
        invalid_count = std::count_if(doubles, doubles + count_, [](double x) { return !(std::abs(x) <= DBL_MAX); });
      });
    }
    if (invalid_count > 0) reject_invalid(sample, doubles);
    return {scratch.data(), static_cast<std::size_t>(bytes)};
  }

 private:
  [[noreturn]] void reject_invalid(std::int64_t sample, const double* values) const {
    const std::int64_t at = std::find_if(values, values + count_, [](double x) { return !std::isfinite(x); }) - values;
    const std::string place = records_.shape.size() == 1
                                  ? fmt::format("column {}", at)
                                  : fmt::format("row {}, column {}, channel {}", at / shape_[2] / shape_[1],
                                                at / shape_[2] % shape_[1], at % shape_[2]);
    io::reject(location_(sample),
               fmt::format("holds NaN or infinity in {}. Replace it, or leave the sample out", place));
  }

  bool is_native_real(std::int64_t bytes) const {
    const io::ElementType& type = records_.type;
    return type.kind == io::ElementType::Kind::real && type.bytes == bytes &&
           type.is_big_endian == (std::endian::native == std::endian::big);
  }

  template <class Value, class ValueAt>
  void arrange(Value* out, const ValueAt& value_at) const {
    if (is_in_order_) {
      for (std::int64_t at = 0; at < count_; ++at) out[at] = value_at(at);
      return;
    }
    for (std::int64_t row = 0; row < shape_[0]; ++row) {
      for (std::int64_t column = 0; column < shape_[1]; ++column) {
        for (std::int64_t channel = 0; channel < shape_[2]; ++channel)
          *out++ = value_at(row * strides_[0] + column * strides_[1] + channel * strides_[2]);
      }
    }
  }

  FixedSizeRecords records_;
  SampleLocator location_;
  Shape shape_{1, 1, 1};
  std::array<std::int64_t, 3> strides_{};
  std::int64_t count_ = 0;
  bool is_in_order_ = true;
};

}  // namespace

void check_sample_size(const Shape& shape, const std::string& name) {
  const std::int64_t count = element_count(shape);
  if (count > 0 && count <= max_sample_values) return;
  io::reject(name, fmt::format("has samples of {}, but one must have from 1 to {} values. {}", to_string(shape),
                               max_sample_values, count > 0 ? "Scale the images down" : "Write it again"));
}

std::string stated_axes(const OpenContext& context, std::size_t dimensions) {
  const std::string& stated = context.options.axes;
  const auto is_order_of = [&](std::string_view letters) { return std::ranges::is_permutation(stated, letters); };
  if (!stated.empty() && !is_order_of("NHW") && !is_order_of("NHWC"))
    throw InputError(
        fmt::format("--axes {} is for fields. For images, give N, H, W and perhaps C, as in NCHW", stated));
  const std::string& weights_spec = context.weights_spec.axes;
  return context.options.axes.empty() && weights_spec.size() == dimensions ? weights_spec : context.options.axes;
}

Samples samples_in(FixedSizeRecords records, OpenContext& context, const SampleLocator& location) {
  check_sample_size(records.shape, records.values.name);
  const std::int64_t count = element_count(records.shape);
  const bool is_flat = std::ranges::max(records.shape) == count;
  Shape stated = context.options.sample_shape;
  if (stated.empty() && is_flat && element_count(context.weights_spec.sample_shape) == count)
    stated = context.weights_spec.sample_shape;
  if (!stated.empty() && element_count(stated) != count) {
    io::reject(
        records.values.name,
        is_flat
            ? fmt::format("has samples of {} values, but --sample-shape gives {}. Correct --sample-shape", count,
                          element_count(stated))
            : fmt::format("has samples of {}, and --sample-shape is for flat rows. To resize them, pass --image-size",
                          to_string(records.shape)));
  }
  if (is_flat && !stated.empty()) {
    context.resolved_spec.sample_shape = records.shape = stated;
    records.axes.clear();
    records.is_reversed = false;
  }
  records.axes = choose_axes(records, context);
  if (!records.has_fixed_axes && records.shape.size() > 1)
    context.resolved_spec.axes = stated_axes(context, records.shape.size() + 1);
  const Reader reader(records, location);
  return {.storage = records.type.is_byte() ? Samples::Storage::bytes : Samples::Storage::doubles,
          .shape = reader.shape(),
          .are_features = records.shape.size() == 1,
          .read = reader,
          .location = location,
          .label_location = location};
}

SampleLocator locate_by_index(const std::string& name) {
  return [name](std::int64_t sample) { return fmt::format("{}: sample {}", name, sample); };
}

}  // namespace ringfuse::data
