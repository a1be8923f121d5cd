#include <fmt/format.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/tools/study/point_log.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view log_marker = "# ringfuse scale replaces this log at the point's next run\n";

std::filesystem::path numbered_log(const std::filesystem::path& folder, const Point& point, int number) {
  return folder / "runs" / (number == 1 ? point.key() + ".log" : fmt::format("{}.{}.log", point.key(), number));
}

bool is_own_log(std::string_view start) { return start.starts_with(log_marker); }

}  // namespace

std::filesystem::path next_log_path(const std::filesystem::path& folder, const Point& point) {
  int number = 1;
  while (!may_overwrite(numbered_log(folder, point, number), is_own_log)) ++number;
  return numbered_log(folder, point, number);
}

std::filesystem::path start_log(const std::filesystem::path& folder, const Point& point) {
  std::filesystem::path path = next_log_path(folder, point);
  io::write_atomically(path, log_marker);
  return path;
}

std::string read_log(const std::filesystem::path& folder, const Point& point) {
  constexpr std::size_t most = 1U << 24U;
  const std::string own = start_of_file(next_log_path(folder, point), most);
  // The logs of earlier releases have no marker line.
  return is_own_log(own) ? own.substr(log_marker.size()) : start_of_file(numbered_log(folder, point, 1), most);
}

}  // namespace ringfuse::launch
