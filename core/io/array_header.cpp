#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/half.hpp>
#include <ringfuse/core/io/array_header.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::io {
namespace {

using Kind = ElementType::Kind;

constexpr std::size_t max_dimensions = 4;

std::uint64_t bits_at(const void* position, std::int64_t bytes, bool is_big_endian) {
  std::uint64_t bits = 0;
  for (std::int64_t index = 0; index < bytes; ++index)
    bits = bits << 8U | static_cast<const std::uint8_t*>(position)[is_big_endian ? index : bytes - 1 - index];
  return bits;
}

std::string read_exactly(const Source& source, std::size_t count, const std::string& name) {
  std::string bytes = read_up_to(source, count);
  if (bytes.size() < count) reject_damaged(name, "is truncated: it ends inside its header");
  return bytes;
}

ArrayHeader checked(ArrayHeader header, const std::string& name) {
  auto bytes = static_cast<double>(header.type.bytes);
  for (const std::int64_t size : header.shape) bytes *= static_cast<double>(std::max<std::int64_t>(size, 1));
  if (bytes < static_cast<double>(max_elements)) return header;
  reject_damaged(name, fmt::format("is truncated: its header announces {} values, but it holds far fewer",
                                   to_string(header.shape)));
}

/// What follows a key in the Python dictionary that is a .npy header.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  return colon == std::string_view::npos ? "" : trimmed(dictionary.substr(colon + 1));
}

std::optional<std::int64_t> consume_count(std::string_view& text) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || count < 0) return std::nullopt;
  text.remove_prefix(end - text.data());
  return count;
}

std::optional<Shape> parse_shape(std::string_view text) {
  if (!text.starts_with('(')) return std::nullopt;
  Shape shape;
  for (text = trimmed(text.substr(1)); !text.starts_with(')');) {
    const std::optional<std::int64_t> size = consume_count(text);
    if (!size) return std::nullopt;
    shape.push_back(*size);
    text.remove_prefix(std::min(text.find_first_not_of("L, "), text.size()));  // Python 2 wrote 28L.
  }
  return shape;
}

/// As in '<f4'.
ElementType parse_type(std::string_view text, const std::string& name) {
  if (text.starts_with('['))
    reject(name, "holds records with named fields. Save the images and the labels as two arrays");
  if (text.size() < 3) reject_damaged(name, "is damaged: its header names no type");
  const std::string_view spelling = text.substr(1, text.find(text[0], 1) - 1);
  if (text[2] == 'O') {
    reject(name,
           "holds pickled Python objects, which are never loaded. Save an array of numbers, as numpy.stack makes");
  }
  const std::size_t kind = std::string_view("uifbSU").find(text[2]);
  std::string_view rest = text.substr(3);
  const std::int64_t size = consume_count(rest).value_or(0);
  const ElementType type{static_cast<Kind>(kind), std::min<std::int64_t>(size, 4096) * (text[2] == 'U' ? 4 : 1),
                         text[1] == '>'};
  const bool is_known = kind != std::string_view::npos && size > 0 &&
                        (type.is_text() ? size < 4096
                                        : size <= 8 && std::has_single_bit(static_cast<unsigned>(size)) &&
                                              (type.kind != Kind::real || size > 1));
  if (!is_known)
    reject(name, fmt::format("holds the type {}. Convert it with astype, to uint8 or float32", quoted(spelling)));
  return type;
}

}  // namespace

double ElementType::number_at(const std::byte* element) const {
  const std::uint64_t bits = bits_at(element, bytes, is_big_endian);
  if (kind == Kind::integer) {
    const std::int64_t spare = 64 - 8 * bytes;
    return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  }
  if (kind != Kind::real) return static_cast<double>(bits);
  if (bytes == 8) return std::bit_cast<double>(bits);
  return bytes == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                    : fp16_to_float(static_cast<std::uint16_t>(bits));
}

std::string ElementType::text_at(const std::byte* element) const {
  const std::int64_t unit = kind == Kind::wide_text ? 4 : 1;
  std::string text;
  for (std::int64_t at = 0; at < bytes; at += unit) {
    const std::uint64_t code = bits_at(element + at, unit, is_big_endian);
    if (code == 0) break;
    const unsigned tail = unit == 1 || code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::array<unsigned, 4> leads{0, 0xC0, 0xE0, 0xF0};
    text += static_cast<char>(leads.at(tail) | code >> (6 * tail));
    for (unsigned left = tail; left-- > 0;) text += static_cast<char>(0x80U | (code >> (6 * left) & 0x3FU));
  }
  return text;
}

ArrayHeader read_idx_header(const Source& source, const std::string& name) {
  const std::string magic = read_exactly(source, 4, name);
  const std::size_t type = std::string_view("\x08\x09\x0B\x0C\x0D\x0E").find(magic[2]);
  const auto dimensions = static_cast<std::uint8_t>(magic[3]);
  if (magic[0] != 0 || magic[1] != 0 || type == std::string_view::npos || dimensions < 1 || dimensions > max_dimensions)
    reject_damaged(name, "is not an IDX file, plain or gzipped");
  constexpr std::array<ElementType, 6> types{{{Kind::natural, 1, true},
                                              {Kind::integer, 1, true},
                                              {Kind::integer, 2, true},
                                              {Kind::integer, 4, true},
                                              {Kind::real, 4, true},
                                              {Kind::real, 8, true}}};
  ArrayHeader header{types.at(type), {}, false, 4 + 4 * dimensions};
  for (int dimension = 0; dimension < dimensions; ++dimension)
    header.shape.push_back(static_cast<std::int64_t>(bits_at(read_exactly(source, 4, name).data(), 4, true)));
  return checked(header, name);
}

ArrayHeader read_npy_header(const Source& source, const std::string& name) {
  const std::string magic = read_exactly(source, 8, name);
  if (!magic.starts_with("\x93NUMPY")) reject(name, "is not a NumPy array. Write it with numpy.save");
  if (magic[6] < 1 || magic[6] > 3) reject(name, "has an unknown version of NumPy's format. Save it as version 1 to 3");
  const int length_bytes = magic[6] == 1 ? 2 : 4;
  const std::uint64_t length = bits_at(read_exactly(source, length_bytes, name).data(), length_bytes, false);
  if (length > 0xFFFF) reject_damaged(name, fmt::format("is damaged: it announces a header of {} bytes", length));
  const std::string dictionary = read_exactly(source, length, name);

  const ElementType type = parse_type(value_of(dictionary, "descr"), name);
  const std::optional<Shape> shape = parse_shape(value_of(dictionary, "shape"));
  const std::string_view order = value_of(dictionary, "fortran_order");
  if (!shape || !(order.starts_with("True") || order.starts_with("False")))
    reject_damaged(name, "is damaged: its header has no shape or no order");
  if (shape->empty() || shape->size() > max_dimensions)
    reject(name, fmt::format("has {} dimensions. Save an array with 1 to {}", shape->size(), max_dimensions));
  return checked({type, *shape, order.starts_with("True"), 8 + length_bytes + std::ssize(dictionary)}, name);
}

}  // namespace ringfuse::io
