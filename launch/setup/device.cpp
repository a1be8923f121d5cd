#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/launch/config/parse_value.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/setup/core_binding.hpp>
#include <ringfuse/launch/setup/device.hpp>
#include <ringfuse/launch/setup/gpu_placement.hpp>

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

cpu::Options cpu_options(const DeviceConfig& config, int fair_threads) {
  // OpenMP allows a list, whose first number is for the outermost level.
  const auto parse_threads = [](const std::string& text) {
    return parse_integer(text.substr(0, text.find(',')), 1, 1024);
  };
  const auto parse_simd = [](const std::string& text) {
    return static_cast<cpu::Simd>(parse_choice(text, {"portable", "avx2", "avx512"}));
  };
  const auto threads = config.threads ? config.threads : from_environment("OMP_NUM_THREADS", parse_threads);
  return {static_cast<int>(threads.value_or(fair_threads)),
          from_environment("RINGFUSE_SIMD", parse_simd).value_or(cpu::best_simd())};
}

/// Collective. Prints one warning, however many nodes have the problem.
void warn_about_cores(comm::World& world, std::span<const Cores> node) {
  const std::string own = warning_about_cores(world.host_of(world.rank()), node, machine_core_count(),
                                              std::getenv("SLURM_JOB_ID") != nullptr);
  const std::vector<char> has_one = world.all_gather(static_cast<char>(!own.empty()));
  const auto first = std::ranges::find(has_one, 1);
  if (first == has_one.end()) return;
  const std::string warning = world.broadcast(own, static_cast<int>(first - has_one.begin()));
  if (world.rank() == 0) print_warning(warning);
}

/// Collective.
int own_share_of_cores(comm::World& world) {
  const std::vector<Cores> cores = world.all_gather_lists(cpu::allowed_cores());
  std::vector<Cores> node;
  for (const int rank : world.local_ranks()) node.push_back(cores[rank]);
  warn_about_cores(world, node);
  return cpu::fair_thread_count(cores[world.rank()], node, core_quota());
}

/// Returns none if the rank is to use the CPU.
std::vector<cuda::Gpu> find_gpus(DeviceKind choice) {
  if (choice == DeviceKind::cpu) return {};
  try {
    const auto& runtime = load_module<cuda::RuntimeModule>();
    if (runtime.is_engine_only()) {
      throw InputError(fmt::format(
          "{} is from an engine-only build, such as pip's, and cannot run a model. Install the command and its modules "
          "from one build, and unset RINGFUSE_MODULE_PATH",
          module_path(cuda::RuntimeModule::name).string()));
    }
    return runtime.list_gpus();
  } catch (const InputError& error) {
    if (choice == DeviceKind::automatic && !has_nvidia_hardware()) return {};
    throw InputError(fmt::format(
        "{}: {}. To run on the CPU instead, pass --device cpu",
        choice == DeviceKind::cuda ? "--device cuda" : "this node has a GPU, but it cannot be used", error.what()));
  }
}

/// Returns whether any ranks share a GPU, which is refused unless it was asked for.
bool check_sharing(comm::World& world, const cuda::Gpu& own, const DeviceConfig& config) {
  const std::vector<std::string> uuids = world.all_gather_texts(own.uuid);
  const auto sharers = first_sharers(uuids);
  world.run_and_sync_errors([&] {
    if (!sharers || config.share_gpus) return;
    throw InputError(
        fmt::format("{} and {} would share one GPU ({}). Start a rank for each GPU of a node, or pass --share-gpus",
                    world.name_of(sharers->first), world.name_of(sharers->second), uuids[sharers->first]));
  });
  return sharers.has_value();
}

}  // namespace

RankDevice open_device(comm::World& world, const DeviceConfig& config, DType compute_type) {
  std::vector<cuda::Gpu> gpus;
  world.run_and_sync_errors([&] { gpus = find_gpus(config.kind); });
  world.require_same({{"--device", gpus.empty() ? "cpu" : "cuda"}});
  const int cores = own_share_of_cores(world);
  RankDevice opened{.default_workers = std::clamp(gpus.empty() ? cores / 4 : cores - 1, 1, 32)};
  if (gpus.empty()) {
    world.run_and_sync_errors([&] {
      const cpu::Options chosen = cpu_options(config, cores);
      opened.threads = chosen.threads;
      opened.device = cpu::make_device(chosen);
    });
    return opened;
  }

  const int index = gpu_for(world.local_rank(), static_cast<int>(gpus.size()));
  opened.gpu = fmt::format("GPU {} ({}, {})", index, gpus[index].name, gpus[index].uuid);
  opened.has_bf16 = gpus[index].capability >= 80;
  opened.gpus_are_shared = check_sharing(world, gpus[index], config);
  world.run_and_sync_errors([&] {
    if (compute_type == DType::bf16 && !opened.has_bf16) {
      throw InputError(fmt::format("--amp bf16 needs sm_80 or later, but the {} is sm_{}. Use --amp fp16",
                                   gpus[index].name, gpus[index].capability));
    }
    opened.device = load_module<cuda::RuntimeModule>().open(index);
  });
  return opened;
}

}  // namespace ringfuse::launch
