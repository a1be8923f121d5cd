#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <ringfuse/core/data/discovery/splits.hpp>
#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/data/rank_group.hpp>

namespace ringfuse::data {

/// A data set that is being opened.
struct OpenContext {
  /// Collective. Rank 0 finds the parts, by their names. Throws InputError.
  OpenContext(RankGroup& ranks, Request asked, Modality modality, InputSpec known = {});

  /// For samples that are in no file.
  OpenContext(RankGroup& ranks, Request asked, InputSpec known)
      : group(ranks), request(std::move(asked)), trained(std::move(known)) {}

  /// On this rank, whose path to the data may be its own.
  std::filesystem::path path_of(const Entry& entry) const;

  /// Whether no flag says what is held out, and the weights' run held out a fraction.
  bool may_hold_out_as_trained() const {
    return trained.split.fraction > 0 && !request.held_out_fraction && request.held_out_split.empty();
  }

  /// The fraction of this training part to hold out: that of the flag, or of the weights if it is their data. Throws
  /// InputError if samples that they were trained on would pass for held-out ones; `overlaps` looks for those.
  double settle_holdout(const DataFingerprint& training, const std::function<bool()>& overlaps);

  RankGroup& group;
  Request request;
  const InputSpec trained;  ///< What the weights bring along.
  Splits splits;
  InputSpec fitted;  ///< What is settled so far.
  bool has_read_table = false;
  bool scores_training_samples = false;

  std::vector<std::string> notes;  ///< What was found, for the log.
  std::vector<std::string> warnings;
};

}  // namespace ringfuse::data
