#pragma once

#include <optional>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/samples.hpp>

namespace ringfuse::data {

/// The samples of both splits, before decoding and augmentation.
struct StoredSplits {
  /// Evaluation opens this only to apply --holdout, or to infer what the weights do not store.
  std::optional<Samples> training;
  std::optional<Samples> held_out;

  const Samples& first() const { return training ? *training : held_out.value(); }
};

/// Collective. Opens the splits that the command needs. Throws InputError.
StoredSplits open_stored_splits(OpenContext& context, bool needs_training);

/// Collective. Moves the --holdout fraction into `held_out`, and fingerprints the rest. Call it after
/// `resolve_classes`, since a class may occur only in that fraction.
void apply_holdout(OpenContext& context, StoredSplits& stored);

}  // namespace ringfuse::data
