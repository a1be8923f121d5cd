#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/io/safetensors.hpp>

namespace ringfuse::launch {

/// A run's final weights: model.safetensors or, as transformers writes a large model, model-00001-of-00003.safetensors
/// and the others with their index.
class WeightFiles {
 public:
  /// A tensor is never split, so its file may be larger than `max_bytes`.
  WeightFiles(const std::vector<io::TensorToSave>& tensors, io::Metadata metadata, std::int64_t max_bytes);

  std::int64_t bytes() const { return bytes_; }

  /// The file that --init would open first.
  const char* main_name() const;

  /// All files are whole and synced before `before_commit`. They then get their names, and the index comes last.
  void write(const std::filesystem::path& folder, const std::function<void()>& before_commit) const;

  /// For `before_commit`. Renames the weights that are in the way, unless they equal the new ones. ringfuse's own go to
  /// `earlier`, or, if they are several files, into a folder of that stem. Returns a warning, or an empty string.
  std::string rename_earlier(const std::filesystem::path& folder, const std::filesystem::path& earlier) const;

 private:
  std::string name_of(std::size_t file) const;
  std::string index() const;
  void write_from(std::size_t file, const std::filesystem::path& folder,
                  const std::function<void()>& before_commit) const;

  std::vector<std::vector<io::TensorToSave>> files_;
  io::Metadata metadata_;
  std::int64_t bytes_ = 0;
};

}  // namespace ringfuse::launch
