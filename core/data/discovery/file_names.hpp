#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/folder.hpp>

// What the name of a file says about its contents, in any letter case.

namespace ringfuse::data {

/// What a file holds. `open_split` in formats/formats.cpp picks the reader by it.
enum class FileKind : std::uint8_t {
  other,
  folder,
  image,        ///< JPEG or PNG.
  other_image,  ///< An image type that cannot be decoded.
  array,        ///< IDX or .npy.
  npz,
  table,   ///< CSV or TSV.
  binary,  ///< CIFAR's batches, or tokens.
  tar,     ///< WebDataset's shards.
  pipe,
  text,
  hdf5  ///< Or NetCDF.
};

/// A file, a folder, an array in a .npz file, or the datasets of one split in an HDF5 file.
struct Entry {
  std::string path;  ///< Relative to the data's folder, or absolute.
  FileKind kind = FileKind::other;
  std::string member{};

  /// As in "train/mnist.npz:x".
  std::string name() const { return member.empty() ? path : path + ":" + member; }

  bool operator==(const Entry&) const = default;
  static auto fields(auto& self) { return std::tie(self.path, self.kind, self.member); }
};

/// Classifies a file by the ending of its name.
FileKind kind_of_file(std::string_view name);

/// Matches what systems and tools leave beside data, such as .DS_Store, ._cat.jpg and __MACOSX.
bool is_junk_file(std::string_view name);

/// The split that a name suggests. The held-out roles are in order of preference.
enum class SplitRole : std::uint8_t { none, training, t10k, validation, test };
SplitRole split_role_of(const Entry& entry);

/// The path of a dataset, divided into the word that names a split and the rest: "train/x" and "x_train" both give "x".
struct DatasetName {
  SplitRole role = SplitRole::none;
  std::string rest;
};
DatasetName divide_dataset_name(std::string_view path);

/// Whether a name suggests inputs, as "x_train" does, or labels.
enum class ContentHint : std::uint8_t { unknown, inputs, labels };
ContentHint content_hint_of(const Entry& entry);

/// The words of a name in lower case, divided at punctuation, capitals and digits: "mnistTrain_01" has "mnist", "train"
/// and "01".
std::vector<std::string> words_of(std::string_view name);

/// The name's words, with "#" for each number: "pixel7" and "pixel8" have the same template.
std::string name_template(std::string_view name);

/// A key that the numbered files of one data set share. A number within a word, as in "cifar10" or "v2", stays in the
/// key, since it names a data set.
std::string series_key(std::string_view name);

/// Sorts 9 before 10. A file and its gzipped copy have the same key.
std::string sort_key(std::string_view name);

bool is_pattern(std::string_view name);

/// As a shell expands "a{b,c}" and "{08..10}". Throws InputError for more than a million names, or 64 MB of them.
std::vector<std::string> expand_braces(const std::string& pattern);

/// The type of a link's target: `none` if the link is broken, or leads into a folder that may not be searched.
io::FileType link_target_type(const std::filesystem::path& path);

/// The folder's entries without junk files, sorted bytewise. Each `path` is a bare name. Throws InputError.
std::vector<Entry> list_folder(const std::filesystem::path& folder);

}  // namespace ringfuse::data
