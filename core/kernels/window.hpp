#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/norm.hpp>
#include <ringfuse/core/window.hpp>

// Kernels that slide a window over [batch, depth, height, width, channels]. With fewer spatial axes, the first ones
// have a length of 1. Along an axis, a position is an index of the input, a place one of the output, and a tap one of
// the window.

namespace ringfuse::kernels {

template <class Axis>
struct Geometry {
  std::int64_t batch = 0;
  std::int64_t channels = 0;
  Axis depth{};
  Axis height{};
  Axis width{};

  RINGFUSE_FORMULA std::int64_t in_pixels() const { return depth.length * height.length * width.length; }
  RINGFUSE_FORMULA std::int64_t out_pixels() const { return depth.places * height.places * width.places; }
  RINGFUSE_FORMULA std::int64_t taps() const { return depth.size * height.size * width.size; }
};

struct WindowAxis {
  std::int64_t length = 1;  ///< Of the input.
  std::int64_t places = 1;
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;

  bool operator==(const WindowAxis&) const = default;

  RINGFUSE_FORMULA std::int64_t span() const { return dilation * (size - 1) + 1; }

  /// Whether the window moves one position at a time, has no gaps, and never lies wholly in the padding.
  bool is_plain() const {
    return stride == 1 && dilation == 1 && padding < size && places == length + 2 * padding - size + 1;
  }

  /// Calls `visit(position, tap)` for each tap of a place's window that is not in the padding.
  template <class Index, class Visit>
  RINGFUSE_FORMULA void for_each_position(Index place, const Visit& visit) const {
    for (Index tap = 0, position = place * Index(stride) - Index(padding); tap < Index(size);
         ++tap, position += Index(dilation)) {
      if (position >= 0 && position < Index(length)) visit(position, tap);
    }
  }

  /// Calls `visit(place, tap)` for each window that has a tap at this position.
  template <class Index, class Visit>
  RINGFUSE_FORMULA void for_each_place(Index position, const Visit& visit) const {
    const Index padded = position + Index(padding);
    const Index first = padded < Index(span()) ? 0 : (padded - Index(span())) / Index(stride) + 1;
    for (Index place = first; place < Index(places) && place * Index(stride) <= padded; ++place) {
      const Index offset = padded - place * Index(stride);
      const Index tap = dilation == 1 ? offset : offset / Index(dilation);
      if (tap * Index(dilation) == offset) visit(place, tap);
    }
  }
};

using WindowGeometry = Geometry<WindowAxis>;

/// Cross-correlation, accumulated in fp32. The weight is [filters, taps, channels / groups]. What is read shares a
/// type; what is written has that type or is fp32. A transposed convolution is the same with input and output swapped.
struct Convolution {
  enum class Pass : std::uint8_t {
    forward,          ///< Writes `output`, from `input`, `weight` and `bias`.
    input_gradient,   ///< Writes `input`, from `output`, `weight` and `bias`, which then has a value for each channel.
    weight_gradient,  ///< Writes `weight` and `bias`, from the gradient in `output` and from `input`.
  };

  Pass pass = Pass::forward;
  WindowGeometry images;
  std::int64_t filters = 0;
  std::int64_t groups = 1;
  Operand input{};
  Operand weight{};
  Operand output{};
  Operand bias{};     ///< Optional.
  bool relu = false;  ///< Forward only.

  std::int64_t weight_size() const { return filters * images.taps() * (images.channels / groups); }
  double flops() const {
    return 2 * static_cast<double>(images.batch * images.out_pixels()) * static_cast<double>(weight_size());
  }

  /// The axes as the libraries take them: two, unless the depth matters.
  std::vector<WindowAxis> axes() const {
    if (images.depth == WindowAxis()) return {images.height, images.width};
    return {images.depth, images.height, images.width};
  }

  /// With plain axes, the input's gradient is a convolution of the output's, with the window turned around. This gives
  /// that one's sizes and images; the pass and the weight's layout stay. Other passes are returned as they are.
  Convolution as_forward() const {
    Convolution conv = *this;
    if (pass != Pass::input_gradient) return conv;
    for (WindowAxis* axis : {&conv.images.depth, &conv.images.height, &conv.images.width}) {
      std::swap(axis->length, axis->places);
      axis->padding = axis->size - 1 - axis->padding;
    }
    std::swap(conv.images.channels, conv.filters);
    std::swap(conv.input, conv.output);
    return conv;
  }

  /// The pass and all sizes: with the types, they identify a library's plan.
  using Key = std::array<std::int64_t, 20>;
  Key key() const {
    Key key{static_cast<std::int64_t>(pass), images.batch, images.channels, filters, groups};
    std::size_t next = 5;
    for (const WindowAxis& axis : {images.depth, images.height, images.width}) {
      for (const std::int64_t each : {axis.length, axis.size, axis.stride, axis.padding, axis.dilation})
        key[next++] = each;
    }
    return key;
  }
};

/// Max pooling. `choice` has the output's shape, and receives the tap of each maximum, counted in row-major order. It
/// is uint8 or fp32. Where ReLU zeroes the maximum it receives the number of taps, so that no input gets a gradient.
struct MaxPool {
  WindowGeometry images;
  Operand input;
  Operand output;
  Operand choice;
  bool relu = false;
  ChannelStats stats{};  ///< Optional; the input is normalised with these as it is read.

  /// The first of equal values wins, and NaN beats everything.
  static RINGFUSE_FORMULA bool beats(float candidate, float best) { return !(candidate <= best) && best == best; }
};

struct MaxPoolGradient {
  WindowGeometry images;
  Operand output_gradient;
  Operand choice;
  Operand input_gradient;
};

/// Makes each place a weighted sum of neighbouring positions, by PyTorch's rules. The defaults copy a single value.
struct ResampleAxis : WindowAxis {
  enum class Rule : std::uint8_t {
    average,         ///< Of the window's positions.
    padded_average,  ///< Counts the padding as zeros.
    adaptive,        ///< The average of an equal share of the axis.
    nearest,
    linear,
  };

  Rule rule = Rule::nearest;
  double scale = 1;   ///< For the last two rules: the positions for each place,
  double centre = 0;  ///< and where a pixel's value lies in it.

  /// The positions from `first` up to `end`. Neither bound falls as the place grows.
  struct Terms {
    std::int64_t first;
    std::int64_t end;
    float first_weight;
    float other_weight;

    RINGFUSE_FORMULA float weight(std::int64_t position) const {
      return position == first ? first_weight : other_weight;
    }
  };

  RINGFUSE_FORMULA Terms terms(std::int64_t place) const {
    const double scaled = (static_cast<double>(place) + centre) * scale;
    if (rule == Rule::nearest) {
      const std::int64_t first = at_most(static_cast<std::int64_t>(static_cast<float>(scaled)), length - 1);
      return {first, first + 1, 1, 0};
    }
    if (rule == Rule::linear) {
      const double exact = scaled < centre ? 0 : scaled - centre;
      const auto first = static_cast<std::int64_t>(exact);
      if (first >= length - 1) return {length - 1, length, 1, 0};
      const double share = exact - static_cast<double>(first);
      return {first, first + 2, static_cast<float>(1 - share), static_cast<float>(share)};
    }
    const bool is_adaptive = rule == Rule::adaptive;
    const std::int64_t start = is_adaptive ? place * length / places : place * stride - padding;
    const std::int64_t stop =
        is_adaptive ? ((place + 1) * length + places - 1) / places : at_most(start + size, length + padding);
    const std::int64_t first = start < 0 ? 0 : start;
    const std::int64_t end = at_most(stop, length);
    const float weight = 1 / static_cast<float>(rule == Rule::padded_average ? stop - start : end - first);
    return {first, end, weight, weight};
  }

  /// Calls `visit(source, weight)` for each position in the sum of the place `index`. For the gradient, it visits each
  /// place whose sum has the position `index`.
  template <class Visit>
  RINGFUSE_FORMULA void for_each_source(std::int64_t index, bool is_gradient, const Visit& visit) const {
    Terms sum = terms(is_gradient ? 0 : index);
    std::int64_t source = is_gradient ? first_place_past(index) : sum.first;
    for (const std::int64_t end = is_gradient ? places : sum.end; source < end; ++source) {
      if (is_gradient) sum = terms(source);
      if (is_gradient && sum.first > index) return;
      visit(source, sum.weight(is_gradient ? index : source));
    }
  }

 private:
  static RINGFUSE_FORMULA std::int64_t at_most(std::int64_t value, std::int64_t limit) {
    return value < limit ? value : limit;
  }

  /// The first place whose terms end past this position, found by walking from an estimate.
  RINGFUSE_FORMULA std::int64_t first_place_past(std::int64_t position) const {
    std::int64_t place = position * places / length;
    while (place > 0 && terms(place - 1).end > position) --place;
    while (place < places && terms(place).end <= position) ++place;
    return place;
  }
};

/// Average pooling and interpolation. With `is_gradient`, `from` is the output's gradient and `to` the input's.
struct Resample {
  Geometry<ResampleAxis> images;
  Operand from;
  Operand to;
  bool is_gradient = false;

  RINGFUSE_FORMULA std::int64_t from_length(const ResampleAxis& axis) const {
    return is_gradient ? axis.places : axis.length;
  }
  RINGFUSE_FORMULA std::int64_t to_length(const ResampleAxis& axis) const {
    return is_gradient ? axis.length : axis.places;
  }
};

/// The mean of each channel of each image: [batch, pixels, channels] to [batch, channels].
struct MeanPool {
  std::int64_t batch = 0;
  std::int64_t pixels = 0;
  std::int64_t channels = 0;
  Operand images;
  Operand means;
};

/// Writes the gradient in `pool.images` from that in `pool.means`.
struct MeanPoolGradient {
  MeanPool pool;
};

using WindowKernels = List<Convolution, MaxPool, MaxPoolGradient, Resample, MeanPool, MeanPoolGradient>;

}  // namespace ringfuse::kernels
