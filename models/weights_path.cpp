#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/shard_index.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/weights_path.hpp>

namespace ringfuse::models {
namespace {

namespace fs = std::filesystem;

/// As "microsoft/resnet-50" and "gpt2" do.
bool looks_like_hub_name(const fs::path& path) {
  const std::string name = path.string();
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_./").find(c) != std::string_view::npos;
  };
  return std::ranges::all_of(name, is_plain) && std::ranges::count(name, '/') <= 1 &&
         std::isalnum(static_cast<unsigned char>(name.front())) != 0 && name.back() != '/' &&
         !io::is_among(path.extension().string(), {".safetensors", ".json", ".bin", ".pt", ".pth"}) &&
         (path.has_parent_path() ? !io::path_exists(path.parent_path()) : name.find("gpt2") != std::string::npos);
}

[[noreturn]] void reject_unfinished_run(const fs::path& run) {
  std::string newest;
  if (io::status_of(run / "checkpoints").type == io::FileType::folder) {
    for (const io::FolderEntry& entry : io::list_folder(run / "checkpoints")) {
      if (entry.name.starts_with("step-") && entry.name.size() >= newest.size()) newest = entry.name;
    }
  }
  std::string others;
  if (io::path_exists(run / "best.safetensors"))
    others = fmt::format(", or pass --init {}", (run / "best.safetensors").string());
  if (!newest.empty()) others += fmt::format(", or pass --init {}", (run / "checkpoints" / newest).string());
  io::reject(
      run.string(),
      "holds a run that has not finished, so it has no model.safetensors. Run its command again to finish it" + others);
}

void check_weights_folder(const fs::path& folder) {
  const auto has = [&](const char* name) { return io::path_exists(folder / name); };
  if (has("model.safetensors") || has("model.safetensors.index.json") || has(io::shard_index_name)) return;
  if (has("run.json") || has("metrics.jsonl")) reject_unfinished_run(folder);
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json", "tf_model.h5", "flax_model.msgpack"}) {
    if (!has(name)) continue;
    io::reject(folder.string(),
               fmt::format("has {} but no model.safetensors, and ringfuse reads only safetensors. Convert it in "
                           "transformers: load it with from_pretrained, then call save_pretrained",
                           name));
  }
  if (has("adapter_config.json")) {
    io::reject(folder.string(),
               "holds a PEFT adapter, not a whole model. Merge it with merge_and_unload, then call save_pretrained");
  }
  if (has("snapshots") && has("blobs")) {
    io::reject(folder.string(), fmt::format("is a model's place in Hugging Face's cache. Name one of the folders in {}",
                                            (folder / "snapshots").string()));
  }
}

}  // namespace

fs::path checked_weights_path(const fs::path& path) {
  const io::FileType type = io::status_of(path).type;
  if (type == io::FileType::folder) check_weights_folder(path);
  if (type != io::FileType::none || path.empty()) return path;
  if (path.filename() == "model.safetensors" && io::path_exists(path.parent_path() / "run.json"))
    reject_unfinished_run(path.has_parent_path() ? path.parent_path() : ".");
  if (looks_like_hub_name(path)) {
    throw InputError(fmt::format(
        "--init {0} does not exist. If it is a model on Hugging Face's hub, ringfuse downloads nothing: run `hf "
        "download {0} --local-dir {1}`, then pass --init {1}",
        path.string(), path.filename().string()));
  }
  throw InputError(
      fmt::format("--init {} does not exist. Name a .safetensors file, a Hugging Face model folder or a run's --out",
                  path.string()));
}

}  // namespace ringfuse::models
