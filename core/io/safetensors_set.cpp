#include <charconv>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/safetensors_set.hpp>
#include <ringfuse/core/io/shard_index.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::io {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// The result is not an object if the file is invalid.
json read_json(const fs::path& path) {
  const auto is_shallow = [](int depth, json::parse_event_t /*event*/, json& /*value*/) { return depth <= 2; };
  return json::parse(open_file_range(path).text(0, 64 << 20), is_shallow, /*allow_exceptions=*/false);
}

std::set<fs::path> shards_in_index(const fs::path& index) {
  const json tree = read_json(index);
  std::set<fs::path> shards;
  for (const json& file : tree.is_object() ? tree.value("weight_map", json()) : json()) {
    if (file.is_string()) shards.insert(index.parent_path() / file.get<std::string>());
  }
  if (shards.empty())
    reject(index.string(),
           "is not an index of shards: it has no weight_map. Name a .safetensors file, or its .index.json");
  return shards;
}

/// All shards of a name such as model-00001-of-00003.safetensors, or else the file alone.
std::set<fs::path> shards_beside(const fs::path& file) {
  constexpr std::size_t digits = 5;
  const std::string name = file.filename();
  const std::size_t of = name.rfind("-of-");
  const auto number_at = [&](std::size_t at) {
    int number = 0;
    const bool is_whole =
        at + digits <= name.size() && std::from_chars(&name[at], &name[at + digits], number).ptr == &name[at + digits];
    return is_whole ? number : 0;
  };
  if (of == std::string::npos || of < digits || number_at(of - digits) < 1 || number_at(of + 4) < 1) return {file};
  std::set<fs::path> shards;
  for (int number = 1; number <= number_at(of + 4); ++number)
    shards.insert(file.parent_path() / fmt::format("{}{:05}{}", name.substr(0, of - digits), number, name.substr(of)));
  return shards;
}

std::set<fs::path> files_of(const fs::path& path) {
  if (path.filename() == shard_index_name) return {path};
  if (status_of(path).type != FileType::folder)
    return path.extension() == ".json" ? shards_in_index(path) : shards_beside(path);
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", shard_index_name}) {
    if (path_exists(path / name)) return files_of(path / name);
  }
  reject(path.string(),
         "is a folder without model.safetensors or model.safetensors.index.json. Name the file of the weights");
}

}  // namespace

SafetensorsSet::SafetensorsSet(const fs::path& path) {
  const std::set<fs::path> paths = files_of(path);
  for (const fs::path& each : paths) {
    if (paths.size() > 1 && !path_exists(each))
      reject(each.string(),
             fmt::format("is missing: it is one of the {} shards of these weights. Copy all of them", paths.size()));
    const SafetensorsFile& file = files_.emplace_back(
        each.filename() == shard_index_name ? open_sharded_model(each.parent_path()) : SafetensorsFile(each));
    metadata_.insert(file.metadata().begin(), file.metadata().end());
    for (const auto& [name, entry] : file.entries()) {
      const auto [other, is_new] = tensors_.emplace(name, Tensor{&file, name});
      if (!is_new)
        reject(each.string(), fmt::format("has {}, and so has {}. Use the shards of one save", io::quoted(name),
                                          other->second.file->path().string()));
    }
  }
  for (const auto& [dropped, kept] : metadata_) {
    const bool are_names = dropped.find('.') != std::string::npos && tensors_.contains(kept);
    if (are_names) tensors_.emplace(dropped, tensors_.at(kept));
  }
}

std::string SafetensorsSet::fingerprint() const {
  Fingerprint hash;
  for (const SafetensorsFile& file : files_) hash.add_all(file.source());
  return hash.text();
}

bool SafetensorsSet::are_default_in_folder() const {
  const std::string name = files_.front().path().filename();
  return name == "model.safetensors" || name.starts_with("model-00001-of-");
}

}  // namespace ringfuse::io
