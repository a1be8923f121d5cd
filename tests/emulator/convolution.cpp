#include <vector>

#include "emulator/convolution.hpp"

namespace emulator::convolution {
namespace {

/// Adds one weight row's terms to the operand that is written. The row and the input pixel have `channels` values.
void add_terms(Operand written, float* in, float* row, float& out, int channels) {
  float sum = 0;
  const float upstream = out;
  if (written == output) {
#pragma omp simd reduction(+ : sum)
    for (int c = 0; c < channels; ++c) sum += in[c] * row[c];
    out += sum;
  }
  for (int c = 0; written == input && c < channels; ++c) in[c] += upstream * row[c];
  for (int c = 0; written == weight && c < channels; ++c) row[c] += upstream * in[c];
}

/// The input pixel under a tap of an output pixel's window; -1 in the padding.
int pixel_under(const Problem& problem, const PerAxis& place, const PerAxis& tap) {
  int pixel = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const int side = problem.shapes[input].sides[axis];
    const int position =
        place[axis] * problem.stride[axis] - problem.padding[axis] + tap[axis] * problem.dilation[axis];
    if (position < 0 || position >= side) return -1;
    pixel = pixel * side + position;
  }
  return pixel;
}

}  // namespace

void convolve(const Problem& problem, const std::array<const void*, 3>& data, Operand written, bool tf32) {
  std::array<std::vector<float>, 3> values;
  for (const Operand operand : {input, weight, output}) {
    values[operand].resize(problem.shapes[operand].size());
    for (std::size_t i = 0; operand != written && i < values[operand].size(); ++i) {
      values[operand][i] = read(data[operand], problem.shapes[operand].type, i);
      if (tf32) values[operand][i] = to_tf32(values[operand][i]);
    }
  }
  const auto& [x, w, y] = problem.shapes;
  const int filters_in_group = w.n / problem.groups();
  for (int pixel = 0; pixel < y.n * y.pixels(); ++pixel) {
    const PerAxis place = y.coordinates(pixel % y.pixels());
    for (int tap = 0; tap < w.pixels(); ++tap) {
      const int under = pixel_under(problem, place, w.coordinates(tap));
      if (under < 0) continue;
      float* in = &values[input][x.at(pixel / y.pixels(), under)];
      for (int filter = 0; filter < w.n; in += w.c) {
        for (const int end = filter + filters_in_group; filter < end; ++filter)
          add_terms(written, in, &values[weight][w.at(filter, tap)], values[output][y.at(0, pixel) + filter], w.c);
      }
    }
  }
  for (std::size_t i = 0; i < values[written].size(); ++i) {
    write(const_cast<void*>(data[written]), x.type, i, values[written][i]);
  }
}

}  // namespace emulator::convolution
