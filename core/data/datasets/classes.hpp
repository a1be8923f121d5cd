#pragma once

#include <ringfuse/core/data/datasets/stored_splits.hpp>

namespace ringfuse::data {

/// A model's outputs.
struct Classes {
  std::int64_t count = 0;                               ///< 0 if the data is to tell.
  std::string origin{};                                 ///< Of the count and the names, for messages.
  std::vector<std::string> names{};                     ///< In the model's order; empty if they are not known.
  InputSpec::Source weights = InputSpec::Source::none;  ///< What kind of weights have these outputs already.
  bool are_listed = false;  ///< The names are from a flag, so labels that are numbers count its lines.
};

/// Completes what the flags and the weights say from the first part, and numbers the labels of both parts so. Throws
/// InputError if a label has no class, or could have several.
Classes settle_classes(StoredSplits& stored, Classes classes, bool is_for_training);

/// One for each line. Throws InputError.
std::vector<std::string> read_class_names(const std::string& path);

}  // namespace ringfuse::data
