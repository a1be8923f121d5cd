#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include <ringfuse/core/cpu/vectors.hpp>

// Winograd's F(4, 3) along one axis: four outputs of a three-tap filter from six products. The points are 0, +-p, +-q
// and infinity. These p and q are exact in binary, and lose a quarter as much as the usual 1 and 2.

namespace ringfuse::cpu::winograd {

inline constexpr std::int64_t tile = 4;
inline constexpr std::int64_t points = 6;

inline constexpr float p = 11.0F / 16;
inline constexpr float q = 23.0F / 16;
inline constexpr float pp = p * p;
inline constexpr float qq = q * q;

// The reciprocal of the product of each point's distances from the others.
inline constexpr float scale_0 = 1 / (pp * qq);
inline constexpr float scale_p = 1 / (2 * pp * (pp - qq));
inline constexpr float scale_q = 1 / (2 * qq * (qq - pp));

template <std::size_t Inputs, std::size_t Outputs>
struct Transform {
  static constexpr std::size_t inputs = Inputs;
  static constexpr std::size_t outputs = Outputs;
};

/// Sets the values at a point and at its negative.
template <class V>
void set_pair(V* at, const V& even, const V& odd, float point) {
  at[0] = even + point * odd;
  at[1] = even - point * odd;
}

struct FromInput : Transform<6, 6> {
  template <class V>
  static void apply(const V* in, V* out) {
    out[0] = pp * qq * in[0] - (pp + qq) * in[2] + in[4];
    set_pair<V>(out + 1, in[4] - qq * in[2], in[3] - qq * in[1], p);
    set_pair<V>(out + 3, in[4] - pp * in[2], in[3] - pp * in[1], q);
    out[5] = pp * qq * in[1] - (pp + qq) * in[3] + in[5];
  }
};

struct FromFilter : Transform<3, 6> {
  template <class V>
  static void apply(const V* in, V* out) {
    out[0] = scale_0 * in[0];
    set_pair<V>(out + 1, scale_p * (in[0] + pp * in[2]), in[1], scale_p * p);
    set_pair<V>(out + 3, scale_q * (in[0] + qq * in[2]), in[1], scale_q * q);
    out[5] = in[2];
  }
};

struct ToOutput : Transform<6, 4> {
  template <class V>
  static void apply(const V* in, V* out) {
    const V even_p = in[1] + in[2];
    const V odd_p = in[1] - in[2];
    const V even_q = in[3] + in[4];
    const V odd_q = in[3] - in[4];
    out[0] = in[0] + even_p + even_q;
    out[1] = p * odd_p + q * odd_q;
    out[2] = pp * even_p + qq * even_q;
    out[3] = p * pp * odd_p + q * qq * odd_q + in[5];
  }
};

// The weight's gradient goes the other way, through the transposes of the last two.

struct FromOutput : Transform<4, 6> {
  template <class V>
  static void apply(const V* in, V* out) {
    out[0] = in[0];
    set_pair<V>(out + 1, in[0] + pp * in[2], in[1] + pp * in[3], p);
    set_pair<V>(out + 3, in[0] + qq * in[2], in[1] + qq * in[3], q);
    out[5] = in[3];
  }
};

struct ToFilter : Transform<6, 3> {
  template <class V>
  static void apply(const V* in, V* out) {
    const V even_p = scale_p * (in[1] + in[2]);
    const V even_q = scale_q * (in[3] + in[4]);
    out[0] = scale_0 * in[0] + even_p + even_q;
    out[1] = scale_p * p * (in[1] - in[2]) + scale_q * q * (in[3] - in[4]);
    out[2] = pp * even_p + qq * even_q + in[5];
  }
};

/// Rows that lie a stride apart.
template <class Value>
struct Rows {
  Value* first;
  std::int64_t stride;

  Value* operator[](std::size_t row) const { return first + static_cast<std::int64_t>(row) * stride; }
};

/// Transforms `count` columns, a multiple of the vector. `from[i]` and `to[i]` point to row i.
template <class Vector, class Rule, class From, class To>
void transform(const From from, const To to, std::int64_t count) {
  for (std::int64_t column = 0; column < count; column += lanes_of<Vector>) {
    Vector in[Rule::inputs];    // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute.
    Vector out[Rule::outputs];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 6
    for (std::size_t i = 0; i < Rule::inputs; ++i) std::memcpy(&in[i], from[i] + column, sizeof(Vector));
    Rule::apply(in, out);
#pragma GCC unroll 6
    for (std::size_t i = 0; i < Rule::outputs; ++i) std::memcpy(to[i] + column, &out[i], sizeof(Vector));
  }
}

}  // namespace ringfuse::cpu::winograd
