#pragma once

#include <optional>

#include <ringfuse/core/data/parts.hpp>
#include <ringfuse/core/data/samples.hpp>

namespace ringfuse::data {

struct StoredImages {
  /// For scoring it is opened only if samples are held out of it, or if it tells what the weights do not.
  std::optional<Samples> training;
  std::optional<Samples> held_out;

  const Samples& first() const { return training ? *training : held_out.value(); }
};

/// Collective. Opens the parts in their formats. Throws InputError.
StoredImages open_stored_images(Opening& opening, bool needs_training);

/// Once the classes are settled, since one may be in the held-out fraction alone. Collective.
void take_out_holdout(Opening& opening, StoredImages& stored);

}  // namespace ringfuse::data
