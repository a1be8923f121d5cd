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

namespace {

bool is_hdf5(const Entry& entry) { return entry.kind == FileKind::hdf5; }

/// Keras calls its datasets "dense/kernel:0", or since version 3 "layers/dense/vars/0".
bool is_keras_model(const fs::path& path) {
  return std::ranges::any_of(io::open_hdf5(path)->list(), [](const io::Hdf5Dataset& each) {
    return each.name.ends_with(":0") || each.name.starts_with("model_weights/") ||
           (each.name.starts_with("layers/") && each.name.find("/vars/") != std::string::npos);
  });
}

}  // namespace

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

/// Simulations often write files without a known ending, such as wrfout_d01_2020-01-01_00:00:00.
void DataFolder::recognize_hdf5(Entries& entries) const {
  for (Entry& entry : entries) {
    if (entry.kind == FileKind::other && link_target_type(base_ / entry.path) == io::FileType::regular &&
        io::starts_as_hdf5(io::read_start(base_ / entry.path, 1024)))
      entry.kind = FileKind::hdf5;
  }
}

Entries DataFolder::list(const fs::path& folder) const {
  Entries found = list_folder(base_ / folder);
  for (Entry& entry : found) entry.path = folder / entry.path;
  const auto is_data = [](const Entry& entry) {
    return is_hdf5(entry) || entry.kind == FileKind::array || entry.kind == FileKind::npz;
  };
  if (needs_datasets() && std::ranges::none_of(found, is_data)) recognize_hdf5(found);
  Entries entries;
  for (const Entry& entry : found) add(entries, entry);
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
    const auto may_be_beside_hdf5 = [](const Entry& entry) {
      return entry.kind == FileKind::other || entry.kind == FileKind::text || is_hdf5(entry) || is_folder(entry);
    };
    if (needs_datasets() || (modality_ != Modality::tokens && std::ranges::all_of(found, may_be_beside_hdf5)))
      recognize_hdf5(found);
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
  const auto has_role = [](const Entry& entry) { return split_role_of(entry) != SplitRole::none; };
  const Entries files = filter(entries, is_hdf5);
  if (files.empty()) return entries;
  if (needs_datasets()) {
    return filter(entries, [&](const Entry& entry) {
      return is_hdf5(entry) || is_folder(entry) || entry.kind == FileKind::array;
    });
  }
  Entries others = filter(entries, std::not_fn(is_hdf5));
  const bool has_names = !options_.input_columns.empty() || !options_.target_columns.empty();
  if (others.empty() || (has_names && std::ranges::all_of(others, is_folder))) return entries;
  const auto is_training = [](const Entry& entry) { return split_role_of(entry) == SplitRole::training; };
  const auto training = std::ranges::find_if(files, is_training);
  if (training == files.end() || std::ranges::any_of(others, has_role) || is_keras_model(base_ / training->path))
    return others;
  return filter(entries, [](const Entry& entry) { return is_hdf5(entry) || is_folder(entry); });
}

Entries DataFolder::splits_within(const Entry& file, const std::string& input) const {
  if (split_role_of(file) != SplitRole::none || divide_dataset_name(input).role != SplitRole::none) return {file};
  std::map<SplitRole, std::set<std::string>> names;
  for (const io::Hdf5Dataset& each : io::open_hdf5(base_ / file.path)->list()) {
    const DatasetName name = divide_dataset_name(each.name);
    names[name.role].insert(name.role == SplitRole::none ? name.rest : io::lower_case(name.rest));
  }
  const std::set<std::string>& training = names[SplitRole::training];
  const std::string wanted = divide_dataset_name(input).rest;
  if (input.empty() ? training.empty()
                    : !training.contains(io::lower_case(wanted)) || names[SplitRole::none].contains(wanted))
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
