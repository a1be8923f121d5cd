#include <cstdlib>

#include <fcntl.h>
#include <fmt/format.h>

#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/log_file.hpp>
#include <ringfuse/launch/tools/run/failure_log.hpp>
#include <ringfuse/launch/tools/run/job_files.hpp>

namespace ringfuse::launch::supervisor {
namespace {

/// Storage that hangs must not keep the ranks from being restarted.
void try_or_say(const std::filesystem::path& path, const std::function<void()>& work) {
  try {
    if (const std::string failure = io::try_best_effort(path, work); !failure.empty()) say(failure);
  } catch (const InputError& error) {
    say(error.what());
  }
}

}  // namespace

void append_to_batch_record(std::string_view line) {
  const char* variable = std::getenv(comm::job_record_variable);
  if (variable == nullptr) return;
  try_or_say(variable, [path = std::filesystem::path(variable), text = std::string(line) + '\n'] {
    // The variable may name any file, so only one that the script has made is written to.
    constexpr std::string_view heading = "ringfuse job record\n";
    if (io::link_status_of(path).type == io::FileType::regular && io::read_start(path, heading.size()) == heading)
      io::File(path, O_WRONLY | O_APPEND).write(text);
  });
}

void check_summary_path(const std::string& path) {
  if (path.empty()) return;
  constexpr std::string_view start = R"({"format_version": 1, "status": )";
  if (io::path_exists(path) && !start.starts_with(io::read_start(path, start.size())))
    throw InputError(fmt::format("--summary {} is another file, and will not be overwritten. Choose another", path));
  try {
    io::write_atomically(path, "");
  } catch (const Error& error) {
    throw InputError(fmt::format("--summary: {}", error.what()));
  }
}

void write_summary(const std::string& path, const std::string& json) {
  if (!path.empty()) try_or_say(path, [path, json] { io::write_atomically(path, json + '\n'); });
}

void remove_commits(const std::filesystem::path& folder) {
  try_or_say(folder, [folder] {
    if (io::status_of(folder).type != io::FileType::folder) return;
    for (const io::FolderEntry& entry : io::list_folder(folder)) {
      if (entry.name.ends_with(".ringfuse-commit") || entry.name.ends_with(".ringfuse.partial"))
        io::remove_file(folder / entry.name);
    }
    io::remove_folder_if_empty(folder);
  });
}

}  // namespace ringfuse::launch::supervisor
