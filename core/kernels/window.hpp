#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/norm.hpp>
#include <ringfuse/core/window.hpp>

// Kernels that slide a square window over images. Images are [batch, height, width, channels].

namespace ringfuse::kernels {

using ringfuse::Window;

struct ImageGeometry {
  std::int64_t batch = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;
  Window window;

  RINGFUSE_FORMULA std::int64_t out_height() const { return window.places(height); }
  RINGFUSE_FORMULA std::int64_t out_width() const { return window.places(width); }
};

/// Cross-correlation, accumulated in fp32. The weight is [filters, size, size, channels]. What is read shares a type;
/// what is written has that type or is fp32.
struct Convolution {
  enum class Pass : std::uint8_t {
    forward,          ///< Writes `output`, from `input`, `weight` and `bias`.
    input_gradient,   ///< Writes `input`, from the gradient in `output` and from `weight`.
    weight_gradient,  ///< Writes `weight` and `bias`, from the gradient in `output` and from `input`.
  };

  Pass pass = Pass::forward;
  ImageGeometry images;
  std::int64_t filters = 0;
  Operand input;
  Operand weight;
  Operand output;
  Operand bias{};     ///< Optional.
  bool relu = false;  ///< Forward only.
};

/// Max pooling. `choice` has the output's shape, and receives each maximum's index in its window: row * size + column.
struct MaxPool {
  /// The choice when ReLU zeroes the maximum, so that no input gets a gradient.
  static constexpr std::uint8_t no_choice = 255;

  ImageGeometry images;
  Operand input;
  Operand output;
  std::uint8_t* choice = nullptr;
  bool relu = false;
  ChannelStats stats{};  ///< Optional; the input is normalised with these as it is read.

  /// The first of equal values wins, and NaN beats everything.
  static RINGFUSE_FORMULA bool beats(float candidate, float best) { return !(candidate <= best) && best == best; }
};

struct MaxPoolGradient {
  ImageGeometry images;
  Operand output_gradient;
  std::uint8_t* choice = nullptr;
  Operand input_gradient;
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

using WindowKernels = List<Convolution, MaxPool, MaxPoolGradient, MeanPool, MeanPoolGradient>;

}  // namespace ringfuse::kernels
