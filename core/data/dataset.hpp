#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/core/data/options.hpp>
#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::data {

/// The shape and type of one sample, as a Dataset writes it.
struct SampleLayout {
  Shape input;
  DType type = DType::uint8;  ///< uint8 or fp32 for images, int32 for tokens.
  Shape labels{};

  /// The device divides images by this, and then normalises them.
  float divisor = 1;
  Normalization normalization{};

  DType label_type = DType::int32;   ///< fp32 for regression, whose targets are read as the labels' bits.
  bool has_missing_targets = false;  ///< Those are read as NaN.

  /// Any target may be missing, which only reading it shows. So `Dataset::missing_targets` does not count them.
  bool finds_missing_targets = false;

  std::int64_t input_bytes() const { return element_count(input) * size_of(type); }
};

/// One thread's working buffers, reused from sample to sample.
struct Scratch {
  std::vector<std::uint8_t> stored;
  std::vector<std::uint8_t> decoded;
  std::vector<std::uint8_t> scaled;
  std::vector<std::uint8_t> resized;
  bool names_corrupt_samples = true;  ///< Whether errors name the sample, which may take a scan of its shard.
};

/// Samples of one shape, read by index, as in PyTorch's map-style Dataset. Thread-safe.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  virtual SampleLayout layout() const = 0;

  /// The result depends on the index and the epoch alone. Throws image::Undecodable for a sample that could be skipped.
  virtual void read(std::int64_t index, std::int64_t epoch, std::span<std::byte> input, std::span<std::int32_t> labels,
                    Scratch& scratch) const = 0;

  /// How many of the sample's targets are missing. It reads no file.
  virtual std::int64_t missing_targets(std::int64_t /*index*/) const { return 0; }

  /// What predictions.csv calls the sample: its file's name, or else its index.
  virtual std::string name_of(std::int64_t index) const { return std::to_string(index); }

  /// How many samples are worth waking a thread for.
  virtual std::int64_t samples_per_task() const { return divide_up(128 << 10, layout().input_bytes()); }

  /// Identifies the samples, whatever their path or format.
  virtual std::string fingerprint() const = 0;

  /// This rank's term of a fingerprint over all image files: see `fingerprint_files`. Empty for other data.
  virtual std::optional<std::uint64_t> files_fingerprint_term(int /*rank*/, int /*ranks*/) const {
    return std::nullopt;
  }
};

/// A fingerprint reads at most this many bytes, evenly spaced over the data.
inline constexpr std::int64_t fingerprint_bytes = std::int64_t{256} << 20;

}  // namespace ringfuse::data
