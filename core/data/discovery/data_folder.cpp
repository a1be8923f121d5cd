#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include <fmt/format.h>
#include <fnmatch.h>

#include <ringfuse/core/data/discovery/data_folder.hpp>
#include <ringfuse/core/data/discovery/prediction_files.hpp>
#include <ringfuse/core/io/archive.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {

namespace fs = std::filesystem;

int pattern_depth(const fs::path& path) {
  int depth = 0;
  int names = 0;
  for (fs::path rest = path; rest.has_relative_path() && !io::path_exists(rest); rest = rest.parent_path()) {
    ++names;
    if (is_pattern(rest.filename().string())) depth = names;
  }
  return depth;
}

io::FileType require_data_path(const fs::path& path) {
  const io::FileType type = io::status_of(path).type;
  if (type != io::FileType::none) return type;
  throw InputError(fmt::format("cannot read data from {}: No such file or directory. {}", path.string(),
                               path.string().starts_with("/dev/fd/")
                                   ? "A launcher does not pass <(...) on: use a pipe from mkfifo"
                                   : "Check the path and its permissions"));
}

fs::path without_last(fs::path path, int names) {
  for (; names > 0; --names) path = path.parent_path();
  return path;
}

/// Skips what this modality cannot read, and adds a .npz file as the arrays in it.
void DataFolder::add(Entries& entries, const Entry& entry) const {
  if (modality_ == Modality::tokens && entry.kind == FileKind::array && entry.path.ends_with(".npy"))
    return entries.push_back({entry.path, FileKind::binary});
  const bool is_for_tokens = entry.kind == FileKind::text;
  const bool is_for_both = entry.kind == FileKind::folder || entry.kind == FileKind::binary;
  if (entry.kind == FileKind::other || (!is_for_both && is_for_tokens != (modality_ == Modality::tokens))) return;
  if (entry.kind != FileKind::npz) return entries.push_back(entry);
  io::Archive archive(io::open_file_range(base_ / entry.path), io::Archive::Kind::zip);
  std::set<std::string> seen;
  while (const auto member = archive.next()) {
    if (!seen.insert(member->name).second)
      io::reject((base_ / entry.path).string(),
                 fmt::format("has {} twice. Save it again with numpy.savez", member->name));
    if (member->name.ends_with(".npy") && !is_junk_file(fs::path(member->name).filename().string()))
      entries.push_back({entry.path, FileKind::array, member->name.substr(0, member->name.size() - 4)});
  }
}

Entries DataFolder::list(const fs::path& folder) const {
  Entries entries;
  for (const Entry& entry : list_folder(base_ / folder)) add(entries, {folder / entry.path, entry.kind});
  return without_strays(entries);
}

Entries DataFolder::at(const std::string& path) const {
  const io::FileType type = require_data_path(base_ / path);
  FileKind kind = type == io::FileType::folder ? FileKind::folder : kind_of_file(fs::path(path).filename().string());
  if (modality_ == Modality::tokens) {
    if (kind != FileKind::folder && kind != FileKind::binary) kind = FileKind::text;
  } else if (type == io::FileType::pipe) {
    kind = FileKind::pipe;
  } else if (kind == FileKind::other || kind == FileKind::text) {
    kind = kind_by_contents(base_ / path);
  }
  Entries entries;
  add(entries, {path, kind});
  return entries;
}

/// The entries of `folders` that match a name with wildcards.
Entries DataFolder::matches_in(const Entries& folders, const fs::path& name) const {
  Entries found;
  for (const Entry& folder : filter(folders, is_folder)) {
    for (const Entry& entry : list_folder(base_ / folder.path)) {
      if (fnmatch(name.c_str(), entry.path.c_str(), FNM_CASEFOLD) == 0)
        found.push_back({fs::path(folder.path) / entry.path, entry.kind});
    }
  }
  return found;
}

Entries DataFolder::matches_of(const fs::path& pattern) const {
  Entries entries;
  for (const fs::path path : expand_braces(pattern)) {
    const int depth = is_pattern(path.string()) ? pattern_depth(base_ / path) : 0;
    if (depth == 0) {
      std::ranges::copy(at(path), std::back_inserter(entries));
      continue;
    }
    Entries found{{without_last(path, depth), FileKind::folder}};
    for (const fs::path& name : std::ranges::subrange(std::prev(path.end(), depth), path.end()))
      found = matches_in(found, name);
    for (Entry& entry : found) {
      if (options_.is_for_prediction && modality_ == Modality::images && entry.kind == FileKind::other &&
          starts_as_image(base_ / entry.path))
        entry.kind = FileKind::image;
      add(entries, entry);
    }
  }
  return without_strays(entries);
}

/// An HDF5 file beside other data is often a model that Keras saved, and a table beside fields describes them.
Entries DataFolder::without_strays(const Entries& entries) const {
  const auto is_hdf5 = [](const Entry& entry) { return entry.kind == FileKind::hdf5; };
  const auto has_role = [](const Entry& entry) { return split_role_of(entry) != SplitRole::none; };
  const Entries files = filter(entries, is_hdf5);
  if (files.empty()) return entries;
  if (modality_ == Modality::fields || expects_datasets_) {
    return filter(entries, [&](const Entry& entry) {
      return is_hdf5(entry) || is_folder(entry) || entry.kind == FileKind::array;
    });
  }
  const Entries others = filter(entries, std::not_fn(is_hdf5));
  const bool are_meant = !options_.input_columns.empty() || !options_.target_columns.empty() ||
                         (std::ranges::any_of(files, has_role) && std::ranges::none_of(others, has_role));
  return others.empty() || (are_meant && std::ranges::all_of(others, is_folder)) ? entries : others;
}

Entries DataFolder::splits_within(const Entry& file, const std::string& input) const {
  if (split_role_of(file) != SplitRole::none || divide_dataset_name(input).role != SplitRole::none) return {file};
  std::map<SplitRole, std::set<std::string>> names;
  for (const io::Hdf5Dataset& each : io::open_hdf5(base_ / file.path)->list()) {
    const DatasetName name = divide_dataset_name(each.name);
    names[name.role].insert(io::lower_case(name.rest));
  }
  const std::set<std::string>& training = names[SplitRole::training];
  const std::string wanted = io::lower_case(divide_dataset_name(input).rest);
  if (input.empty() ? training.empty() : !training.contains(wanted) || names[SplitRole::none].contains(wanted))
    return {file};
  Entries entries;
  for (const char* word : {"train", "t10k", "val", "test"}) {
    if (std::ranges::any_of(names[split_role_of({word})],
                            [&](const std::string& name) { return training.contains(name); }))
      entries.push_back({file.path, FileKind::hdf5, word});
  }
  return entries;
}

}  // namespace ringfuse::data
