#pragma once

#include <array>

#include "emulator/machine.hpp"

// The three passes of a convolution in NDHWC, as plain loops. One in two dimensions has a depth of 1.

namespace emulator::convolution {

using PerAxis = std::array<int, 3>;

struct Images {
  cudaDataType type;
  int n, c;
  PerAxis sides;

  int pixels() const { return sides[0] * sides[1] * sides[2]; }
  std::size_t size() const { return std::size_t{1} * n * c * pixels(); }
  std::size_t at(int image, int pixel) const { return (std::size_t{1} * image * pixels() + pixel) * c; }
  PerAxis coordinates(int pixel) const {
    return {pixel / sides[2] / sides[1], pixel / sides[2] % sides[1], pixel % sides[2]};
  }
};

enum Operand : std::uint8_t { input, weight, output };

struct Problem {
  std::array<Images, 3> shapes;
  PerAxis stride;
  PerAxis padding;
  PerAxis dilation;

  int groups() const { return shapes[input].c / shapes[weight].c; }
};

void convolve(const Problem& problem, const std::array<const void*, 3>& data, Operand written, bool tf32);

}  // namespace emulator::convolution
