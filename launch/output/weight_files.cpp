#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/result_files.hpp>
#include <ringfuse/launch/output/weight_files.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {

WeightFiles::WeightFiles(const std::vector<io::TensorToSave>& tensors, io::Metadata metadata, std::int64_t max_bytes)
    : metadata_(std::move(metadata)) {
  std::int64_t filled = 0;
  for (const io::TensorToSave& tensor : tensors) {
    const std::int64_t bytes = element_count(tensor.shape) * size_of(tensor.values ? DType::fp32 : DType::int64);
    if (files_.empty() || filled + bytes > max_bytes) {
      files_.emplace_back();
      filled = 0;
    }
    files_.back().push_back(tensor);
    filled += bytes;
    bytes_ += bytes;
  }
}

const char* WeightFiles::main_name() const { return files_.size() > 1 ? weights_index_name : weights_name; }

std::string WeightFiles::name_of(std::size_t file) const {
  return files_.size() > 1 ? fmt::format("model-{:05}-of-{:05}.safetensors", file + 1, files_.size()) : weights_name;
}

std::string WeightFiles::index() const {
  nlohmann::ordered_json object{
      {"metadata", {{models::weights_format_key, models::weights_format_version}, {"total_size", bytes_}}}};
  for (std::size_t file = 0; file < files_.size(); ++file) {
    for (const io::TensorToSave& tensor : files_[file]) object["weight_map"][tensor.name] = name_of(file);
  }
  return object.dump(2) + '\n';
}

void WeightFiles::write_from(std::size_t file, const std::filesystem::path& folder,
                             const std::function<void()>& before_commit) const {
  if (file == files_.size()) return before_commit();
  io::write_safetensors(folder / name_of(file), files_[file], metadata_,
                        [&](const std::filesystem::path& /*written*/) { write_from(file + 1, folder, before_commit); });
}

void WeightFiles::write(const std::filesystem::path& folder, const std::function<void()>& before_commit) const {
  write_from(0, folder, before_commit);
  if (files_.size() > 1) io::write_atomically(folder / weights_index_name, index());
}

std::string WeightFiles::rename_earlier(const std::filesystem::path& folder,
                                        const std::filesystem::path& earlier) const {
  const auto is_rewritten = [&](const std::filesystem::path& path) {
    if (!is_own_result(path)) return false;
    if (path.filename() == weights_index_name) return files_.size() > 1;
    for (std::size_t file = 0; file < files_.size(); ++file) {
      if (path.filename() == name_of(file)) return io::have_same_contents(path, io::partial_path(path));
    }
    return false;
  };
  std::string warning;
  if (const std::filesystem::path single = folder / weights_name; has_contents(single) && !is_rewritten(single)) {
    const std::filesystem::path name = is_own_result(single) ? earlier : single;
    const std::string message = rename_existing(single, name);
    if (name == single) warning = message;
  }

  // A user's shards are in the way of shards alone.
  std::vector<std::filesystem::path> shards;
  for (const io::FolderEntry& entry : io::list_folder(folder)) {
    const std::filesystem::path path = folder / entry.name;
    if (is_sharded_weights_name(entry.name) && has_contents(path) && (files_.size() > 1 || is_own_result(path)))
      shards.push_back(path);
  }
  if (std::ranges::all_of(shards, is_rewritten)) return warning;
  const bool is_expected = earlier.filename() != weights_name && std::ranges::all_of(shards, is_own_result);
  const std::filesystem::path place = io::unused_path(folder / (is_expected ? earlier.stem() : "model-earlier"));
  io::create_folders(place);
  // The index goes first, so that none is left that names a missing file.
  std::ranges::reverse(shards);
  for (const std::filesystem::path& path : shards) io::rename_path(path, place / path.filename());
  return is_expected ? warning
                     : fmt::format("{} had weights that are not from this run, which are now in {}", folder.string(),
                                   place.string());
}

}  // namespace ringfuse::launch
