#pragma once

#include <cmath>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/hdf5_dataset.hpp>

namespace ringfuse::data {

/// How stored numbers stand for values, by the CF conventions of NetCDF: a number that is not missing stands for
/// `number * scale + offset`.
struct ValueEncoding {
  io::ElementType type;
  std::vector<double> missing{};
  double least = -INFINITY;  ///< Numbers outside this range are missing too.
  double most = INFINITY;
  double scale = 1;
  double offset = 0;

  bool is_packed() const { return scale != 1 || offset != 0; }
  bool is_plain() const { return !is_packed() && missing.empty() && std::isinf(least) && std::isinf(most); }

  /// Brings stored numbers into this processor's byte order, which `decode` needs.
  void swap_bytes(std::span<std::byte> stored) const;

  /// Decodes every `stride`th number, with NaN for a missing one. Returns whether no value is infinite.
  bool decode(const std::byte* first, std::int64_t stride, std::span<double> values) const;

  /// As in "packed, missing where -999"; empty if it is plain.
  std::string describe() const;

  static auto fields(auto& self) {
    return std::tie(self.type, self.missing, self.least, self.most, self.scale, self.offset);
  }
};

/// Reads the dataset's attributes and fill value. Throws an InputError that starts with `name` if one makes no sense.
ValueEncoding encoding_of(const io::Hdf5Dataset& dataset, const std::string& name);

}  // namespace ringfuse::data
