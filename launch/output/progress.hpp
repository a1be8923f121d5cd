#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/launch/config/output_config.hpp>

namespace ringfuse::launch {

/// What the progress bar or a progress line shows.
struct ProgressStatus {
  std::int64_t step = 0;
  std::int64_t steps = 1;
  std::int64_t epoch = 0;
  std::int64_t epochs = 1;
  double loss = 0;
  double learning_rate = 0;
  double samples_per_s = 0;
  double seconds_left = 0;
  std::string flops{};  ///< Optional, as in "1.2 TFLOP/s".
};

/// The bar fits in `width` columns without wrapping.
std::string format_bar(const ProgressStatus& status, int width);
std::string format_line(const ProgressStatus& status);

/// As in "0:42" and "3:05:00".
std::string format_duration(double seconds);

/// Prints a job's messages and its progress. Only rank 0 prints.
class Progress {
 public:
  Progress(ProgressStyle style, int rank);

  /// Prints one line. `print` is for results; `print_info` is silent under `--progress none`.
  void print(std::string_view line);
  void print_info(std::string_view line);

  /// Only this keeps line breaks. The others replace them, so that a path cannot fake a line of ringfuse's.
  void print_lines(std::string_view lines);

  /// Like `print_info`, but the line takes the place of the bar, which is then drawn below it.
  void print_above_bar(std::string_view line);

  void warn(std::string_view message);

  /// A bar is redrawn ten times a second; a plain line is printed if the step is `logged`.
  void show(const ProgressStatus& status, bool logged);

  /// For work without a loss, as in "predicted 1000 of 5000 samples". A plain line is printed every ten seconds.
  void show_count(std::string_view verb, std::int64_t done, std::int64_t samples, double seconds);

 private:
  bool is_rank_zero_;
  ProgressStyle style_;
  bool bar_is_last_line_ = false;
  std::chrono::steady_clock::time_point drawn_;
  double counted_at_ = 0;
};

}  // namespace ringfuse::launch
