#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/discovery/prediction_files.hpp>
#include <ringfuse/core/data/discovery/splits.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;

bool is_held_out(const Entry& entry) { return split_role_of(entry) > SplitRole::training; }

/// What the flags and the form of --data say, before any file is listed.
Splits splits_at(const DataOptions& options) {
  Splits splits{.depth = pattern_depth(options.path),
                .training_name = options.training_split,
                .held_out_name = options.held_out_split};
  splits.is_pattern = splits.depth > 0;
  if (!splits.is_pattern && require_data_path(options.path) != io::FileType::folder) splits.depth = 1;
  return splits;
}

fs::path base_of(const fs::path& path, int depth) {
  const fs::path base = without_last(path, depth);
  return base.empty() ? "." : base;
}

class SplitFinder {
 public:
  SplitFinder(const DataOptions& options, Modality modality, const InputSpec& weights)
      : options_(options),
        modality_(modality),
        predicts_(options.is_for_prediction && modality != Modality::tokens),
        takes_rows_(weights.columns || weights.size == image::Size{1, 1}),
        splits_(splits_at(options)),
        base_(base_of(options.path, splits_.depth)),
        folder_(base_, options, modality, !weights.fields.inputs.empty()) {
    const fs::path path = options.path;
    const fs::path rest = without_last(path, splits_.depth).empty() ? path : path.lexically_relative(base_);
    entries_ = splits_.is_pattern  ? folder_.matches_of(rest)
               : splits_.depth > 0 ? folder_.at(path.filename())
                                   : folder_.list("");
    if (splits_.is_pattern && entries_.empty())
      throw InputError(fmt::format("no file matches {}. Check the pattern", options.path));
    if (entries_ == Entries{{"processed", FileKind::folder}, {"raw", FileKind::folder}})
      entries_.erase(entries_.begin());  // torchvision's MNIST folder.
    // Archives unpack into a folder of their own.
    for (int depth = 0; depth < 4 && entries_.size() == 1 && is_wrapper(entries_[0]); ++depth)
      entries_ = folder_.list(root_ = entries_[0].path);
    if (entries_.size() == 1 && entries_[0].kind == FileKind::hdf5) {
      const std::vector<std::string> inputs = names_of_inputs(options, weights);
      entries_ = folder_.splits_within(entries_[0], inputs.empty() ? "" : inputs[0]);
    }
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

  Entries named(const std::string& name, std::string_view flag) const {
    if (io::path_exists(base_ / name)) return folder_.at(name);
    const auto has_substring = [&](const Entry& entry) {
      return io::lower_case(entry.name()).find(io::lower_case(name)) != std::string::npos;
    };
    const Entries near = std::ranges::none_of(entries_, has_substring) ? folder_.list(root_) : entries_;
    Entries entries = is_pattern(name) ? folder_.matches_of(name) : filter(near, has_substring);
    if (entries.empty() && io::path_exists(name)) entries = folder_.at(fs::absolute(name));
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
      } else if (const Entries inside = folder_.list(entry.path);
                 inside.empty() || !std::ranges::all_of(inside, is_image)) {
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
      for (const Entry& folder : sets) std::ranges::copy(folder_.list(folder.path), std::back_inserter(arrays));
      return split_from(arrays, flag);
    }
    Split split = choose_split(sets, base_, flag, are_listed, !predicts_);
    if (split.kind() != FileKind::folder) return split;
    const Entries inside = folder_.list(split.files[0].path);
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
    const Entries inside = folder_.list(path);
    return path.filename() == path.parent_path().filename() || io::lower_case(path.filename().string()) == "images" ||
           (std::ranges::none_of(inside, is_image) && std::ranges::count_if(inside, is_folder) > 1);
  }

  /// `name` is the flag's value, if it has one.
  Split require_split(const Entries& candidates, std::string_view flag, const std::string& name) const {
    const bool are_listed = name.empty() ? splits_.depth > 0 : is_pattern(name) || io::path_exists(base_ / name);
    if (std::optional<Split> split = split_from(candidates, flag, are_listed)) return *split;
    if (candidates.empty()) reject_without_training();
    throw InputError(fmt::format("in {}, {} {}", base_.string(), names_of(candidates),
                                 modality_ == Modality::fields
                                     ? "has no HDF5, NetCDF-4 or NumPy files. Put the fields there"
                                 : modality_ == Modality::tokens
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
  bool predicts_;    ///< Labels are not needed.
  bool takes_rows_;  ///< The weights were trained on a table or on features.
  Splits splits_;
  fs::path base_;
  DataFolder folder_;
  std::string root_;  ///< Where `entries_` are, from `base_`.
  Entries entries_;
};

}  // namespace

std::vector<std::string> names_of_inputs(const DataOptions& options, const InputSpec& weights_spec) {
  std::vector<std::string> names = options.input_columns;
  if (!names.empty()) return names;
  for (const VariableSpec& each : weights_spec.fields.inputs) names.push_back(each.name);
  return names;
}

Splits find_splits(const DataOptions& options, Modality modality, const InputSpec& weights_spec) {
  const SplitSpec& trained = weights_spec.split;
  DataOptions named = options;
  if (named.training_split.empty()) named.training_split = trained.training_split;
  if (named.held_out_split.empty() && !named.held_out_fraction) named.held_out_split = trained.held_out_split;
  if (options.is_for_prediction && named.held_out_split == "none") named.held_out_split.clear();
  if (named.training_split != options.training_split || named.held_out_split != options.held_out_split) {
    try {
      Splits splits = SplitFinder(named, modality, weights_spec).find();
      const bool takes_all = options.is_for_prediction && splits.is_pattern && options.held_out_split.empty();
      if (!takes_all && splits.training && splits.training->names_fingerprint() == trained.files) return splits;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): then it is other data.
    }
  }
  return SplitFinder(options, modality, weights_spec).find();
}

}  // namespace ringfuse::data
