#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// How `ringfuse scale` tells a program to measure itself, and how it learns why no measurement came.

namespace ringfuse::comm {

inline constexpr const char* study_out_variable = "RINGFUSE_STUDY_OUT";
inline constexpr const char* study_steps_variable = "RINGFUSE_STUDY_STEPS";

/// Rank 0 prints these lines on standard error.
inline constexpr std::string_view engine_started_line = "ringfuse scale: waiting for the first step";
inline constexpr std::string_view first_step_line = "ringfuse scale: the first step has ended";

/// Which steps to measure.
struct StudyRun {
  std::int64_t warmup_steps = 0;
  std::int64_t steps = 0;  ///< 0 for as many as fit in `seconds`.
  double seconds = 0;
  std::string out{};  ///< The measurement's path. The timeline goes beside it. Empty outside a study.

  /// The value of `study_steps_variable`.
  std::string steps_text() const;

  /// Nothing unless `ringfuse scale` has started this process. Throws InputError.
  static std::optional<StudyRun> from_environment();
};

}  // namespace ringfuse::comm
