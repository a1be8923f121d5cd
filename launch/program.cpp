#include <filesystem>

#include <ringfuse/launch/command.hpp>
#include <ringfuse/launch/program.hpp>

namespace ringfuse {

int run(const Program& program, int argc, const char* const* argv) {
  if (argc < 1) return launch::run_command("ringfuse", program, {});
  return launch::run_command(std::filesystem::path(argv[0]).filename(), program, {argv + 1, argv + argc});
}

}  // namespace ringfuse
