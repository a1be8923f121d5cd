#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/launch/command_line.hpp>
#include <ringfuse/launch/device_choice.hpp>

namespace ringfuse::launch {
namespace {

template <class Parse>
auto from_environment(const char* name, const Parse& parse) -> std::optional<decltype(parse(""))> {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  try {
    return parse(value);
  } catch (const InputError& error) {
    throw InputError(fmt::format("the environment variable {}: {}, but got '{}'", name, error.what(), value));
  }
}

cpu::Options cpu_options(const Options& options, int fair_threads) {
  // OpenMP allows a list, whose first number is for the outermost level.
  const auto parse_threads = [](const std::string& text) {
    return parse_integer(text.substr(0, text.find(',')), 1, 1024);
  };
  const auto parse_simd = [](const std::string& text) {
    return static_cast<cpu::Simd>(parse_choice(text, {"portable", "avx2", "avx512"}));
  };
  const auto threads = options.threads ? options.threads : from_environment("OMP_NUM_THREADS", parse_threads);
  return {static_cast<int>(threads.value_or(fair_threads)),
          from_environment("RINGFUSE_SIMD", parse_simd).value_or(cpu::best_simd())};
}

}  // namespace

std::unique_ptr<Device> open_device(comm::World& world, const Options& options) {
  const std::vector<cpu::Cores> cores = world.all_gather_lists(cpu::allowed_cores());
  std::vector<cpu::Cores> node;
  for (const int rank : world.local_ranks()) node.push_back(cores[rank]);

  std::unique_ptr<Device> device;
  world.together([&] {
    if (options.device == DeviceChoice::cuda) {
      throw InputError("--device cuda: this build of ringfuse has no CUDA back end. Use --device cpu");
    }
    device =
        cpu::make_device(cpu_options(options, cpu::fair_thread_count(cores[world.rank()], node, cpu::core_quota())));
  });
  return device;
}

}  // namespace ringfuse::launch
