#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/core/io/log_file.hpp>

// The files in --out, and how to tell them from a user's files of the same names.

namespace ringfuse::launch {

inline constexpr const char* run_name = "run.json";
inline constexpr const char* metrics_name = "metrics.jsonl";
inline constexpr const char* weights_name = "model.safetensors";
inline constexpr const char* weights_index_name = "model.safetensors.index.json";
inline constexpr const char* best_weights_name = "best.safetensors";
inline constexpr const char* validation_name = "validation.jsonl";
inline constexpr const char* evaluation_name = "evaluation.json";
inline constexpr const char* predictions_name = "predictions.csv";
inline constexpr const char* field_predictions_name = "predictions.h5";
inline constexpr const char* ranges_name = "gradient_ranges.jsonl";
inline constexpr const char* classes_name = "classes.jsonl";
inline constexpr const char* breakdown_name = "accounts.json";
inline constexpr const char* summary_name = "summary.json";

/// An empty marker. It exists from when a corrupt image has ended a job until the next checkpoint.
inline constexpr const char* corrupt_image_name = ".ringfuse-corrupt-image";

/// When a finished run is extended, its summary becomes `summary-step-N.json`.
inline constexpr std::string_view earlier_summary_prefix = "summary-step-";
std::string earlier_summary_name(std::int64_t steps);

/// Whether it is the name of the index, or as model-00001-of-00003.safetensors.
bool is_sharded_weights_name(std::string_view name);

/// Whether the file starts as ringfuse starts a file of that name.
bool is_own_result(const std::filesystem::path& path);

/// Call it before writing a log. Returns whether the file has contents, and throws InputError if they are a user's.
bool check_existing_log(const std::filesystem::path& path);

/// Opens metrics.jsonl or validation.jsonl for appending, truncated after this step.
std::unique_ptr<io::LogFile> open_step_log(const std::filesystem::path& path, std::int64_t last_step,
                                           io::LogFile::Pause pause);

}  // namespace ringfuse::launch
