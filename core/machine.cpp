#include <algorithm>
#include <cstring>
#include <fstream>
#include <span>

#include <elf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <ringfuse/core/machine.hpp>
#include <ringfuse/core/shape.hpp>
#include <ringfuse/core/stopwatch.hpp>

namespace ringfuse {
namespace {

const Stopwatch since_launch;

std::string find_build_id(std::span<const unsigned char> notes, std::int64_t alignment) {
  for (std::size_t start = 0; start + sizeof(ElfW(Nhdr)) <= notes.size();) {
    ElfW(Nhdr) note{};
    std::memcpy(&note, &notes[start], sizeof note);
    const std::size_t contents = start + round_up(sizeof note + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && std::memcmp(&notes[start + sizeof note], "GNU", 4) == 0)
      return fmt::format("{:02x}", fmt::join(notes.subspan(contents, note.n_descsz), ""));
    start = contents + round_up(note.n_descsz, alignment);
  }
  return {};
}

}  // namespace

std::string machine_identity() {
  std::string boot;
  return std::ifstream("/proc/sys/kernel/random/boot_id") >> boot ? boot : fmt::format("process-{}", getpid());
}

std::int64_t process_bytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == std::string(field) + ':' && status >> kibibytes) break;
  }
  return kibibytes << 10;
}

std::int64_t shared_memory_limit() {
  struct sysinfo machine {};
  sysinfo(&machine);
  const auto swap = static_cast<std::int64_t>(machine.totalswap * machine.mem_unit);
  auto limit = static_cast<std::int64_t>(machine.totalram * machine.mem_unit);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    for (std::string group = line.substr(line.find('/')) + '/'; !group.empty(); group.pop_back()) {
      if (!group.ends_with('/')) continue;
      std::ifstream file(is_version_2 ? "/sys/fs/cgroup" + group + "memory.max"
                                      : "/sys/fs/cgroup/memory" + group + "memory.limit_in_bytes");
      if (std::int64_t bytes = 0; file >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit + swap;
}

double seconds_since_launch() { return since_launch.seconds(); }

std::string build_identity() {
  std::string identity;
  dl_iterate_phdr(
      [](dl_phdr_info* program, std::size_t /*size*/, void* result) {
        auto& identities = *static_cast<std::string*>(result);
        // The program comes first. Of its libraries, only libringfuse counts.
        if (!identities.empty() && std::strstr(program->dlpi_name, "/libringfuse.so") == nullptr) return 0;
        std::string found;
        for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
          if (segment.p_type != PT_NOTE || !found.empty()) continue;
          // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
          const auto* notes = reinterpret_cast<const unsigned char*>(program->dlpi_addr + segment.p_vaddr);
          found = find_build_id({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
        }
        identities.append(identities.empty() ? "" : "+").append(found.empty() ? "unknown" : found.substr(0, 12));
        return 0;
      },
      &identity);
  return identity;
}

}  // namespace ringfuse
