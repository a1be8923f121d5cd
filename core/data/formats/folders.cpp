#include <algorithm>
#include <memory>

#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/part_choice.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;
using Kind = Entry::Kind;

/// The images' paths from their class's folder, in one string: a million of their own would take three times as much.
struct Listing {
  std::vector<std::string> classes;
  std::vector<std::int64_t> class_ends;  ///< In samples.
  std::string paths;
  std::vector<std::uint32_t> path_ends;
  std::int64_t strays = 0;  ///< Files that might be images, but are not named so.
  std::string first_stray;

  std::int64_t class_of(std::int64_t sample) const {
    return std::ranges::upper_bound(class_ends, sample) - class_ends.begin();
  }

  fs::path path_of(std::int64_t sample) const {
    const std::uint32_t begin = sample == 0 ? 0 : path_ends[sample - 1];
    return fs::path(classes[class_of(sample)]) / std::string_view(paths).substr(begin, path_ends[sample] - begin);
  }

  static auto fields(auto& self) {
    return std::tie(self.classes, self.class_ends, self.paths, self.path_ends, self.strays, self.first_stray);
  }
};

/// As downloads are named: "photo" or "photo.jpg?w=600".
bool could_be_an_image(const Entry& entry) {
  const std::string name = io::lower_case(entry.path);
  const auto has = [&](const char* piece) { return name.find(piece) != std::string::npos; };
  return entry.kind == Kind::other && (!has(".") || has("?") || has("&"));
}

/// A broken link or a locked file is the sample's own fault.
io::Extent open_image_file(const fs::path& path) {
  try {
    return io::open_extent(path);
  } catch (const InputError&) {
    std::error_code unknown;
    if (fs::is_symlink(path, unknown) && !fs::exists(path, unknown))
      throw image::Undecodable(path.string() + " is a link to nothing");
    if (access(path.c_str(), R_OK) != 0 && errno == EACCES)
      throw image::Undecodable(path.string() + " may not be read");
    throw;
  }
}

/// A folder's own images come before those of its folders, as in torchvision.
void add_images(Listing& listing, const fs::path& class_folder, const fs::path& within, const Request& request) {
  constexpr std::int64_t deepest = 16;
  constexpr std::size_t most_path_bytes = 1U << 31U;
  const fs::path folder = class_folder / within;
  if (std::distance(within.begin(), within.end()) > deepest)
    io::refuse(folder.string(),
               fmt::format("is more than {} folders deep. Look for a link that leads in a circle", deepest));
  const Entries entries = list_folder(folder);
  for (const Entry& entry : entries) {
    if (could_be_an_image(entry) && listing.strays++ == 0) listing.first_stray = folder / entry.path;
    if (!is_image(entry)) continue;
    if (entry.kind == Kind::other_image && !request.skips_corrupt) {
      io::refuse((folder / entry.path).string(),
                 "is neither JPEG nor PNG. Convert it, or pass --skip-corrupt to leave such images out");
    }
    listing.paths += (within / entry.path).native();
    if (listing.paths.size() > most_path_bytes)
      io::refuse(folder.string(), "brings the names of the images past 2 GiB. Pack them into WebDataset shards");
    listing.path_ends.push_back(static_cast<std::uint32_t>(listing.paths.size()));
  }
  for (const Entry& entry : entries) {
    if (entry.kind == Kind::folder) add_images(listing, class_folder, within / entry.path, request);
  }
}

Listing list_classes(const fs::path& root, const Request& request, bool is_for_training) {
  Listing listing;
  fs::path empty_class;
  for (const Entry& entry : list_folder(root)) {
    if (entry.kind != Kind::folder) continue;
    const std::size_t before = listing.path_ends.size();
    add_images(listing, root / entry.path, {}, request);
    if (listing.path_ends.size() == before && empty_class.empty()) empty_class = root / entry.path;
    listing.classes.push_back(entry.path);
    listing.class_ends.push_back(std::ssize(listing.path_ends));
  }
  if (listing.path_ends.empty()) refuse_unknown(root, Modality::images);
  if (std::ssize(listing.classes) > max_classes)
    io::refuse(root.string(), "has more than a million classes. Use fewer");
  if (is_for_training && !empty_class.empty()) {
    io::refuse(empty_class.string(),
               "has no JPEG or PNG images, but would count as a class. Move it away, or put its images in");
  }
  return listing;
}

}  // namespace

Samples open_class_folders(Opening& opening, const Part& part, bool is_for_training) {
  const fs::path root = opening.path_of(part.files[0]);
  const auto listing = std::make_shared<const Listing>(
      opening.crew.from_first([&] { return list_classes(root, opening.request, is_for_training); }));
  Samples samples{
      .format = "class folders", .storage = Samples::Storage::image_files, .labels = {{}, listing->classes}};
  if (listing->strays > 0) {
    opening.warnings.push_back(fmt::format("files that do not end in .jpg or .png are left out: {} in all, such as {}",
                                           listing->strays, listing->first_stray));
  }
  samples.index_print = io::Fingerprint().add(std::as_bytes(std::span(listing->paths))).text();
  samples.labels.numbers.reserve(listing->path_ends.size());
  for (std::int32_t label = 0; label < std::ssize(listing->classes); ++label)
    samples.labels.numbers.resize(listing->class_ends[label], label);
  samples.place =
      samples.label_place = [root, listing](std::int64_t sample) { return (root / listing->path_of(sample)).string(); };
  samples.read = [root, listing](std::int64_t sample, Buffer& room) {
    return read_image_file(open_image_file(root / listing->path_of(sample)), room);
  };
  return samples;
}

}  // namespace ringfuse::data
