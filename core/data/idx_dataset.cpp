#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/idx_dataset.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/idx.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;

class IdxDataset final : public ImageDataset {
 public:
  IdxDataset(const fs::path& images, const fs::path& labels)
      : labels_(io::read_idx(labels)), images_(io::read_idx(images)), label_path_(labels) {
    if (images_.shape.size() == 3) images_.shape.push_back(1);
    if (images_.shape.size() != 4 || images_.shape[3] > 4) {
      throw InputError(
          fmt::format("{} has the shape {}. Images must be [count, height, width], or have up to 4 channels "
                      "as a last dimension",
                      images.string(), to_string(images_.shape)));
    }
    if (labels_.shape.size() != 1) {
      throw InputError(fmt::format("{} has the shape {}. Labels must be [count], one class number for each image",
                                   labels.string(), to_string(labels_.shape)));
    }
    if (images_.shape[0] != labels_.shape[0]) {
      throw InputError(fmt::format("{} has {} images, but {} has {} labels. Use two files of one data set",
                                   images.string(), images_.shape[0], labels.string(), labels_.shape[0]));
    }
    if (images_.values.view.empty()) {
      throw InputError(fmt::format("{} is empty: its shape is {}. Write it again with at least one image",
                                   images.string(), to_string(images_.shape)));
    }
    if (element_count(images_.shape) / images_.shape[0] > max_image_values) {
      throw InputError(
          fmt::format("{} has the shape {}, but an image may have {} values at most. Scale the images down",
                      images.string(), to_string(images_.shape), max_image_values));
    }
  }

  std::int64_t size() const override { return labels_.shape[0]; }
  Shape image_shape() const override { return {images_.shape.begin() + 1, images_.shape.end()}; }

  void read_image(std::int64_t index, std::span<std::byte> image) const override {
    std::ranges::copy(images_.values.view.subspan(index * image.size(), image.size()), image.begin());
  }

  std::int32_t label(std::int64_t index) const override {
    return static_cast<std::int32_t>(labels_.values.view[index]);
  }
  std::string label_source() const override { return label_path_.string(); }

 private:
  io::IdxArray labels_;
  io::IdxArray images_;
  fs::path label_path_;
};

/// Some unpackers turn the dash before "idx" into a dot. A plain file wins over its packed twin.
std::optional<fs::path> find_file(const fs::path& folder, std::string_view stem, std::string_view kind) {
  for (const std::string_view ending : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      fs::path path = folder / fmt::format("{}{}{}{}", stem, separator, kind, ending);
      std::error_code unknown;
      const fs::file_type type = fs::symlink_status(path, unknown).type();
      if (type != fs::file_type::not_found && type != fs::file_type::directory) return path;
    }
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<ImageDataset> open_idx(const fs::path& folder, Part part) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) {
    throw InputError(fmt::format("cannot read data from {}: {}. Name the folder that holds the IDX files",
                                 folder.string(), error ? error.message() : "it is not a folder"));
  }
  const std::string prefix = part == Part::training ? "train" : "t10k";
  const auto images = find_file(folder, prefix + "-images", "idx3-ubyte");
  const auto labels = find_file(folder, prefix + "-labels", "idx1-ubyte");
  if (images && labels) return std::make_unique<IdxDataset>(*images, *labels);
  if (!images && !labels) return nullptr;
  throw InputError(fmt::format("{} is missing. Put it, plain or gzipped, beside {}",
                               (folder / (prefix + (images ? "-labels-idx1-ubyte" : "-images-idx3-ubyte"))).string(),
                               (images ? *images : *labels).filename().string()));
}

}  // namespace ringfuse::data
