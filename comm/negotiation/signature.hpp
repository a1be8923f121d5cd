#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/comm/collective.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::comm {

/// The arguments of a named collective that must be the same on all ranks.
struct Signature {
  static constexpr std::int64_t any_rows = -1;  ///< Stands for a first dimension that may differ.

  Collective collective = Collective::all_reduce;
  Arithmetic arithmetic;
  bool on_gpu = false;
  int root = 0;
  std::vector<Shape> shapes;
  bool travels_alone = false;
  std::string layout{};

  bool operator==(const Signature&) const = default;

  /// The size of a reduction's input in the wire type.
  std::int64_t wire_bytes() const;

  static auto fields(auto& self) {
    auto& [type, wire, op, prescale, postscale] = self.arithmetic;
    return std::tie(self.collective, type, wire, op, prescale, postscale, self.on_gpu, self.root, self.shapes,
                    self.travels_alone, self.layout);
  }
};

struct Difference {
  std::string aspect;  ///< As in "shape".
  std::string first;
  std::string second;
};

std::optional<Difference> first_difference(const Signature& first, const Signature& second);

}  // namespace ringfuse::comm
