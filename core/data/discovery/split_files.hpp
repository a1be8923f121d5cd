#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <string>
#include <vector>

#include <ringfuse/core/data/discovery/file_names.hpp>

// Builds one split from candidate files: orders them, pairs arrays with their labels, and rejects ambiguous sets.

namespace ringfuse::data {

using Entries = std::vector<Entry>;

/// What the model needs. `images` includes features, and fields for a model that does not insist on them.
enum class Modality : std::uint8_t { images, tokens, fields };

/// The files of one split, all of one kind, in the order of their samples. Or a single folder of class folders. For
/// prediction, it may be any images and folders of them.
struct Split {
  std::vector<Entry> files;
  std::vector<Entry> labels{};  ///< For arrays: one for each of `files`. Prediction may have none.

  FileKind kind() const { return files.front().kind; }

  /// As in "5 files, data_batch_1.bin to data_batch_5.bin".
  std::string describe() const;

  /// The result is stored in weights. It covers the text of `describe`, which must therefore stay as it is.
  std::string names_fingerprint() const;

  static auto fields(auto& self) { return std::tie(self.files, self.labels); }
};

template <class Test>
Entries filter(const Entries& entries, const Test& test) {
  Entries kept;
  std::ranges::copy_if(entries, std::back_inserter(kept), test);
  return kept;
}

inline bool is_image(const Entry& entry) {
  return entry.kind == FileKind::image || entry.kind == FileKind::other_image;
}

inline bool is_folder(const Entry& entry) { return entry.kind == FileKind::folder; }
inline bool is_image_or_folder(const Entry& entry) { return is_image(entry) || is_folder(entry); }

/// Some unpackers put train-images-idx3-ubyte into a folder of that name.
inline bool is_unpacked_array(const Entry& entry) {
  return is_folder(entry) && kind_of_file(std::filesystem::path(entry.path).filename().string()) == FileKind::array;
}

/// Lists the first few names, for a message.
std::string names_of(const Entries& entries);

/// Files whose names differ only in their numbers are concatenated, and arrays are paired with their labels. Throws
/// InputError, which names `flag`, if the entries could make several splits. With `are_listed`, the user has given the
/// files by a path or a pattern, so they belong together whatever their names.
Split choose_split(Entries entries, const std::filesystem::path& folder, std::string_view flag, bool are_listed,
                   bool needs_labels);

/// Classifies a file with an unknown ending by its first bytes.
FileKind kind_by_contents(const std::filesystem::path& file);

[[noreturn]] void reject_unknown_data(const std::filesystem::path& path, Modality modality);

}  // namespace ringfuse::data
