#include <algorithm>
#include <cmath>
#include <cstring>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/half.hpp>
#include <ringfuse/launch/tools/bench/pattern.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t chunk_size = TestPattern::length * 4096;

/// Calls `use` with a value of the C++ type that stores `type`, and the conversions from and to double.
template <class Use>
void with_storage(DType type, const Use& use) {
  const auto plain = [&](auto stored) {
    using Stored = decltype(stored);
    // Integers wrap around, as their sums do.
    const auto narrow = [](double x) {
      return std::is_integral_v<Stored> ? static_cast<Stored>(static_cast<std::int64_t>(x)) : static_cast<Stored>(x);
    };
    use(stored, narrow, [](Stored x) { return static_cast<double>(x); });
  };
  if (type == DType::fp16)
    return use(
        std::uint16_t{}, [](double x) { return float_to_fp16(static_cast<float>(x)); }, fp16_to_float);
  if (type == DType::bf16)
    return use(
        std::uint16_t{}, [](double x) { return float_to_bf16(static_cast<float>(x)); }, bf16_to_float);
  if (type == DType::fp32) return plain(float{});
  if (type == DType::fp64) return plain(double{});
  if (type == DType::int8) return plain(std::int8_t{});
  if (type == DType::int16) return plain(std::int16_t{});
  if (type == DType::int32) return plain(std::int32_t{});
  if (type == DType::int64) return plain(std::int64_t{});
  plain(std::uint8_t{});
}

double value_at(DType type, const std::byte* place) {
  double value = 0;
  with_storage(type, [&](auto stored, auto /*narrow*/, auto widen) {
    std::memcpy(&stored, place, sizeof stored);
    value = widen(stored);
  });
  return value;
}

}  // namespace

TestPattern::TestPattern(DType type, const std::function<double(std::int64_t)>& value)
    : type_(type), bytes_((chunk_size + length) * size_of(type)) {
  with_storage(type, [&](auto stored, auto narrow, auto /*widen*/) {
    for (std::int64_t i = 0; i < length; ++i) {
      stored = narrow(value(i));
      std::memcpy(&bytes_[i * sizeof stored], &stored, sizeof stored);
    }
  });
  const std::int64_t period = length * size_of(type);
  for (std::int64_t start = period; start < std::ssize(bytes_); start += period)
    std::copy_n(bytes_.data(), period, &bytes_[start]);
}

void TestPattern::fill(const Tensor& tensor, std::int64_t shift) const {
  for (std::int64_t start = 0; start < tensor.size(); start += chunk_size) {
    const Tensor chunk = tensor.view(start, {std::min(chunk_size, tensor.size() - start)});
    tensor.stream().copy(chunk.data(), &bytes_[shift % length * size_of(type_)], chunk.bytes(),
                         Stream::Copy::to_device);
  }
  tensor.stream().synchronize();
}

void TestPattern::check(const Tensor& tensor, std::int64_t shift, double tolerance, const std::string& what) const {
  const std::byte* expected = &bytes_[shift % length * size_of(type_)];
  for (std::int64_t start = 0; start < tensor.size(); start += chunk_size) {
    const std::vector<std::byte> found = tensor.view(start, {std::min(chunk_size, tensor.size() - start)}).to_bytes();
    if (std::memcmp(found.data(), expected, found.size()) == 0) continue;
    for (std::int64_t offset = 0; offset < std::ssize(found); offset += size_of(type_)) {
      const double actual_value = value_at(type_, &found[offset]);
      const double expected_value = value_at(type_, expected + offset);
      if (std::abs(actual_value - expected_value) <= tolerance * std::abs(expected_value)) continue;
      throw Error(fmt::format("{} is wrong: element {} is {}, not {}. Check the memory, the devices and the network",
                              what, start + offset / size_of(type_), actual_value, expected_value));
    }
  }
}

double rounding_tolerance(DType wire, int ranks) {
  if (ranks <= 2 || size_of(wire) != 2 || is_integer(wire)) return 0;
  return ranks * (wire == DType::fp16 ? 0x1p-11 : 0x1p-8);
}

}  // namespace ringfuse::launch
