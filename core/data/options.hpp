#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/image/picture.hpp>
#include <ringfuse/core/shape.hpp>

// The data flags. Whatever is empty or unset is inferred from the data.

namespace ringfuse::data {

enum class Task : std::uint8_t { classification, regression };

/// Where the data is, and how to read it.
struct DataOptions {
  std::string path;
  std::string training_split;  ///< A path, a pattern or a substring of the file names.
  std::string held_out_split;  ///< Like `training_split`, or "none".
  std::optional<double> held_out_fraction;

  std::string label_column;  ///< Columns are given by name, by number from 1, or as "first" or "last".
  std::vector<std::string> ignored_columns;
  std::vector<std::string> input_columns;
  std::vector<std::string> target_columns;
  std::optional<Task> task;
  std::optional<bool> has_header;
  char decimal_mark = 0;

  std::string axes;    ///< As in "NCHW".
  Shape sample_shape;  ///< The shape to give flat rows.
  std::int64_t token_bytes = 0;
  std::int64_t chunk_cache_mib = 256;  ///< For HDF5 chunks that span several samples.

  enum class Values : std::uint8_t { automatic, bytes, plain };
  Values values = Values::automatic;

  bool skips_corrupt = false;
  bool is_for_training = true;
  bool is_for_prediction = false;  ///< Labels are neither needed nor read.
  double pipe_timeout = 0;         ///< In seconds; 0 waits for ever.
};

struct Augmentation {
  bool flips = false;
  std::int64_t padding = 0;  ///< The padding for a random crop.
  bool resized_crop = false;

  bool operator==(const Augmentation&) const = default;
};

/// The mean and standard deviation of each channel, applied after bytes are divided by 255. Empty for none.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;

  static auto fields(auto& self) { return std::tie(self.mean, self.deviation); }
};

/// How to resize, augment and normalise images.
struct ImageOptions {
  std::optional<image::Size> size;
  std::optional<std::int64_t> channels;
  Augmentation augmentation;
  std::optional<Normalization> normalization{};  ///< One value stands for all channels.
  bool measures_normalization = false;
  std::optional<image::Alpha> alpha{};
};

}  // namespace ringfuse::data
