#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cstring>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/value_encoding.hpp>
#include <ringfuse/core/half.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::data {
namespace {

using NumberKind = io::ElementType::Kind;

struct StoredHalf {
  std::uint16_t bits;
  explicit operator double() const { return fp16_to_float(bits); }
};

template <class Number>
void widen(const std::byte* first, std::int64_t stride, std::span<double> values) {
  const auto number_at = [first](std::size_t index) {
    Number number;
    std::memcpy(&number, first + index * sizeof number, sizeof number);
    return static_cast<double>(number);
  };
  if (stride == 1) {
    for (std::size_t at = 0; at < values.size(); ++at) values[at] = number_at(at);
  } else {
    for (std::size_t at = 0; at < values.size(); ++at) values[at] = number_at(at * stride);
  }
}

/// 0 to 3, for 1 to 8 bytes.
int width_of(const io::ElementType& type) { return std::countr_zero(static_cast<std::uint64_t>(type.bytes)); }

auto widener_for(const io::ElementType& type) {
  constexpr std::array naturals{widen<std::uint8_t>, widen<std::uint16_t>, widen<std::uint32_t>, widen<std::uint64_t>};
  constexpr std::array integers{widen<std::int8_t>, widen<std::int16_t>, widen<std::int32_t>, widen<std::int64_t>};
  constexpr std::array reals{widen<StoredHalf>, widen<float>, widen<double>};
  if (type.kind == NumberKind::real) return reals.at(width_of(type) - 1);
  return (type.kind == NumberKind::integer ? integers : naturals).at(width_of(type));
}

/// What NetCDF writes into values that were never set.
double default_fill(const io::ElementType& type) {
  if (type.kind == NumberKind::real) return 0x1.Ep122;
  constexpr std::array naturals{255.0, 65535.0, 4294967295.0, 0x1p64};
  constexpr std::array integers{-127.0, -32767.0, -2147483647.0, -0x1p63};
  return (type.kind == NumberKind::integer ? integers : naturals).at(width_of(type));
}

class EncodingReader {
 public:
  EncodingReader(const io::Hdf5Dataset& dataset, const std::string& name)
      : dataset_(dataset), name_(name), found_{dataset.type} {}

  ValueEncoding read() && {
    const std::string is_unsigned = io::lower_case(dataset_.text("_Unsigned"));
    if (is_unsigned == "true" && found_.type.kind == NumberKind::integer) found_.type.kind = NumberKind::natural;
    if (is_unsigned == "false" && found_.type.kind == NumberKind::natural) found_.type.kind = NumberKind::integer;
    found_.scale = number("scale_factor").value_or(1);
    found_.offset = number("add_offset").value_or(0);
    if (!std::isfinite(found_.scale) || found_.scale == 0) reject("scale_factor", "a finite number other than 0");
    if (!std::isfinite(found_.offset)) reject("add_offset", "a finite number");
    read_missing();
    read_range();
    return std::move(found_);
  }

 private:
  [[noreturn]] void reject(std::string_view key, std::string_view wanted) const {
    io::reject(name_, fmt::format("has a {} that is not {}. Correct that attribute, or remove it", key, wanted));
  }

  std::vector<double> numbers(std::string_view key) const {
    const io::Hdf5Attribute* attribute = dataset_.attribute(key);
    if (attribute == nullptr) return {};
    if (attribute->type.is_text()) {
      const std::string text = io::lower_case(io::trimmed(attribute->bytes));
      if (io::means_missing(text)) return {};
      if (const std::optional<double> value = io::to_number(text)) return {*value};
      reject(key, "a number");
    }
    std::vector<double> values;
    for (std::size_t at = 0; at < attribute->bytes.size(); at += attribute->type.bytes)
      values.push_back(attribute->type.number_at(reinterpret_cast<const std::byte*>(&attribute->bytes[at])));
    return values;
  }

  std::optional<double> number(std::string_view key) const {
    const std::vector<double> values = numbers(key);
    if (values.size() > 1) reject(key, "one number");
    return values.empty() ? std::nullopt : std::optional(values[0]);
  }

  /// The number as it reads once it is stored: an attribute in fp64 may describe data in fp32.
  double as_stored(double value) const {
    const io::ElementType& type = found_.type;
    if (type.kind == NumberKind::real) {
      if (type.bytes == 8 || !(std::abs(value) <= FLT_MAX)) return value;
      const auto narrow = static_cast<float>(value);
      return type.bytes == 4 ? narrow : fp16_to_float(float_to_fp16(narrow));
    }
    const double all = std::ldexp(1, 8 * static_cast<int>(type.bytes));
    if (type.kind == dataset_.type.kind) return value;
    if (type.kind == NumberKind::natural) return value < 0 ? value + all : value;
    return value >= all / 2 ? value - all : value;
  }

  void read_missing() {
    std::vector<double> marks = numbers("_FillValue");
    // Bytes and unsigned numbers need their whole range, as NetCDF's guide says for bytes. Integers in other HDF5 files
    // have no default.
    const io::ElementType& type = dataset_.type;
    const bool has_default =
        type.kind == NumberKind::real ? type.bytes > 2 : dataset_.is_netcdf && type.bytes > 1 && type == found_.type;
    if (marks.empty() && has_default) marks.push_back(default_fill(type));
    // Many writers declare HDF5's own default of 0, which is an ordinary value.
    const double declared = dataset_.fill.value_or(0);
    if (declared != 0 && !(dataset_.is_netcdf && declared == default_fill(type))) marks.push_back(declared);
    std::ranges::copy(numbers("missing_value"), std::back_inserter(marks));
    for (const double mark : marks) {
      if (!std::isnan(mark) && std::ranges::count(found_.missing, as_stored(mark)) == 0)
        found_.missing.push_back(as_stored(mark));
    }
  }

  void read_range() {
    const std::vector<double> range = numbers("valid_range");
    if (!range.empty() && range.size() != 2) reject("valid_range", "two numbers");
    for (const bool is_low : {true, false}) {
      const char* key = !range.empty() ? "valid_range" : is_low ? "valid_min" : "valid_max";
      const std::optional<double> bound = range.empty() ? number(key) : range[is_low ? 0 : 1];
      if (!bound || std::isnan(*bound)) continue;
      // Floats beside packed integers are in the unpacked units, as in NOAA's reanalyses.
      if (found_.is_packed() && found_.type.kind != NumberKind::real &&
          dataset_.attribute(key)->type.kind == NumberKind::real) {
        (is_low == (found_.scale > 0) ? found_.least : found_.most) =
            std::round((*bound - found_.offset) / found_.scale);
      } else {
        (is_low ? found_.least : found_.most) = as_stored(*bound);
      }
    }
    if (found_.least > found_.most) reject("valid range", "from low to high");
  }

  const io::Hdf5Dataset& dataset_;
  const std::string& name_;
  ValueEncoding found_;
};

}  // namespace

void ValueEncoding::swap_bytes(std::span<std::byte> stored) const {
  if (type.is_big_endian == (std::endian::native == std::endian::big)) return;
  for (auto number = stored.begin(); number < stored.end(); number += type.bytes)
    std::reverse(number, number + type.bytes);
}

bool ValueEncoding::decode(const std::byte* first, std::int64_t stride, std::span<double> values) const {
  widener_for(type)(first, stride, values);
  for (std::size_t each = 1; each < missing.size(); ++each) std::ranges::replace(values, missing[each], NAN);
  std::int64_t infinite = 0;
  cpu::vectorized(cpu::best_simd(), [&, mark = missing.empty() ? NAN : missing[0], low = least, high = most,
                                     factor = scale, shift = offset] {
    std::int64_t count = 0;
    for (double& x : values) {
      const int is_missing = static_cast<int>(x == mark) | static_cast<int>(x < low) | static_cast<int>(x > high);
      x = is_missing != 0 ? NAN : x * factor + shift;
      count += std::abs(x) > DBL_MAX ? 1 : 0;
    }
    infinite = count;
  });
  return infinite == 0;
}

std::string ValueEncoding::describe() const {
  std::vector<std::string> parts;
  if (is_packed()) parts.push_back(fmt::format("stored value * {:g} + {:g}", scale, offset));
  std::vector<double> marks = missing;
  if (type.kind == NumberKind::real) std::erase(marks, default_fill(type));  // No real value is that.
  if (!marks.empty()) parts.push_back(fmt::format("missing if stored as {:g}", fmt::join(marks, " or ")));
  if (std::isfinite(least) || std::isfinite(most))
    parts.push_back(fmt::format("missing if stored outside [{:g}, {:g}]", least, most));
  return fmt::format("{}", fmt::join(parts, ", "));
}

ValueEncoding encoding_of(const io::Hdf5Dataset& dataset, const std::string& name) {
  return dataset.type.is_text() ? ValueEncoding{dataset.type} : EncodingReader(dataset, name).read();
}

}  // namespace ringfuse::data
