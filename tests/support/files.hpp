#pragma once

#include <filesystem>
#include <string>

#include "support/reference_training.hpp"

namespace ringfuse::testing {

namespace fs = std::filesystem;

/// A temporary folder. Its name has a space and an accent, as users' folders do.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// Creates the parent folders too, and returns the path.
fs::path write_file(const fs::path& path, const std::string& contents);
std::string read_file(const fs::path& path);

std::string gzip(const std::string& contents);
std::string idx_bytes(const Shape& shape, const std::string& values);

/// Writes images of 8x8 pixels in IDX files. The brightest quarter is the class. `split` is "train" or "t10k".
reference::Samples write_idx_part(const fs::path& folder, const std::string& split, std::int64_t count,
                                  std::uint64_t seed);

/// Random weights of "mlp" or "cnn" for the images of `write_idx_part`.
reference::Weights random_weights(const std::string& model);

fs::path write_weights(const fs::path& path, const reference::Weights& weights);
reference::Weights read_weights(const fs::path& path);

}  // namespace ringfuse::testing
