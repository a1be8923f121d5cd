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
  for (int pixel = 0; pixel < y.n * y.h * y.w; ++pixel) {
    for (int tap = 0; tap < w.h * w.w; ++tap) {
      const int in_y = pixel / y.w % y.h * problem.stride - problem.padding + tap / w.w;
      const int in_x = pixel % y.w * problem.stride - problem.padding + tap % w.w;
      if (in_y < 0 || in_y >= x.h || in_x < 0 || in_x >= x.w) continue;
      float* in = &values[input][x.at(pixel / y.w / y.h, in_y, in_x)];
      for (int filter = 0; filter < w.n; ++filter) {
        add_terms(written, in, &values[weight][w.at(filter, 0, tap)], values[output][y.at(0, 0, pixel) + filter], x.c);
      }
    }
  }
  for (std::size_t i = 0; i < values[written].size(); ++i) {
    write(const_cast<void*>(data[written]), x.type, i, values[written][i]);
  }
}

}  // namespace emulator::convolution
