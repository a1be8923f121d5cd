#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/core/data/discovery/data_folder.hpp>
#include <ringfuse/core/data/input_spec.hpp>

// Decides which files are the training split and which are the held-out split, from the flags and the files' names.

namespace ringfuse::data {

/// The files of a data set.
struct Splits {
  std::optional<Split> training;
  std::optional<Split> held_out;
  bool is_divided = true;  ///< False if no name marks a training split, so that all files are used for it.
  int depth = 0;           ///< Trailing components of --data that the entries' paths repeat: 0 for a folder.
  bool is_pattern = false;
  std::string training_name;  ///< The --train-part in effect: this command's, or that of the weights' run.
  std::string held_out_name;
  std::vector<std::string> warnings;
  std::string left_out;  ///< For prediction: names the data under --data that is not predicted, if any.

  /// The split that `predict` takes.
  const Split& predicted() const { return held_out ? *held_out : training.value(); }

  static auto fields(auto& self) {
    return std::tie(self.training, self.held_out, self.is_divided, self.depth, self.is_pattern, self.training_name,
                    self.held_out_name, self.warnings, self.left_out);
  }
};

/// Finds the splits under `options.path`. The --train-part and --test-part of the weights' run apply too, if they lead
/// to the files that it trained on. Throws InputError.
Splits find_splits(const DataOptions& options, Modality modality, const InputSpec& weights_spec);

/// --inputs, or else the datasets that the weights read.
std::vector<std::string> names_of_inputs(const DataOptions& options, const InputSpec& weights_spec);

}  // namespace ringfuse::data
