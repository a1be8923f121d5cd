#pragma once

#include <cstdint>
#include <filesystem>

#include <ringfuse/core/io/log_file.hpp>
#include <ringfuse/launch/output/json_record.hpp>

namespace ringfuse::launch {

/// An event file for TensorBoard. Each job adds one to the folder.
class EventFile {
 public:
  /// TensorBoard drops what earlier files have from `first_step` on.
  EventFile(const std::filesystem::path& folder, std::int64_t first_step, io::LogFile::Pause pause);

  /// Logs each number of the record as a scalar, tagged with `prefix` and its name.
  void add(std::int64_t step, std::string_view prefix, const JsonRecord& record);

  io::LogFile& file() { return file_; }

 private:
  void write_event(std::int64_t step, const std::string& contents);

  io::LogFile file_;
};

}  // namespace ringfuse::launch
