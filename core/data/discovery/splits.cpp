#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fnmatch.h>

#include <ringfuse/core/data/discovery/prediction_files.hpp>
#include <ringfuse/core/data/discovery/splits.hpp>
#include <ringfuse/core/io/archive.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;

/// The number of trailing components of `path` that form a pattern; 0 if it has none.
int pattern_depth(const fs::path& path) {
  int depth = 0;
  int names = 0;
  for (fs::path rest = path; rest.has_relative_path() && !io::path_exists(rest); rest = rest.parent_path()) {
    ++names;
    if (is_pattern(rest.filename().string())) depth = names;
  }
  return depth;
}

bool is_held_out(const Entry& entry) { return split_role_of(entry) > SplitRole::training; }

class SplitFinder {
 public:
  /// `takes_rows` is whether the weights were trained on a table or on features.
  SplitFinder(const DataOptions& options, Modality modality, bool takes_rows)
      : options_(options),
        modality_(modality),
        predicts_(options.is_for_prediction && modality == Modality::images),
        takes_rows_(takes_rows) {
    splits_.training_name = options.training_split;
    splits_.held_out_name = options.held_out_split;
    const fs::path path = options.path;
    splits_.depth = pattern_depth(path);
    splits_.is_pattern = splits_.depth > 0;
    if (!splits_.is_pattern && require_data_path(path) != io::FileType::folder) splits_.depth = 1;
    base_ = without_last(path, splits_.depth);
    const fs::path rest = base_.empty() ? path : path.lexically_relative(base_);
    if (base_.empty()) base_ = ".";
    entries_ = splits_.is_pattern ? matches_of(rest) : splits_.depth > 0 ? at(path.filename()) : list("");
    if (splits_.is_pattern && entries_.empty())
      throw InputError(fmt::format("no file matches {}. Check the pattern", options.path));
    if (entries_ == Entries{{"processed", FileKind::folder}, {"raw", FileKind::folder}})
      entries_.erase(entries_.begin());  // torchvision's MNIST folder.
    // Archives unpack into a folder of their own.
    for (int depth = 0; depth < 4 && entries_.size() == 1 && is_wrapper(entries_[0]); ++depth)
      entries_ = list(root_ = entries_[0].path);
  }

  Splits find() && {
    const bool is_one_split =
        predicts_all_matches() ||
        (splits_.depth > 0 && !entries_.empty() && entries_[0].member.empty() &&
         (std::ranges::all_of(entries_, is_held_out) || std::ranges::none_of(entries_, is_held_out)));
    const Entries all = predicts_ ? entries_ : Entries();
    if (predicts_ && options_.training_split.empty() && are_images_to_predict()) {
      splits_.training =
          Split{splits_.depth > 0 ? filter(entries_, is_image_or_folder) : Entries{{"", FileKind::folder}}};
      splits_.is_divided = false;
      if (options_.held_out_split.empty()) entries_.clear();
    } else if (options_.training_split.empty() && (is_one_split || (!predicts_ && are_class_folders()))) {
      splits_.training = is_one_split ? training_from(entries_) : Split{{{root_, FileKind::folder}}};
      splits_.is_divided = false;
      if (options_.held_out_split.empty()) entries_.clear();
    } else {
      find_training();
    }
    if (!options_.held_out_fraction && options_.held_out_split != "none") find_held_out();
    if (splits_.training && splits_.held_out) exclude_held_out(*splits_.training, *splits_.held_out);
    if (!splits_.training && (options_.is_for_training || !splits_.held_out)) reject_without_training();
    if (predicts_)
      splits_.left_out = name_left_out(all, splits_.predicted(), [&](const Entry& entry) { return key_of(entry); });
    return std::move(splits_);
  }

 private:
  /// A word such as "test" in one file's name does not narrow a pattern. The arrays within a file are still splits.
  bool predicts_all_matches() const {
    const auto is_split_array = [](const Entry& entry) { return split_role_of({entry.member}) != SplitRole::none; };
    return options_.is_for_prediction && splits_.is_pattern && options_.held_out_split.empty() &&
           std::ranges::none_of(entries_, is_split_array);
  }

  bool is_wrapper(const Entry& entry) const {
    return options_.training_split.empty() && entry.kind == FileKind::folder && split_role_of(entry) == SplitRole::none;
  }

  /// Skips what this modality cannot read, and adds a .npz file as the arrays in it.
  void add(Entries& entries, const Entry& entry) const {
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

  Entries list(const fs::path& folder) const {
    Entries entries;
    for (const Entry& entry : list_folder(base_ / folder)) add(entries, {folder / entry.path, entry.kind});
    return entries;
  }

  /// A file that the user names is read whatever its ending.
  Entries at(const std::string& path) const {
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
  Entries matches_in(const Entries& folders, const fs::path& name) const {
    Entries found;
    for (const Entry& folder : filter(folders, is_folder)) {
      for (const Entry& entry : list_folder(base_ / folder.path)) {
        if (fnmatch(name.c_str(), entry.path.c_str(), FNM_CASEFOLD) == 0)
          found.push_back({fs::path(folder.path) / entry.path, entry.kind});
      }
    }
    return found;
  }

  Entries matches_of(const fs::path& pattern) const {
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
        if (predicts_ && entry.kind == FileKind::other && starts_as_image(base_ / entry.path))
          entry.kind = FileKind::image;
        add(entries, entry);
      }
    }
    return entries;
  }

  Entries named(const std::string& name, std::string_view flag) const {
    if (io::path_exists(base_ / name)) return at(name);
    const auto has_substring = [&](const Entry& entry) {
      return io::lower_case(entry.name()).find(io::lower_case(name)) != std::string::npos;
    };
    const Entries near = std::ranges::none_of(entries_, has_substring) ? list(root_) : entries_;
    Entries entries = is_pattern(name) ? matches_of(name) : filter(near, has_substring);
    if (entries.empty() && io::path_exists(name)) entries = at(fs::absolute(name));
    if (!entries.empty()) return entries;
    throw InputError(
        fmt::format("{} {} matches no data in {}, which holds {}. Name a path, a pattern or a substring of a name",
                    flag, name, base_.string(), names_of(near)));
  }

  static bool has(const Entries& entries, FileKind kind) { return std::ranges::count(entries, kind, &Entry::kind) > 0; }

  /// Whether the entries are class folders. Beside other classes, a folder of images called "train" is a class too.
  bool are_class_folders() const {
    std::int64_t plain_folders = 0;
    for (const Entry& entry : entries_) {
      const bool has_role = split_role_of(entry) != SplitRole::none;
      if (entry.kind != FileKind::folder) {
        if (!is_image(entry) && (has_role || entry.kind != FileKind::table)) return false;
      } else if (!has_role) {
        ++plain_folders;
      } else if (const Entries inside = list(entry.path); inside.empty() || !std::ranges::all_of(inside, is_image)) {
        return false;
      }
    }
    return modality_ == Modality::images && plain_folders > (has(entries_, FileKind::table) ? 1 : 0);
  }

  bool are_images_to_predict() const {
    if (entries_.empty()) return splits_.depth == 0;  // The images may have no endings.
    return has_only_images(entries_, takes_rows_) && (are_class_folders() || are_undivided_images(entries_));
  }

  /// Some archives have a file twice: by itself, and in a folder of its name.
  Entries without_copies(const Entries& entries) const {
    const Entries files = filter(entries, std::not_fn(is_folder));
    return filter(entries, [&](const Entry& entry) {
      return !is_folder(entry) || std::ranges::none_of(files, [&](const Entry& file) {
        const fs::path path = file.path;
        return path.parent_path() / path.stem() == entry.path && io::path_exists(base_ / entry.path / path.filename());
      });
    });
  }

  /// Returns nothing for images that are not in class folders, unless they are to be predicted.
  std::optional<Split> split_from(const Entries& candidates, std::string_view flag, bool are_listed = false) const {
    const Entries sets = without_copies(filter(candidates, std::not_fn(is_image)));
    const bool are_all_taken =
        sets.empty() || (are_listed && candidates.size() > 1 && std::ranges::all_of(sets, is_folder) &&
                         std::ranges::none_of(sets, is_unpacked_array));
    if (predicts_ && !candidates.empty() && are_all_taken) return Split{candidates};
    if (sets.empty()) return std::nullopt;
    if (std::ranges::all_of(sets, is_unpacked_array)) {
      Entries arrays;
      for (const Entry& folder : sets) std::ranges::copy(list(folder.path), std::back_inserter(arrays));
      return split_from(arrays, flag);
    }
    Split split = choose_split(sets, base_, flag, are_listed, !predicts_);
    if (split.kind() != FileKind::folder) return split;
    const Entries inside = list(split.files[0].path);
    if (predicts_ && (inside.empty() || std::ranges::any_of(inside, is_image))) return split;
    const Entries folders = filter(inside, is_folder);
    if (folders.size() == 1 && is_split_wrapper(folders[0])) return split_from(folders, flag);
    if (modality_ == Modality::images && !folders.empty()) return split;
    const Entries files = filter(inside, std::not_fn(is_folder));
    return std::ranges::any_of(files, is_image) ? std::nullopt : split_from(files, flag);
  }

  /// Whether a split's only folder is a wrapper, as in seg_train/seg_train/forest or val/images/1.jpg.
  bool is_split_wrapper(const Entry& folder) const {
    const fs::path path = folder.path;
    const Entries inside = list(path);
    return path.filename() == path.parent_path().filename() || io::lower_case(path.filename().string()) == "images" ||
           (std::ranges::none_of(inside, is_image) && std::ranges::count_if(inside, is_folder) > 1);
  }

  /// `name` is the flag's value, if it has one.
  Split require_split(const Entries& candidates, std::string_view flag, const std::string& name) const {
    const bool are_listed = name.empty() ? splits_.depth > 0 : is_pattern(name) || io::path_exists(base_ / name);
    if (std::optional<Split> split = split_from(candidates, flag, are_listed)) return *split;
    if (candidates.empty()) reject_without_training();
    throw InputError(fmt::format("in {}, {} {}", base_.string(), names_of(candidates),
                                 modality_ == Modality::tokens
                                     ? "has no .bin, .npy or .txt files. Put the tokens there"
                                     : "gives no images with classes. Put each class's images in a folder of its own, "
                                       "as in train/cat/1.jpg"));
  }

  Split training_from(const Entries& candidates) const {
    return require_split(candidates, "--train-part", options_.training_split);
  }

  Entries with_role(SplitRole role) const {
    return filter(entries_, [role](const Entry& entry) { return split_role_of(entry) == role; });
  }

  void find_training() {
    Entries candidates = options_.training_split.empty() ? with_role(SplitRole::training)
                                                         : named(options_.training_split, "--train-part");
    if (candidates.empty()) {
      candidates =
          filter(with_role(SplitRole::none), [](const Entry& entry) { return entry.kind != FileKind::folder; });
      splits_.is_divided = false;
    }
    if (candidates.empty()) return;
    try {
      splits_.training = training_from(candidates);
    } catch (const InputError&) {
      const bool has_other =
          std::ranges::any_of(entries_, is_held_out) || (predicts_ && !options_.held_out_split.empty());
      if (options_.is_for_training || options_.held_out_fraction || !has_other) throw;
    }
    const std::set<std::string> taken = keys_of(candidates);
    std::erase_if(entries_, [&](const Entry& entry) { return taken.contains(key_of(entry)); });
  }

  std::string key_of(const Entry& entry) const {
    const fs::path path = (fs::absolute(base_) / entry.path / "").lexically_normal();
    return path.string() + entry.member;
  }

  std::set<std::string> keys_of(const Entries& entries) const {
    std::set<std::string> keys;
    for (const Entry& entry : entries) keys.insert(key_of(entry));
    return keys;
  }

  /// Removes the held-out files from the training split, since --test-part may name some of its files.
  void exclude_held_out(Split& training, const Split& held_out) {
    const std::set<std::string> held_out_keys = keys_of(held_out.files);
    Split rest;
    for (std::size_t index = 0; index < training.files.size(); ++index) {
      if (held_out_keys.contains(key_of(training.files[index]))) continue;
      rest.files.push_back(training.files[index]);
      if (!training.labels.empty()) rest.labels.push_back(training.labels[index]);
    }
    if (rest.files.empty()) {
      if (!predicts_)
        splits_.warnings.emplace_back("the validation split is trained on too, so its loss says little about new data");
      return;
    }
    training = std::move(rest);
    if (!predicts_ && is_folder(held_out.files[0]) && held_out_keys.begin()->starts_with(key_of(training.files[0]))) {
      throw InputError(fmt::format("{} is among the class folders of {}, and would be trained on. Move it out",
                                   held_out.describe(), options_.path));
    }
  }

  void find_held_out() {
    if (!options_.held_out_split.empty()) {
      splits_.held_out =
          require_split(named(options_.held_out_split, "--test-part"), "--test-part", options_.held_out_split);
      return;
    }
    for (const SplitRole role : {SplitRole::t10k, SplitRole::validation, SplitRole::test}) {
      const Entries all = with_role(role);
      const Entries alike =
          filter(all, [&](const Entry& entry) { return splits_.training && entry.kind == splits_.training->kind(); });
      if (all.empty()) continue;
      const bool is_unlabelled = !predicts_ && role == SplitRole::test && has(alike, FileKind::array) &&
                                 std::ranges::count(alike, ContentHint::inputs, content_hint_of) == std::ssize(alike);
      if (!is_unlabelled) splits_.held_out = split_from(alike.empty() ? all : alike, "--test-part", splits_.is_pattern);
      if (splits_.held_out) return;
      splits_.warnings.push_back(fmt::format("{} has no {}, so it is not evaluated", names_of(all),
                                             is_unlabelled ? "labels" : "folder for each class"));
    }
  }

  [[noreturn]] void reject_without_training() const {
    if (splits_.held_out) {
      throw InputError(fmt::format("{} has {}, but no training split. Add one, or name it with --train-part",
                                   options_.path, splits_.held_out->describe()));
    }
    reject_unknown_data(options_.path, modality_);
  }

  const DataOptions& options_;
  Modality modality_;
  bool predicts_;  ///< Labels are not needed.
  bool takes_rows_;
  fs::path base_;
  std::string root_;  ///< Where `entries_` are, from `base_`.
  Entries entries_;
  Splits splits_;
};

}  // namespace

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

Splits find_splits(const DataOptions& options, Modality modality, const InputSpec& weights_spec) {
  const SplitSpec& trained = weights_spec.split;
  const bool takes_rows = weights_spec.columns || weights_spec.size == image::Size{1, 1};
  DataOptions named = options;
  if (named.training_split.empty()) named.training_split = trained.training_split;
  if (named.held_out_split.empty() && !named.held_out_fraction) named.held_out_split = trained.held_out_split;
  if (options.is_for_prediction && named.held_out_split == "none") named.held_out_split.clear();
  if (named.training_split != options.training_split || named.held_out_split != options.held_out_split) {
    try {
      Splits splits = SplitFinder(named, modality, takes_rows).find();
      const bool takes_all = options.is_for_prediction && splits.is_pattern && options.held_out_split.empty();
      if (!takes_all && splits.training && splits.training->names_fingerprint() == trained.files) return splits;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): then it is other data.
    }
  }
  return SplitFinder(options, modality, takes_rows).find();
}

}  // namespace ringfuse::data
