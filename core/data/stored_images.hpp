#pragma once

#include <optional>

#include <ringfuse/core/data/parts.hpp>
#include <ringfuse/core/data/samples.hpp>

namespace ringfuse::data {

struct StoredImages {
  /// For scoring it is opened only if the held-out part takes its columns, classes or scale from it.
  std::optional<Samples> training;
  std::optional<Samples> held_out;  ///< Never unset for scoring.

  std::optional<Samples> undivided{};  ///< If a fraction was split off: both together, which have all the classes.

  const Samples& first() const { return training ? *training : held_out.value(); }
};

/// Collective. Opens the parts in their formats, and makes their classes agree. Throws InputError.
StoredImages open_stored_images(Opening& opening, bool needs_training);

}  // namespace ringfuse::data
