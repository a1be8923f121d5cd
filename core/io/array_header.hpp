#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <tuple>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/shape.hpp>

// The two formats that are a header and then one array: IDX and NumPy's .npy.

namespace ringfuse::io {

/// An array's dtype.
struct ElementType {
  enum class Kind : std::uint8_t { natural, integer, real, boolean, text, wide_text };

  Kind kind = Kind::natural;
  std::int64_t bytes = 1;
  bool is_big_endian = false;

  bool is_text() const { return kind == Kind::text || kind == Kind::wide_text; }
  bool is_byte() const { return kind == Kind::natural && bytes == 1; }

  double number_at(const std::byte* element) const;

  /// In UTF-8.
  std::string text_at(const std::byte* element) const;

  bool operator==(const ElementType&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.bytes, self.is_big_endian); }
};

struct ArrayHeader {
  ElementType type;
  Shape shape;
  bool is_fortran_order = false;
  std::int64_t length = 0;  ///< The header's own size in bytes.

  std::int64_t value_bytes() const { return element_count(shape) * type.bytes; }
};

/// Both consume the header from `source`, and throw InputError. The sizes that they return cannot overflow.
ArrayHeader read_idx_header(const Source& source, const std::string& name);
ArrayHeader read_npy_header(const Source& source, const std::string& name);

}  // namespace ringfuse::io
