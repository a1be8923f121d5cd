#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/format.h>

#include <ringfuse/comm/backends/nccl/module.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/loadable.hpp>
#include <ringfuse/launch/cli/command_line.hpp>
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

/// Collective. One warning stands for all nodes.
void warn_about_cores(comm::World& world, std::span<const cpu::Cores> node) {
  const std::string own = warning_about_cores(world.host_of(world.rank()), node, cpu::machine_core_count(),
                                              std::getenv("SLURM_JOB_ID") != nullptr);
  const std::vector<char> has_one = world.all_gather(static_cast<char>(!own.empty()));
  const auto first = std::ranges::find(has_one, 1);
  if (first == has_one.end()) return;
  const std::string caution = world.broadcast(own, static_cast<int>(first - has_one.begin()));
  if (world.rank() == 0) print_warning(caution);
}

/// Collective.
int own_share_of_cores(comm::World& world) {
  const std::vector<cpu::Cores> cores = world.all_gather_lists(cpu::allowed_cores());
  std::vector<cpu::Cores> node;
  for (const int rank : world.local_ranks()) node.push_back(cores[rank]);
  warn_about_cores(world, node);
  return cpu::fair_thread_count(cores[world.rank()], node, cpu::core_quota());
}

/// None where the CPU is the right choice.
std::vector<cuda::Gpu> find_gpus(DeviceChoice choice) {
  if (choice == DeviceChoice::cpu) return {};
  try {
    return load_module<cuda::RuntimeModule>().list_gpus();
  } catch (const InputError& error) {
    if (choice == DeviceChoice::automatic && !has_nvidia_hardware()) return {};
    throw InputError(fmt::format(
        "{}: {}. To run on the CPU instead, pass --device cpu",
        choice == DeviceChoice::cuda ? "--device cuda" : "this node has a GPU, but it cannot be used", error.what()));
  }
}

/// Returns whether any ranks share a GPU, which is refused unless it was asked for.
bool check_sharing(comm::World& world, const cuda::Gpu& own, const Options& options) {
  const std::vector<std::string> uuids = world.all_gather_texts(own.uuid);
  const auto sharers = first_sharers(uuids);
  world.together([&] {
    if (!sharers || options.share_gpus) return;
    throw InputError(
        fmt::format("{} and {} would share one GPU ({}). Start a rank for each GPU of a node, or pass --share-gpus",
                    world.name_of(sharers->first), world.name_of(sharers->second), uuids[sharers->first]));
  });
  return sharers.has_value();
}

comm::Route choose_route(comm::World& world, const OpenDevice& opened, const Options& options, Progress& progress) {
  const comm::Route nccl = options.nccl_chooses ? comm::Route::nccl : comm::Route::nccl_ring;
  const auto choice = static_cast<std::size_t>(options.transport);
  world.require_same({{"--transport", std::array{"auto", "mpi", "nccl"}.at(choice)}});
  if (options.transport != TransportChoice::automatic)
    return options.transport == TransportChoice::nccl ? nccl : comm::Route::mpi;
  if (world.size() == 1 || opened.device->kind() == "cpu" || opened.gpus_are_shared) return comm::Route::mpi;
  try {
    world.together([] { load_module<comm::NcclModule>(); });
    return nccl;
  } catch (const comm::JobError& error) {
    progress.warn(fmt::format("{}. Until then gradients go through host memory, which is slower", error.what()));
    return comm::Route::mpi;
  }
}

}  // namespace

OpenDevice open_device(comm::World& world, const Options& options) {
  std::vector<cuda::Gpu> gpus;
  world.together([&] { gpus = find_gpus(options.device); });
  world.require_same({{"--device", gpus.empty() ? "cpu" : "cuda"}});
  const int cores = own_share_of_cores(world);
  const int usual_workers = std::clamp(gpus.empty() ? cores / 4 : cores - 1, 1, 32);
  OpenDevice opened{.reading = {static_cast<int>(options.workers.value_or(usual_workers)),
                                options.reading.skips_corrupt, cpu::unbind_thread,
                                [&activity = world.activity()] { activity.note_progress(); }}};
  if (gpus.empty()) {
    world.together([&] {
      const cpu::Options chosen = cpu_options(options, cores);
      opened.threads = chosen.threads;
      opened.device = cpu::make_device(chosen);
    });
    return opened;
  }

  const int index = gpu_for(world.local_rank(), static_cast<int>(gpus.size()));
  opened.gpu = fmt::format("GPU {} ({}, {})", index, gpus[index].name, gpus[index].uuid);
  opened.has_bf16 = gpus[index].capability >= 80;
  opened.gpus_are_shared = check_sharing(world, gpus[index], options);
  world.together([&] {
    if (options.amp == DType::bf16 && !opened.has_bf16) {
      throw InputError(fmt::format("--amp bf16 needs sm_80 or later, but the {} is sm_{}. Use fp16", gpus[index].name,
                                   gpus[index].capability));
    }
    opened.device = load_module<cuda::RuntimeModule>().open(index);
  });
  return opened;
}

comm::EngineOptions choose_engine(comm::World& world, const OpenDevice& opened, const Options& options,
                                  Progress& progress) {
  const comm::Route route = choose_route(world, opened, options, progress);
  if (route != comm::Route::mpi && options.algorithm != comm::Algorithm::automatic) {
    progress.warn("--algorithm does not apply to NCCL. Add --transport mpi, or use --nccl-algorithm");
  }
  comm::EngineOptions chosen{route, options.algorithm};
  if (options.transport == TransportChoice::automatic) chosen.fallback.warn = print_warning;
  return chosen;
}

void report_attention(Progress& progress, Device& device) {
  const AttentionPath path = device.compute_stream().attention_path();
  if (path.is_slow) {
    progress.warn(
        fmt::format("attention is {}. It writes out all its scores, which is several times slower", path.text));
  } else if (!path.text.empty()) {
    progress.say_unless_quiet("attn   " + path.text);
  }
}

}  // namespace ringfuse::launch
