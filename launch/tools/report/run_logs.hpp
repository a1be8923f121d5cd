#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <ringfuse/launch/output/json_record.hpp>

// Reads metrics.jsonl and validation.jsonl, which a job may still be writing.

namespace ringfuse::launch {

/// A line of either log. A value that is null or absent is NaN.
struct LoggedStep {
  double step = NAN;
  double epoch = NAN;
  double loss = NAN;
  double learning_rate = NAN;
  double gradient_norm = NAN;
  double loss_scale = NAN;
  double skipped = NAN;  ///< 1 or 0.
  double samples_per_s = NAN;
  double tokens_per_s = NAN;
  double seconds = NAN;
  double accuracy = NAN;
  NamedNumbers rmse;
};

struct StoredLog {
  std::vector<LoggedStep> lines;   ///< By rising step. A line replaces earlier ones from its step on, as a resume does.
  std::int64_t damaged_lines = 0;  ///< An unfinished last line does not count.
};

/// A log that does not exist is empty.
StoredLog read_stored_log(const std::filesystem::path& path);

}  // namespace ringfuse::launch
