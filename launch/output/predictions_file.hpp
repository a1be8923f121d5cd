#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/output/run_folder.hpp>

namespace ringfuse::launch {

/// The file of `predict`, on rank 0. It grows under a temporary name, so it appears whole or not at all.
class PredictionsFile {
 public:
  /// The folder outlives it.
  PredictionsFile(const RunFolder& folder, std::string_view name);
  ~PredictionsFile();

  void resize(std::int64_t size);
  void write_at(std::int64_t offset, std::string_view bytes);

  /// Renames an earlier file that differs from this one, and returns a warning about that.
  std::string commit();

 private:
  const RunFolder& folder_;
  std::filesystem::path path_;
  std::filesystem::path partial_;
  io::File file_;
  std::size_t unsynced_bytes_ = 0;
};

}  // namespace ringfuse::launch
