#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/launch/config/output_config.hpp>

namespace ringfuse::launch {

struct Status {
  std::int64_t step = 0;
  std::int64_t steps = 1;
  std::int64_t epoch = 0;
  std::int64_t epochs = 1;
  double loss = 0;
  double learning_rate = 0;
  double samples_per_s = 0;
  double seconds_left = 0;
  std::string work{};  ///< Optional: the FLOP/s, in words.
};

/// The bar fits in `width` columns without wrapping.
std::string format_bar(const Status& status, int width);
std::string format_line(const Status& status);

/// As in "0:42" and "3:05:00".
std::string format_duration(double seconds);

/// What a job tells its user. Only rank 0's says anything.
class Progress {
 public:
  Progress(ProgressStyle style, int rank);

  /// A line that stays, in every style. Under `none`, only results should be said.
  void say(std::string_view line);
  void say_unless_quiet(std::string_view line);

  /// Only this keeps line breaks, so that one in a path cannot start a line that looks like ours.
  void say_lines(std::string_view lines);

  void warn(std::string_view message);

  /// A bar is redrawn ten times a second; a plain line is printed if the step is `logged`.
  void show(const Status& status, bool logged);

 private:
  bool speaks_;
  ProgressStyle style_;
  bool bar_is_last_line_ = false;
  std::chrono::steady_clock::time_point drawn_;
};

}  // namespace ringfuse::launch
