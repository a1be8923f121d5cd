#pragma once

#include <cstdint>
#include <vector>

#include <ringfuse/models/module.hpp>

// A vision transformer learns an embedding for each patch of the image. For images of another size, those are
// interpolated once, as the weights are loaded.

namespace ringfuse::models {

struct PatchGrid {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  std::int64_t patches() const { return rows * columns; }
  bool operator==(const PatchGrid&) const = default;
};

struct PatchGrids {
  PatchGrid saved;  ///< That of the starting weights, if there are any; else the model's own.
  PatchGrid own;
};

/// A model with a parameter "position_embeddings" [1, 1 + patches, width]: the class token's, then each patch's.
class PatchModel : public Model {
 public:
  virtual PatchGrids grids() const = 0;
};

/// The shape that a parameter has in the starting weights, if it is to be interpolated; else empty.
Shape shape_before_interpolation(const Module& model, const ModelParameter& each);

/// Interpolates such a parameter's saved values, bicubically as transformers' interpolate_pos_encoding does.
std::vector<float> interpolate_positions(const Module& model, const std::vector<float>& saved);

}  // namespace ringfuse::models
