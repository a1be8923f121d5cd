#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fnmatch.h>

#include <ringfuse/core/data/part_choice.hpp>
#include <ringfuse/core/data/parts.hpp>
#include <ringfuse/core/io/archive.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;
using Kind = Entry::Kind;

fs::file_status status_of(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!error) return status;
  throw InputError(
      fmt::format("cannot read data from {}: {}. Check the path and its permissions", path.string(), error.message()));
}

bool is_there(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

/// Some unpackers put train-images-idx3-ubyte into a folder of that name.
bool is_unpacked_array(const Entry& entry) {
  return entry.kind == Kind::folder && kind_of_file(fs::path(entry.path).filename().string()) == Kind::array;
}

class Finder {
 public:
  Finder(const Request& request, Modality modality) : request_(request), modality_(modality) {
    const fs::path path = request.path;
    const bool names_many = !is_there(path) && is_pattern(path.filename().string());
    parts_.is_one_file = names_many || !fs::is_directory(status_of(path));
    base_ = parts_.is_one_file ? folder_of(path) : path;
    entries_ = names_many ? matches_of(path.filename()) : parts_.is_one_file ? at(path.filename()) : list("");
    if (names_many && entries_.empty())
      throw InputError(fmt::format("no file matches {}. Check the pattern", request.path));
    // Archives unpack into a folder of their own.
    for (int depth = 0; depth < 4 && entries_.size() == 1 && is_wrapper(entries_[0]); ++depth)
      entries_ = list(root_ = entries_[0].path);
  }

  Parts find() && {
    const bool is_one_part = parts_.is_one_file && !entries_.empty() && entries_[0].member.empty();
    if (request_.training_part.empty() && (is_one_part || are_classes())) {
      parts_.training = is_one_part ? training_from(entries_) : Part{{{root_, Kind::folder}}};
      parts_.is_divided = false;
      entries_.clear();
    } else {
      find_training();
    }
    if (!request_.held_out_fraction && request_.held_out_part != "none") find_held_out();
    if (!parts_.training && (request_.is_for_training || !parts_.held_out)) refuse_without_training();
    return std::move(parts_);
  }

 private:
  bool is_wrapper(const Entry& entry) const {
    return request_.training_part.empty() && entry.kind == Kind::folder && role_of(entry) == Role::none;
  }

  /// Leaves out what this kind of model cannot read, and takes .npz files apart.
  void add(Entries& entries, const Entry& entry) const {
    const bool is_for_tokens = entry.kind == Kind::text;
    const bool is_for_both = entry.kind == Kind::folder || entry.kind == Kind::binary;
    if (entry.kind == Kind::other || (!is_for_both && is_for_tokens != (modality_ == Modality::tokens))) return;
    if (entry.kind != Kind::archive) return entries.push_back(entry);
    io::Archive archive(io::open_extent(base_ / entry.path), io::Archive::Kind::zip);
    while (const auto member = archive.next()) {
      if (member->name.ends_with(".npy") && !is_clutter(fs::path(member->name).filename().string()))
        entries.push_back({entry.path, Kind::array, member->name.substr(0, member->name.size() - 4)});
    }
  }

  Entries list(const fs::path& folder) const {
    Entries entries;
    for (const Entry& entry : list_folder(base_ / folder)) add(entries, {folder / entry.path, entry.kind});
    return entries;
  }

  /// What is named outright is read whatever its ending.
  Entries at(const std::string& path) const {
    const fs::file_status status = status_of(base_ / path);
    Kind kind = fs::is_directory(status) ? Kind::folder : kind_of_file(fs::path(path).filename().string());
    if (modality_ == Modality::tokens) {
      if (kind != Kind::folder && kind != Kind::binary) kind = Kind::text;
    } else if (fs::is_fifo(status)) {
      kind = Kind::pipe;
    } else if (kind == Kind::other || kind == Kind::text) {
      kind = kind_by_contents(base_ / path);
    }
    Entries entries;
    add(entries, {path, kind});
    return entries;
  }

  Entries matches_of(const fs::path& pattern) const {
    Entries entries;
    for (const fs::path name : expand_braces(pattern)) {
      if (!is_pattern(name.filename().string())) {
        std::ranges::copy(at(name), std::back_inserter(entries));
        continue;
      }
      for (const Entry& entry : list_folder(base_ / name.parent_path())) {
        if (fnmatch(name.filename().c_str(), entry.path.c_str(), FNM_CASEFOLD) == 0)
          add(entries, {name.parent_path() / entry.path, entry.kind});
      }
    }
    return entries;
  }

  Entries named(const std::string& name, std::string_view flag) const {
    if (is_there(base_ / name)) return at(name);
    Entries entries = is_pattern(name) ? matches_of(name) : those(entries_, [&](const Entry& entry) {
      return io::lower_case(entry.name()).find(io::lower_case(name)) != std::string::npos;
    });
    if (entries.empty() && is_there(name)) entries = at(fs::absolute(name));
    if (!entries.empty()) return entries;
    throw InputError(
        fmt::format("{} {} matches no data in {}, which holds {}. Name a path, a pattern or a piece of a name", flag,
                    name, base_.string(), names_of(entries_)));
  }

  static bool has(const Entries& entries, Kind kind) { return std::ranges::count(entries, kind, &Entry::kind) > 0; }

  /// Beside other classes, a folder of images that is called "train" is one too.
  bool are_classes() const {
    std::int64_t plain_folders = 0;
    for (const Entry& entry : entries_) {
      const bool has_role = role_of(entry) != Role::none;
      if (entry.kind != Kind::folder) {
        if (!is_image(entry) && (has_role || entry.kind != Kind::table)) return false;
      } else if (!has_role) {
        ++plain_folders;
      } else if (const Entries inside = list(entry.path); inside.empty() || !std::ranges::all_of(inside, is_image)) {
        return false;
      }
    }
    return modality_ == Modality::images && plain_folders > (has(entries_, Kind::table) ? 1 : 0);
  }

  /// Nothing for images that no folder gives a class.
  std::optional<Part> part_from(const Entries& candidates, std::string_view flag) const {
    const Entries sets = those(candidates, std::not_fn(is_image));
    if (sets.empty()) return std::nullopt;
    if (std::ranges::all_of(sets, is_unpacked_array)) {
      Entries arrays;
      for (const Entry& folder : sets) std::ranges::copy(list(folder.path), std::back_inserter(arrays));
      return part_from(arrays, flag);
    }
    Part part = choose_part(sets, base_, flag);
    if (part.kind() != Kind::folder) return part;
    const Entries inside = list(part.files[0].path);
    if (modality_ == Modality::images && has(inside, Kind::folder)) return part;
    const Entries files = those(inside, [](const Entry& entry) { return entry.kind != Kind::folder; });
    return std::ranges::any_of(files, is_image) ? std::nullopt : part_from(files, flag);
  }

  Part require_part(const Entries& candidates, std::string_view flag) const {
    if (std::optional<Part> part = part_from(candidates, flag)) return *part;
    if (candidates.empty()) refuse_without_training();
    throw InputError(fmt::format("in {}, {} {}", base_.string(), names_of(candidates),
                                 modality_ == Modality::tokens
                                     ? "has no .bin or .txt files. Put the tokens there"
                                     : "gives no images with classes. Put each class's images in a folder of its own, "
                                       "as in train/cat/1.jpg"));
  }

  Part training_from(const Entries& candidates) const { return require_part(candidates, "--train-part"); }

  Entries with_role(Role role) const {
    return those(entries_, [role](const Entry& entry) { return role_of(entry) == role; });
  }

  void find_training() {
    Entries candidates =
        request_.training_part.empty() ? with_role(Role::training) : named(request_.training_part, "--train-part");
    if (candidates.empty()) {
      candidates = those(with_role(Role::none), [](const Entry& entry) { return entry.kind != Kind::folder; });
      parts_.is_divided = false;
    }
    if (candidates.empty()) return;
    try {
      parts_.training = training_from(candidates);
    } catch (const InputError&) {
      if (request_.is_for_training || request_.held_out_fraction || !has_held_out_names()) throw;
    }
    std::erase_if(entries_, [&](const Entry& entry) { return std::ranges::count(candidates, entry) > 0; });
  }

  bool has_held_out_names() const {
    return std::ranges::any_of(entries_, [](const Entry& entry) { return role_of(entry) > Role::training; });
  }

  void find_held_out() {
    if (!request_.held_out_part.empty()) {
      parts_.held_out = require_part(named(request_.held_out_part, "--test-part"), "--test-part");
      return;
    }
    for (const Role role : {Role::t10k, Role::validation, Role::test}) {
      const Entries all = with_role(role);
      const Entries alike =
          those(all, [&](const Entry& entry) { return parts_.training && entry.kind == parts_.training->kind(); });
      if (all.empty()) continue;
      const bool is_unlabelled = role == Role::test && has(alike, Kind::array) &&
                                 std::ranges::count(alike, Content::inputs, content_of) == std::ssize(alike);
      if (!is_unlabelled) parts_.held_out = part_from(alike.empty() ? all : alike, "--test-part");
      if (parts_.held_out) return;
      parts_.warnings.push_back(fmt::format("{} has no labels, so it is not scored", names_of(all)));
    }
  }

  [[noreturn]] void refuse_without_training() const {
    if (parts_.held_out) {
      throw InputError(fmt::format("{} has {}, but no training part. Add one, or name it with --train-part",
                                   request_.path, parts_.held_out->describe()));
    }
    refuse_unknown(request_.path, modality_);
  }

  const Request& request_;
  Modality modality_;
  fs::path base_;
  std::string root_;  ///< Where `entries_` are, from `base_`.
  Entries entries_;
  Parts parts_;
};

}  // namespace

std::string Part::describe() const {
  const std::string first = files[0].path.empty() ? "its folders" : files[0].name();
  return files.size() == 1 ? first : fmt::format("{} and {} more", first, files.size() - 1);
}

Opening::Opening(Crew& ranks, const Request& asked, Modality modality)
    : crew(ranks),
      request(asked),
      parts(crew.from_first([&] { return Finder(request, modality).find(); })),
      warnings(parts.warnings) {
  const bool is_piped = parts.training && parts.training->kind() == Kind::pipe;
  if (!is_piped && !is_pattern(request.path)) status_of(request.path);
}

fs::path Opening::path_of(const Entry& entry) const {
  const fs::path path = request.path;
  if (!parts.is_one_file) return entry.path.empty() ? path : path / entry.path;
  const bool is_the_file = parts.training && entry.path == parts.training->files[0].path &&
                           request.training_part.empty() && !is_pattern(path.filename().string());
  return is_the_file ? path : path.parent_path() / entry.path;
}

}  // namespace ringfuse::data
