#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <string>
#include <vector>

#include <ringfuse/core/data/discovery/file_names.hpp>

// Makes one part of the entries that could be in it.

namespace ringfuse::data {

using Entries = std::vector<Entry>;

enum class Modality : std::uint8_t { images, tokens };

/// Entries of one kind, in the order of their samples. A folder is alone, and holds a folder for each class.
struct Split {
  std::vector<Entry> files;
  std::vector<Entry> labels{};  ///< For arrays: one for each of `files`.

  FileKind kind() const { return files.front().kind; }

  /// As in "5 files, data_batch_1.bin to data_batch_5.bin".
  std::string describe() const;

  /// The result is stored in weights. It covers the text of `describe`, which must therefore stay as it is.
  std::string names_fingerprint() const;

  static auto fields(auto& self) { return std::tie(self.files, self.labels); }
};

template <class Test>
Entries those(const Entries& entries, const Test& test) {
  Entries kept;
  std::ranges::copy_if(entries, std::back_inserter(kept), test);
  return kept;
}

inline bool is_image(const Entry& entry) {
  return entry.kind == FileKind::image || entry.kind == FileKind::other_image;
}

/// The first few, for a message.
std::string names_of(const Entries& entries);

/// Files whose names differ only in their numbers follow each other, and arrays are paired with their labels. Throws
/// InputError if the entries could make several parts; `flag` then chooses. Files that the user has listed, by a path
/// or a pattern, belong together whatever their names.
Split choose_part(Entries entries, const std::filesystem::path& folder, std::string_view flag, bool are_listed);

/// For a file whose name does not tell.
FileKind kind_by_contents(const std::filesystem::path& file);

[[noreturn]] void refuse_unknown(const std::filesystem::path& path, Modality modality);

}  // namespace ringfuse::data
