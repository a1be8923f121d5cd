#pragma once

#include <ringfuse/core/data/datasets/stored_splits.hpp>

namespace ringfuse::data {

/// The classes that a model's outputs stand for.
struct Classes {
  std::int64_t count = 0;                               ///< 0 to infer it from the data.
  std::string origin{};                                 ///< Where the count and names are from, for messages.
  std::vector<std::string> names{};                     ///< In the model's order; empty if they are not known.
  InputSpec::Source weights = InputSpec::Source::none;  ///< The kind of weights that fix these classes, if any.
  bool are_listed = false;  ///< The names are from --class-names, so numeric labels index its lines.
  bool are_stated = false;  ///< --task says that the labels are classes, however many there are.
};

/// Infers from the first split what the flags and the weights leave open, and renumbers the labels of both splits to
/// match. Throws InputError if a label matches no class, or several. Samples without labels are left as they are.
Classes resolve_classes(StoredSplits& stored, Classes classes, bool is_for_training);

/// Reads a file with one class name on each line. Throws InputError.
std::vector<std::string> read_class_names(const std::string& path);

}  // namespace ringfuse::data
