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
  archive,      ///< .npz
  table,        ///< CSV or TSV.
  binary,       ///< CIFAR's batches, or tokens.
  shard,        ///< WebDataset's tar files.
  pipe,
  text
};

/// A file, a folder or an array in a .npz file.
struct Entry {
  std::string path;  ///< From the data's folder, unless it is absolute.
  FileKind kind = FileKind::other;
  std::string member{};

  /// As in "train/mnist.npz:x".
  std::string name() const { return member.empty() ? path : path + ":" + member; }

  bool operator==(const Entry&) const = default;
  static auto fields(auto& self) { return std::tie(self.path, self.kind, self.member); }
};

FileKind kind_of_file(std::string_view name);

/// What systems and tools leave beside data, such as .DS_Store, ._cat.jpg and __MACOSX.
bool is_clutter(std::string_view name);

/// The held-out ones are in the order in which they are preferred.
enum class Role : std::uint8_t { none, training, t10k, validation, test };
Role role_of(const Entry& entry);

enum class Content : std::uint8_t { unknown, inputs, labels };
Content content_of(const Entry& entry);

/// In lower case, split at punctuation, capitals and digits: "mnistTrain_01" has "mnist", "train" and "01".
std::vector<std::string> words_of(std::string_view name);

/// The same for names that differ only in their numbers.
std::string family_of(std::string_view name);

/// The same for the numbered files of one data set. A number within a word, as in "cifar10" or "v2", names a set.
std::string set_of(std::string_view name);

/// Puts 9 before 10. It is the same for a file and its gzipped twin.
std::string sort_key(std::string_view name);

bool is_pattern(std::string_view name);

/// As a shell expands "a{b,c}" and "{08..10}". Throws InputError for more than a million names, or 64 MB of them.
std::vector<std::string> expand_braces(const std::string& pattern);

/// `none` for a link to nothing, or into a folder that may not be searched.
io::FileType type_behind_link(const std::filesystem::path& path);

/// Without clutter, and sorted by the bytes of the names, which are also the paths. Throws InputError.
std::vector<Entry> list_folder(const std::filesystem::path& folder);

}  // namespace ringfuse::data
