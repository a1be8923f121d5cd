#pragma once

#include <ringfuse/core/io/hdf5_module/library.hpp>

// Converts between the library's types, shapes and attributes, and ours.

namespace ringfuse::io::hdf5 {

struct TypeDescription {
  ElementType type{};
  bool is_converted = false;  ///< The library must convert it to `type`, as a float of 80 bits.
  std::string unreadable{};
};
TypeDescription describe_type(const Call& call, hid_t type);

/// The type to read `stored` in, so that the result is as `describe_type` says.
Id memory_type(const Call& call, hid_t stored);

/// The library's type for integers, for floats of 32 or 64 bits, or for single characters.
Id library_type(const Call& call, const ElementType& type);

Shape shape_of(const Call& call, hid_t space);
inline std::vector<hsize_t> to_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// Reads `count` strings of a fixed or a variable length. `read` gets the memory's type and a buffer.
std::vector<std::string> read_strings(const Call& call, hid_t type, std::int64_t count,
                                      const std::function<herr_t(hid_t, void*)>& read);

std::vector<Hdf5Attribute> read_attributes(const Call& call, hid_t object);
void write_attribute(const Call& call, hid_t object, const Hdf5Attribute& attribute);

}  // namespace ringfuse::io::hdf5
