#pragma once

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <string>
#include <vector>

#include <ringfuse/core/data/discovery/splits.hpp>

// Makes one part of the entries that could be in it.

namespace ringfuse::data {

using Entries = std::vector<Entry>;

template <class Test>
Entries those(const Entries& entries, const Test& test) {
  Entries kept;
  std::ranges::copy_if(entries, std::back_inserter(kept), test);
  return kept;
}

inline bool is_image(const Entry& entry) {
  return entry.kind == Entry::Kind::image || entry.kind == Entry::Kind::other_image;
}

/// The first few, for a message.
std::string names_of(const Entries& entries);

/// Files whose names differ only in their numbers follow each other, and arrays are paired with their labels. Throws
/// InputError if the entries could make several parts; `flag` then chooses. Files that the user has listed, by a path
/// or a pattern, belong together whatever their names.
Split choose_part(Entries entries, const std::filesystem::path& folder, std::string_view flag, bool are_listed);

/// For a file whose name does not tell.
Entry::Kind kind_by_contents(const std::filesystem::path& file);

[[noreturn]] void refuse_unknown(const std::filesystem::path& path, Modality modality);

}  // namespace ringfuse::data
