#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/core/data/discovery/file_names.hpp>
#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/data/rank_group.hpp>

namespace ringfuse::data {

enum class Modality : std::uint8_t { images, tokens };

/// Entries of one kind, in the order of their samples. A folder is alone, and holds a folder for each class.
struct Split {
  std::vector<Entry> files;
  std::vector<Entry> labels{};  ///< For arrays: one for each of `files`.

  Entry::Kind kind() const { return files.front().kind; }

  /// As in "5 files, data_batch_1.bin to data_batch_5.bin".
  std::string describe() const;

  static auto fields(auto& self) { return std::tie(self.files, self.labels); }
};

struct Splits {
  std::optional<Split> training;
  std::optional<Split> held_out;
  bool is_divided = true;  ///< If not, no name says what is for training, and all is taken for it.
  int depth = 0;           ///< How many names at the end of the data's path are in the entries' too: 0 for a folder.
  bool is_pattern = false;
  std::string training_name;  ///< What chose them, as the next: a flag of this command, or of the weights' run.
  std::string held_out_name;
  std::vector<std::string> warnings;

  static auto fields(auto& self) {
    return std::tie(self.training, self.held_out, self.is_divided, self.depth, self.is_pattern, self.training_name,
                    self.held_out_name, self.warnings);
  }
};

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
