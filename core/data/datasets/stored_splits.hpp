#pragma once

#include <optional>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/samples.hpp>

namespace ringfuse::data {

struct StoredSplits {
  /// For scoring it is opened only if samples are held out of it, or if it tells what the weights do not.
  std::optional<Samples> training;
  std::optional<Samples> held_out;

  const Samples& first() const { return training ? *training : held_out.value(); }
};

/// Collective. Opens the parts in their formats. Throws InputError.
StoredSplits open_stored_splits(OpenContext& context, bool needs_training);

/// Once the classes are settled, since one may be in the held-out fraction alone. Collective.
void take_out_holdout(OpenContext& context, StoredSplits& stored);

}  // namespace ringfuse::data
