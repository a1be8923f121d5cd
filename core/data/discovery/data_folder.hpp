#pragma once

#include <filesystem>
#include <string>

#include <ringfuse/core/data/discovery/split_files.hpp>
#include <ringfuse/core/data/options.hpp>

namespace ringfuse::data {

/// The number of trailing components of `path` that form a pattern; 0 if it has none.
int pattern_depth(const std::filesystem::path& path);

/// Throws InputError if nothing is at `path`.
io::FileType require_data_path(const std::filesystem::path& path);

/// Removes the last `names` components.
std::filesystem::path without_last(std::filesystem::path path, int names);

/// Lists the files that could be data, by their paths from one folder. Throws InputError.
class DataFolder {
 public:
  /// `expects_datasets` is whether the weights were trained on HDF5 files. The options outlive it.
  DataFolder(std::filesystem::path base, const DataOptions& options, Modality modality, bool expects_datasets)
      : base_(std::move(base)), options_(options), modality_(modality), expects_datasets_(expects_datasets) {}

  Entries list(const std::filesystem::path& folder) const;

  /// A file that the user names is read whatever its ending.
  Entries at(const std::string& path) const;

  Entries matches_of(const std::filesystem::path& pattern) const;

  /// An entry for each split that the datasets of an HDF5 file have, as train/x and test/x do; else the file itself.
  /// `input` is the name of a dataset that will be read, if one is known.
  Entries splits_within(const Entry& file, const std::string& input) const;

 private:
  bool needs_datasets() const { return modality_ == Modality::fields || expects_datasets_; }
  void recognize_hdf5(Entries& entries) const;
  void add(Entries& entries, const Entry& entry) const;
  Entries matches_in(const Entries& folders, const std::filesystem::path& name) const;
  Entries without_strays(const Entries& entries) const;

  std::filesystem::path base_;
  const DataOptions& options_;
  Modality modality_;
  bool expects_datasets_;
};

}  // namespace ringfuse::data
