#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/core/data/crew.hpp>
#include <ringfuse/core/data/names.hpp>
#include <ringfuse/core/data/request.hpp>

namespace ringfuse::data {

enum class Modality : std::uint8_t { images, tokens };

/// Entries of one kind, in the order of their samples. A folder is alone, and holds a folder for each class.
struct Part {
  std::vector<Entry> files;
  std::vector<Entry> labels{};  ///< For arrays: one for each of `files`.

  Entry::Kind kind() const { return files.front().kind; }

  /// As in "5 files, data_batch_1.bin to data_batch_5.bin".
  std::string describe() const;

  static auto fields(auto& self) { return std::tie(self.files, self.labels); }
};

struct Parts {
  std::optional<Part> training;
  std::optional<Part> held_out;
  bool is_divided = true;  ///< If not, no name says what is for training, and all is taken for it.
  int depth = 0;           ///< How many names at the end of the data's path are in the entries' too: 0 for a folder.
  bool is_pattern = false;
  std::vector<std::string> warnings;

  static auto fields(auto& self) {
    return std::tie(self.training, self.held_out, self.is_divided, self.depth, self.is_pattern, self.warnings);
  }
};

/// A data set that is being opened.
struct Opening {
  /// Collective. Rank 0 finds the parts, by their names. Throws InputError.
  Opening(Crew& ranks, const Request& asked, Modality modality);

  /// On this rank, whose path to the data may be its own.
  std::filesystem::path path_of(const Entry& entry) const;

  Crew& crew;
  const Request& request;
  Parts parts;

  std::vector<std::string> notes;  ///< What was found or guessed, for the log.
  std::vector<std::string> warnings;
};

}  // namespace ringfuse::data
