#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/array_header.hpp>

namespace ringfuse::io {

/// Numbers or one text. Attributes of other types are not read.
struct Hdf5Attribute {
  std::string name;
  ElementType type;
  std::string bytes;

  bool operator==(const Hdf5Attribute&) const = default;
};

inline Hdf5Attribute text_attribute(std::string name, std::string text) {
  return {std::move(name), {ElementType::Kind::text}, std::move(text)};
}

/// One step of the encoding of a dataset's chunks.
struct Hdf5Filter {
  // The numbers that The HDF Group has registered.
  static constexpr int deflate = 1;
  static constexpr int shuffle = 2;
  static constexpr int fletcher32 = 3;
  static constexpr int lzf = 32000;

  int id = 0;
  std::string name{};
  bool is_available = false;  ///< The library or a plugin can decode it.

  static auto fields(auto& self) { return std::tie(self.id); }
};

/// What an HDF5 file says about a dataset.
struct Hdf5Dataset {
  std::string name;  ///< Its path, without the first slash.
  Shape shape{};
  ElementType type{};
  std::string unreadable_type{};  ///< As in "compound values", unless it holds numbers or text.

  Shape chunk{};  ///< Empty unless it is stored in chunks.
  std::vector<Hdf5Filter> filters{};
  std::int64_t address = -1;  ///< Of its values, if they lie in one piece in the file that was opened.
  bool needs_library = true;  ///< Only `Hdf5Reader::read` can make sense of what is stored.

  std::optional<double> fill{};  ///< The value of unwritten elements, if the writer chose one.
  std::vector<Hdf5Attribute> attributes{};
  std::vector<std::string> dimensions{};  ///< For each axis its name, or none.
  std::vector<std::string> scales{};      ///< For each axis the dataset of its coordinates, or none.
  bool is_scale = false;
  bool is_netcdf = false;

  bool holds_numbers() const { return unreadable_type.empty() && !type.is_text(); }

  /// A row is one index of the first axis. A scalar counts as one row.
  std::int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
  std::int64_t row_bytes() const {
    return type.bytes * (shape.empty() ? 1 : element_count({shape.begin() + 1, shape.end()}));
  }

  /// Null if there is none.
  const Hdf5Attribute* attribute(std::string_view key) const {
    const auto found = std::ranges::find(attributes, key, &Hdf5Attribute::name);
    return found == attributes.end() ? nullptr : &*found;
  }

  /// Empty unless the attribute is a text.
  std::string text(std::string_view key) const {
    const Hdf5Attribute* found = attribute(key);
    return found != nullptr && found->type.is_text() ? found->bytes : "";
  }

  /// Other ranks get only what reading the values needs.
  static auto fields(auto& self) {
    return std::tie(self.name, self.shape, self.type, self.chunk, self.filters, self.address, self.needs_library);
  }
};

/// NetCDF stores a dimension without coordinates as an empty scale, whose NAME starts with this.
inline constexpr std::string_view bare_dimension_mark = "This is a netCDF dimension but not a netCDF variable.";

}  // namespace ringfuse::io
