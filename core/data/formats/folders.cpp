#include <algorithm>
#include <memory>
#include <set>

#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/core/data/discovery/split_files.hpp>
#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/name_list.hpp>
#include <ringfuse/core/image/decoder.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;

/// The images of all classes. For prediction there are no classes.
struct Listing {
  std::vector<std::string> classes;
  std::vector<std::int64_t> class_ends;  ///< In samples.
  NameList paths;                        ///< Within the class folder, or else within the data.
  Entries other_data;                    ///< For prediction: the tables, arrays and shards that were passed over.
  std::vector<std::string> warnings;

  std::int64_t class_of(std::int64_t sample) const {
    return std::ranges::upper_bound(class_ends, sample) - class_ends.begin();
  }

  fs::path path_of(std::int64_t sample) const {
    return classes.empty() ? fs::path(paths.at(sample)) : fs::path(classes[class_of(sample)]) / paths.at(sample);
  }

  static auto fields(auto& self) { return std::tie(self.classes, self.class_ends, self.paths, self.warnings); }
};

/// Classifies a file without an image ending by its first bytes, since downloads are called "photo" or
/// "photo.jpg?w=600". A binary file that is not a usual companion file may be an image of another type.
FileKind kind_by_start(const fs::path& path, const std::set<fs::path>& image_stems) {
  const std::string ending = io::lower_case(path.extension().string());
  if (io::is_among(ending, {".cache", ".csv", ".db", ".docx", ".gz", ".ini", ".json", ".lnk", ".pdf", ".tar", ".txt",
                            ".xlsx", ".xml", ".zip"}) ||
      (!ending.empty() && image_stems.contains(path.stem())) || link_target_type(path) != io::FileType::regular)
    return FileKind::other;
  const std::string start = io::open_file_range(path).text(0, 512);
  if (image::is_jpeg_or_png(start)) return FileKind::image;
  const auto is_binary = [](char letter) { return letter >= 0 && letter < '\t'; };
  return std::ranges::any_of(start, is_binary) ? FileKind::other_image : FileKind::other;
}

/// Matches "test", "val_images" and "unlabeled", but not "test tube".
bool is_named_as_held_out(const Entry& folder) {
  std::vector<std::string> words = words_of(folder.path);
  std::erase_if(words, [](const std::string& word) {
    return io::to_number(word) || io::is_among(word, {"set", "images", "imgs", "data"});
  });
  return words.size() == 1 && (split_role_of({words[0]}) > SplitRole::training ||
                               io::is_among(words[0], {"eval", "holdout", "unlabeled", "unlabelled"}));
}

/// A broken link or an unreadable file counts as a corrupt sample, which --skip-corrupt can skip.
io::FileRange open_image_file(const fs::path& path) {
  try {
    return io::open_file_range(path);
  } catch (const InputError&) {
    const auto is_locked = [&] {
      return access(path.c_str(), R_OK) == 0 || errno == ENOENT ? 0 : errno == EACCES ? 1 : -1;
    };
    if (link_target_type(path) == io::FileType::none && io::link_status_of(path).type == io::FileType::link)
      throw image::Undecodable(path.string() + " is a link to nothing");
    if (io::call_with_retries(io::Action::read, path, is_locked) == 1)
      throw image::Undecodable(path.string() + " may not be read");
    throw;
  }
}

void add_image(Listing& listing, const fs::path& root, const Entry& image, const DataOptions& options) {
  if (image.kind == FileKind::other_image && !options.skips_corrupt) {
    io::reject((root / image.path).string(),
               "is neither JPEG nor PNG. Convert it, or pass --skip-corrupt to leave such images out");
  }
  listing.paths.add(image.path, root.native());
}

/// A folder's own images come before those of its folders, as in torchvision.
void add_images(Listing& listing, const fs::path& class_folder, const fs::path& within, const DataOptions& options) {
  constexpr std::int64_t deepest = 16;
  const fs::path folder = class_folder / within;
  if (std::distance(within.begin(), within.end()) > deepest)
    io::reject(folder.string(),
               fmt::format("is more than {} folders deep. Look for a symbolic link that forms a loop", deepest));
  Entries entries = list_folder(folder);
  std::set<fs::path> image_stems;
  for (Entry& entry : entries) {
    if (!is_image(entry) && entry.kind != FileKind::folder) {
      if (image_stems.empty()) {
        for (const Entry& image : filter(entries, is_image)) image_stems.insert(fs::path(image.path).stem());
        image_stems.emplace();
      }
      const bool is_other_data = entry.kind != FileKind::other && entry.kind != FileKind::hdf5 &&
                                 image_stems.size() == 1;  // In a folder without images.
      const bool has_samples = entry.kind == FileKind::table || entry.kind == FileKind::tar ||
                               entry.kind == FileKind::array || entry.kind == FileKind::npz;
      if (options.is_for_prediction && has_samples && !image_stems.contains(fs::path(entry.path).stem()))
        listing.other_data.push_back({within / entry.path});
      if (!is_other_data) entry.kind = kind_by_start(folder / entry.path, image_stems);
    }
    if (is_image(entry)) add_image(listing, class_folder, {within / entry.path, entry.kind}, options);
  }
  for (const Entry& entry : entries) {
    if (entry.kind == FileKind::folder) add_images(listing, class_folder, within / entry.path, options);
  }
}

/// Whether a folder among the classes is the unlabelled test images that competitions leave there.
bool is_left_out(const fs::path& root, const Entry& folder, const OpenContext& context) {
  const std::vector<std::string>& known = context.weights_spec.class_names;
  const DataOptions& options = context.options;
  if (!is_named_as_held_out(folder) || std::ranges::count(known, folder.path) > 0) return false;
  if (!known.empty() || options.held_out_split == "none" || options.held_out_fraction) return true;
  io::reject((root / folder.path).string(),
             "could be a class, or images that have none. Pass --test-part none or --holdout to "
             "leave it out, or list it in --class-names");
}

Listing list_classes(const fs::path& root, const OpenContext& context, bool is_training_split) {
  const DataOptions& options = context.options;
  Listing listing;
  fs::path empty_class;
  const Entries entries = list_folder(root);
  if (const Entries loose = filter(entries, is_image); !loose.empty())
    listing.warnings.push_back(fmt::format(
        "in {}, images outside the class folders have no label, and are left out: {}", root.string(), names_of(loose)));
  for (const Entry& entry : entries) {
    if (entry.kind != FileKind::folder) continue;
    if (is_training_split && is_left_out(root, entry, context)) {
      listing.warnings.push_back(fmt::format("{} is not a class, and is left out", (root / entry.path).string()));
      continue;
    }
    const std::int64_t before = listing.paths.size();
    add_images(listing, root / entry.path, {}, options);
    if (listing.paths.size() == before && empty_class.empty()) empty_class = root / entry.path;
    listing.classes.push_back(entry.path);
    listing.class_ends.push_back(listing.paths.size());
  }
  if (listing.paths.size() == 0) reject_unknown_data(root, Modality::images);
  if (std::ssize(listing.classes) > max_classes)
    io::reject(root.string(), "has more than a million classes. Use fewer");
  if (is_training_split && (options.is_for_training || context.splits.held_out) && !empty_class.empty()) {
    io::reject(empty_class.string(),
               "has no JPEG or PNG images, but would count as a class. Move it away, or put its images in");
  }
  return listing;
}

Listing list_images(const fs::path& root, const Split& split, const DataOptions& options) {
  Listing listing;
  for (const Entry& entry : split.files) {
    if (entry.kind == FileKind::folder) {
      add_images(listing, root, entry.path, options);
    } else {
      add_image(listing, root, entry, options);
    }
  }
  if (listing.paths.size() == 0) reject_unknown_data(root / split.files[0].path, Modality::images);
  if (!listing.other_data.empty())
    listing.warnings.push_back(
        fmt::format("only the images in {} are predicted, and not {}", options.path, names_of(listing.other_data)));
  return listing;
}

Samples samples_of(OpenContext& context, const fs::path& root, const std::shared_ptr<const Listing>& listing) {
  Samples samples{.storage = Samples::Storage::image_files};
  context.warnings.insert(context.warnings.end(), listing->warnings.begin(), listing->warnings.end());
  samples.index_fingerprint = io::Fingerprint().add(std::as_bytes(std::span(listing->paths.text))).text();
  samples.location = samples.label_location = [root, listing](std::int64_t sample) {
    return (root / listing->path_of(sample)).string();
  };
  samples.open = [root, listing](std::int64_t sample) { return open_image_file(root / listing->path_of(sample)); };
  samples.read = [open = samples.open](std::int64_t sample, Buffer& scratch) {
    return read_image_file(open(sample), scratch);
  };
  return samples;
}

}  // namespace

Samples open_class_folders(OpenContext& context, const Split& split, bool is_training_split) {
  const fs::path root = context.path_of(split.files[0]);
  const auto listing = std::make_shared<const Listing>(
      context.group.from_rank_0([&] { return list_classes(root, context, is_training_split); }));
  Samples samples = samples_of(context, root, listing);
  samples.format = "class folders";
  samples.labels.names = listing->classes;
  samples.labels.numbers.reserve(listing->paths.size());
  for (std::int32_t label = 0; label < std::ssize(listing->classes); ++label)
    samples.labels.numbers.resize(listing->class_ends[label], label);
  return samples;
}

Samples open_image_files(OpenContext& context, const Split& split) {
  const fs::path root = without_last(context.options.path, context.splits.depth);
  const auto listing = std::make_shared<const Listing>(
      context.group.from_rank_0([&] { return list_images(root, split, context.options); }));
  Samples samples = samples_of(context, root, listing);
  samples.format = "image files";
  samples.unlabelled_count = listing->paths.size();
  samples.file_name = [listing](std::int64_t sample) { return std::string(listing->paths.at(sample)); };
  return samples;
}

}  // namespace ringfuse::data
