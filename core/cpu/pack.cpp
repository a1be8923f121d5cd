#include <algorithm>
#include <array>
#include <cstring>

#include <ringfuse/core/cpu/pack.hpp>
#include <ringfuse/core/half.hpp>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

// Whole vectors of eight words go through AVX2, which keeps up with memory. The last few terms may go word by word.

namespace ringfuse::cpu {
namespace {

/// The word at this place of a block, or zero outside it.
std::uint32_t word_at(const FactorBlock& block, Words words, std::int64_t term, std::int64_t place) {
  const auto bits_at = [&](std::int64_t depth) -> std::uint32_t {
    if (depth >= block.depth || place >= block.width) return 0;
    std::uint32_t bits = 0;
    const Operand value = block.part({depth, 1}, {place, 1}).first;
    if (value.type != DType::fp32) return *static_cast<const std::uint16_t*>(value.data);
    std::memcpy(&bits, value.data, sizeof bits);
    return bits;
  };
  if (words == Words::bf16_pairs) return bits_at(2 * term) | bits_at(2 * term + 1) << 16U;
  if (block.first.type == DType::fp16)
    return std::bit_cast<std::uint32_t>(fp16_to_float(static_cast<std::uint16_t>(bits_at(term))));
  return block.first.type == DType::bf16 ? bits_at(term) << 16U : bits_at(term);
}

/// Where eight neighbouring places of a block go: their words for one term lie together, `stride` from the next term's.
struct Octet {
  std::int64_t place;
  float* to;
  std::int64_t stride;
};

#if defined(__x86_64__)

// Each loads eight words. `size` is the bytes of a stored row that a word takes.

struct LoadWords {
  static constexpr std::int64_t size = 4;
  [[RINGFUSE_AVX2]] __m256 operator()(const char* from) const {
    return _mm256_loadu_ps(reinterpret_cast<const float*>(from));
  }
};

[[RINGFUSE_AVX2]] inline __m128i load_halves(const char* from) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
}

struct LoadFp16 {
  static constexpr std::int64_t size = 2;
  [[RINGFUSE_AVX2]] __m256 operator()(const char* from) const { return _mm256_cvtph_ps(load_halves(from)); }
};

struct LoadBf16 {
  static constexpr std::int64_t size = 2;
  [[RINGFUSE_AVX2]] __m256 operator()(const char* from) const {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(from)), 16));
  }
};

struct LoadPairsOfRows {
  static constexpr std::int64_t size = 2;
  std::int64_t row_bytes;
  [[RINGFUSE_AVX2]] __m256 operator()(const char* from) const {
    return _mm256_or_ps(_mm256_castsi256_ps(_mm256_cvtepu16_epi32(load_halves(from))), LoadBf16()(from + row_bytes));
  }
};

/// Transposes eight words of each of eight rows.
template <class Load>
[[RINGFUSE_AVX2]] inline void transpose_square(const std::array<const char*, 8>& rows, std::int64_t offset, Load load,
                                               float* to, std::int64_t to_stride) {
  __m256 quads[2][4];  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute.
#pragma GCC unroll 2
  for (std::size_t half = 0; half < 2; ++half) {
    auto& quad = quads[half];
    const __m256 first = load(rows[4 * half] + offset);
    const __m256 second = load(rows[4 * half + 1] + offset);
    const __m256 third = load(rows[4 * half + 2] + offset);
    const __m256 fourth = load(rows[4 * half + 3] + offset);
    const __m256 top_left = _mm256_unpacklo_ps(first, second);
    const __m256 top_right = _mm256_unpackhi_ps(first, second);
    const __m256 bottom_left = _mm256_unpacklo_ps(third, fourth);
    const __m256 bottom_right = _mm256_unpackhi_ps(third, fourth);
    quad[0] = _mm256_shuffle_ps(top_left, bottom_left, 0x44);
    quad[1] = _mm256_shuffle_ps(top_left, bottom_left, 0xEE);
    quad[2] = _mm256_shuffle_ps(top_right, bottom_right, 0x44);
    quad[3] = _mm256_shuffle_ps(top_right, bottom_right, 0xEE);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    _mm256_storeu_ps(to + i * to_stride, _mm256_permute2f128_ps(quads[0][i], quads[1][i], 0x20));
    _mm256_storeu_ps(to + (i + 4) * to_stride, _mm256_permute2f128_ps(quads[0][i], quads[1][i], 0x31));
  }
}

/// Returns the number of terms that it has written.
template <class Load, class OctetAt>
[[RINGFUSE_AVX2, gnu::flatten]] std::int64_t pack_vectors(const FactorBlock& block, Words words, std::int64_t octets,
                                                          OctetAt octet_at, Load load) {
  const char* first = static_cast<const char*>(block.first.data);
  const std::int64_t row_bytes = block.stride * size_of(block.first.type);
  const std::int64_t values_in_word = words == Words::floats ? 1 : 2;
  // Loads run on into the next stored rows, but must not pass the last.
  const std::int64_t overrun = block.depth_is_contiguous ? 0 : octet_at(octets - 1).place + 8 - block.width;
  const std::int64_t terms = (block.depth - (overrun > 0 ? divide_up(overrun, block.stride) : 0)) / values_in_word;
  if (terms < 8) return 0;
  if (block.depth_is_contiguous) {
    for (std::int64_t index = 0; index < octets; ++index) {
      const auto [place, to, stride] = octet_at(index);
      std::array<const char*, 8> rows{};
      for (int i = 0; i < 8; ++i) rows[i] = first + std::min(place + i, block.width - 1) * row_bytes;
      for (std::int64_t next = 0; next < terms; next += 8) {
        const std::int64_t term = std::min(next, terms - 8);
        transpose_square(rows, term * Load::size, load, to + term * stride, stride);
      }
    }
    return terms;
  }
  // Eight rows at a time: few enough for the processor's prefetcher, and for one set of the cache.
  const std::int64_t term_bytes = values_in_word * row_bytes;
  for (std::int64_t next = 0; next < terms; next += 8) {
    const std::int64_t term = std::min(next, terms - 8);
    for (std::int64_t index = 0; index < octets; ++index) {
      const auto [place, to, stride] = octet_at(index);
      const char* from = first + term * term_bytes + place * Load::size;
      float* out = to + term * stride;
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i, from += term_bytes, out += stride) _mm256_storeu_ps(out, load(from));
    }
  }
  return terms;
}

template <class OctetAt>
std::int64_t pack_vectors(const FactorBlock& block, Words words, std::int64_t octets, OctetAt octet_at) {
  const auto with = [&](auto load) { return pack_vectors(block, words, octets, octet_at, load); };
  if (words == Words::bf16_pairs && !block.depth_is_contiguous) return with(LoadPairsOfRows{2 * block.stride});
  if (words == Words::bf16_pairs || block.first.type == DType::fp32) return with(LoadWords());
  return block.first.type == DType::fp16 ? with(LoadFp16()) : with(LoadBf16());
}

/// The rows and the columns must be multiples of 8.
[[RINGFUSE_AVX2, gnu::flatten]] void transpose_avx2(const float* from, std::int64_t from_stride, float* to,
                                                    std::int64_t to_stride, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t top = 0; top < rows; top += 8) {
    std::array<const char*, 8> eight{};
    for (int i = 0; i < 8; ++i) eight[i] = reinterpret_cast<const char*>(from + (top + i) * from_stride);
    for (std::int64_t left = 0; left < columns; left += 8)
      transpose_square(eight, left * LoadWords::size, LoadWords(), to + left * to_stride + top, to_stride);
  }
}

#endif

template <class OctetAt>
void pack_octets([[maybe_unused]] Simd simd, Words words, const FactorBlock& block, std::int64_t octets,
                 OctetAt octet_at) {
  std::int64_t done = 0;
#if defined(__x86_64__)
  if (simd != Simd::portable) done = pack_vectors(block, words, octets, octet_at);
#endif
  const std::int64_t terms = depth_in(words, block.depth);
  for (std::int64_t index = 0; index < octets; ++index) {
    const auto [place, to, stride] = octet_at(index);
    const std::int64_t used = std::clamp<std::int64_t>(block.width - place, 0, 8);
    for (std::int64_t term = done; term < terms; ++term) {
      std::array<std::uint32_t, 8> row{};
      for (std::int64_t i = 0; i < used; ++i) row[i] = word_at(block, words, term, place + i);
      std::memcpy(to + term * stride, row.data(), sizeof row);
    }
  }
}

}  // namespace

void pack_panels(Simd simd, Words words, const FactorBlock& block, float* to) {
  const std::int64_t terms = depth_in(words, block.depth);
  const std::int64_t columns = round_up(block.width, column_multiple);
  const std::int64_t widest = panel_width(simd);
  pack_octets(simd, words, block, columns / 8, [=](std::int64_t index) {
    // The widths are powers of two, and fall.
    const std::int64_t place = 8 * index;
    std::int64_t width = widest;
    while ((place & -width) + width > columns) width /= 2;
    return Octet{place, to + (place & -width) * terms + (place & (width - 1)), width};
  });
}

void pack_strips(Simd simd, Words words, const FactorBlock& block, float* to) {
  const std::int64_t size = depth_in(words, block.depth) * strip_stride;
  pack_octets(simd, words, block, divide_up(block.width, strip_rows), [=](std::int64_t strip) {
    return Octet{strip * strip_rows, to + strip * size, strip_stride};
  });
}

void transpose_floats([[maybe_unused]] Simd simd, const float* from, std::int64_t from_stride, float* to,
                      std::int64_t to_stride, std::int64_t rows, std::int64_t columns) {
  std::int64_t done_rows = 0;
  std::int64_t done_columns = 0;
#if defined(__x86_64__)
  if (simd != Simd::portable) {
    done_rows = rows - rows % 8;
    done_columns = columns - columns % 8;
    transpose_avx2(from, from_stride, to, to_stride, done_rows, done_columns);
  }
#endif
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = r < done_rows ? done_columns : 0; c < columns; ++c)
      to[c * to_stride + r] = from[r * from_stride + c];
  }
}

}  // namespace ringfuse::cpu
