#pragma once

#include <array>

#include "emulator/machine.hpp"

// The three passes of a convolution in NHWC, as plain loops.

namespace emulator::convolution {

struct Images {
  cudaDataType type;
  int n, c, h, w;

  std::size_t size() const { return std::size_t{1} * n * c * h * w; }
  std::size_t at(int image, int y, int x) const { return ((std::size_t{1} * image * h + y) * w + x) * c; }
};

enum Operand : std::uint8_t { input, weight, output };

struct Problem {
  std::array<Images, 3> shapes;
  int stride;
  int padding;
};

void convolve(const Problem& problem, const std::array<const void*, 3>& data, Operand written, bool tf32);

}  // namespace emulator::convolution
