#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/output/run_folder.hpp>

// predictions.csv: its rows, which any rank formats, and the file, which rank 0 writes.

namespace ringfuse::launch {

/// Turns a model's outputs into lines of CSV: the likeliest class and its probability, or the targets in the data's
/// units.
class PredictionFormat {
 public:
  PredictionFormat(const data::InputSpec& spec, bool all_probabilities);

  std::string header() const;
  /// The columns after `sample`.
  std::int64_t columns() const;

  /// The outputs must be finite.
  void append_row(std::string& text, std::string_view sample, std::span<const float> outputs) const;
  void append_empty_row(std::string& text, std::string_view sample) const;

 private:
  std::string class_name(std::int64_t number) const;

  const data::InputSpec& spec_;
  bool all_probabilities_;
  std::vector<int> digits_;  ///< For each target.
};

/// The file grows under a temporary name, so it appears whole or not at all.
class PredictionsFile {
 public:
  /// The folder outlives it.
  explicit PredictionsFile(const RunFolder& folder);
  ~PredictionsFile();

  void append(std::string_view text);

  /// Renames an earlier file that differs from this one, and returns a warning about that.
  std::string commit();

 private:
  const RunFolder& folder_;
  std::filesystem::path partial_;
  io::File file_;
  std::int64_t size_ = 0;
  std::int64_t synced_size_ = 0;
};

}  // namespace ringfuse::launch
