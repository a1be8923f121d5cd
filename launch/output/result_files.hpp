#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include <ringfuse/core/io/log_file.hpp>

// The files in --out, and how to tell them from a user's own of the same names.

namespace ringfuse::launch {

inline constexpr const char* run_name = "run.json";
inline constexpr const char* metrics_name = "metrics.jsonl";
inline constexpr const char* weights_name = "model.safetensors";
inline constexpr const char* ranges_name = "gradient_ranges.jsonl";
inline constexpr const char* classes_name = "classes.jsonl";
inline constexpr const char* accounts_name = "accounts.json";
inline constexpr const char* summary_name = "summary.json";

/// Empty. It is there from when a corrupt image has ended a job until the next checkpoint.
inline constexpr const char* corrupt_image_name = ".ringfuse-corrupt-image";

/// Whether there is anything to lose: an empty file is as good as none.
bool holds_something(const std::filesystem::path& path);

/// Whether it starts as ringfuse starts a file of that name.
bool is_own_result(const std::filesystem::path& path);

[[noreturn]] void refuse_to_overwrite(const std::filesystem::path& path);

/// Goes on after this step, and cuts later ones off.
std::unique_ptr<io::LogFile> open_metrics(const std::filesystem::path& path, std::int64_t last_step,
                                          io::LogFile::Pause pause);

}  // namespace ringfuse::launch
