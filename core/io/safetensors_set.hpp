#pragma once

#include <deque>

#include <ringfuse/core/io/safetensors.hpp>

namespace ringfuse::io {

/// The tensors of one model, in one safetensors file or in several shards. Throws InputError.
class SafetensorsSet {
 public:
  struct Tensor {
    const SafetensorsFile* file = nullptr;
    std::string name;  ///< The tensor's name in `file`.

    const SafetensorsFile::Entry& entry() const { return file->entries().at(name); }
    std::vector<std::byte> bytes() const { return file->bytes_of(entry()); }
  };

  /// `path` is a file, any one of the shards, their index, a folder as transformers saves it, or a sharded checkpoint.
  explicit SafetensorsSet(const std::filesystem::path& path);
  SafetensorsSet(const SafetensorsSet&) = delete;
  SafetensorsSet& operator=(const SafetensorsSet&) = delete;

  /// A tied tensor that safetensors' save_model stored once is here under each of its names.
  const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  const Metadata& metadata() const { return metadata_; }
  std::string fingerprint() const;

  std::filesystem::path folder() const { return files_.front().path().parent_path(); }

  /// Whether these are the files that naming their folder gives.
  bool are_default_in_folder() const;

 private:
  std::deque<SafetensorsFile> files_;
  std::map<std::string, Tensor> tensors_;
  Metadata metadata_;
};

}  // namespace ringfuse::io
