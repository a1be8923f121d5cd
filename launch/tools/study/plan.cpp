#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/plan.hpp>

namespace ringfuse::launch {
namespace {

bool has_open_mpi() { return comm::mpi::library_version().starts_with("Open MPI"); }

comm::Settings identity_of(const Study& study) {
  comm::Settings settings{{"--model", study.flag("model")}, {"--ranks-per-node", std::to_string(study.ranks_per_node)}};
  for (const auto& [name, value] : study.flags) settings.emplace_back("--" + name, value.empty() ? "set" : value);
  return settings;
}

/// One thread count for all points, or 0 if none is needed. By default a single rank would take the cores that several
/// must share, which would distort the efficiency.
std::int64_t threads_for_all_points(const ScaleRequest& request) {
  if (request.uses_slurm) return 0;
  // The launcher may not pass the variable on to the ranks.
  if (const char* stated = std::getenv("OMP_NUM_THREADS")) return std::strtoll(stated, nullptr, 10);
  const std::int64_t most =
      request.ranks_per_node > 0 ? std::min(request.ranks_per_node, request.ranks.back()) : request.ranks.back();
  if (request.ranks_per_node > 0 && request.ranks.front() >= most) return 0;
  const cpu::Cores cores = cpu::allowed_cores();
  return cpu::fair_thread_count(cores, std::vector(std::min<std::int64_t>(most, 1024), cores), cpu::core_quota());
}

Words launcher_of(const ScaleRequest& request) {
  if (!request.launcher.empty()) return request.launcher;
  return {request.uses_slurm ? "srun" : "mpirun"};
}

}  // namespace

void extend_study(Study& study, const ScaleRequest& request) {
  Study wanted{.name = study.name, .flags = request.flags, .ranks_per_node = request.ranks_per_node};
  if (study.any_run() != nullptr ||
      std::ranges::any_of(study.points, [](const Point& point) { return !point.job.empty(); })) {
    const SettingsChange change(identity_of(study), identity_of(wanted));
    if (!change.is_empty()) change.throw_mismatch(request.out, "Choose another --out, or use its settings");
    if (const std::int64_t fitting = threads_for_all_points(request); fitting > 0 && fitting < study.threads) {
      throw InputError(fmt::format(
          "{} was measured with {} per rank, but at {} there are cores for only {}. Choose another --out, and measure "
          "all sizes there",
          request.out, format_count(study.threads, "thread"), format_count(request.ranks.back(), "rank"), fitting));
    }
  } else {
    const std::string per_rank = wanted.flag("batch-size");
    const std::string global = wanted.flag("global-batch");
    const std::int64_t fewest = request.ranks.front();
    wanted.batch_size = !per_rank.empty() ? std::stoll(per_rank)
                        : !global.empty() ? divide_up(std::stoll(global), fewest)
                                          : request.default_batch;
    wanted.global_batch = !global.empty() ? std::stoll(global) : wanted.batch_size * fewest;
    wanted.threads = wanted.flag("threads").empty() ? threads_for_all_points(request) : 0;
    study = wanted;
  }
  study.repeats = request.repeats;
  if (!request.networks.empty()) study.networks = request.networks;
  for (const std::string& scaling : request.scalings) {
    if (std::ranges::count(study.scalings, scaling) == 0) study.scalings.push_back(scaling);
    for (const Setting& setting : request.settings) {
      for (const std::int64_t ranks : request.ranks) {
        const Point point{setting, ranks, study.global_batch_for(scaling, ranks)};
        if (point.global_batch > 1'000'000'000)
          throw InputError("the global batch would exceed a billion samples. Lower --batch-size");
        if (std::ranges::count(study.points, point.key(), &Point::key) == 0) study.points.push_back(point);
      }
    }
  }
  // Drop the points of earlier requests that were never started.
  std::erase_if(study.points, [&](const Point& point) {
    return point.runs.empty() && point.failure.empty() && point.job.empty() && !is_requested(study, point, request);
  });
}

bool is_requested(const Study& study, const Point& point, const ScaleRequest& request) {
  return std::ranges::count(request.ranks, point.ranks) > 0 &&
         std::ranges::count(request.settings, point.setting) > 0 &&
         std::ranges::any_of(request.scalings, [&](const std::string& scaling) {
           return study.global_batch_for(scaling, point.ranks) == point.global_batch;
         });
}

void record_launcher(Study& study, const ScaleRequest& request) {
  std::string launcher = shell_line(launcher_of(request));
  if (request.uses_slurm) {
    Words sbatch = request.sbatch;
    sbatch.insert(sbatch.begin(), "sbatch");
    launcher += " in " + shell_line(sbatch);
  }
  if (std::ranges::count(study.launchers, launcher) == 0) study.launchers.push_back(launcher);
}

Words run_command_of(const Study& study, const Point& point, const ScaleRequest& request) {
  Words words = launcher_of(request);
  const auto lacks = [given = words](std::string_view option) {
    return std::ranges::none_of(given, [&](const std::string& word) { return word.find(option) != std::string::npos; });
  };
  const auto add = [&words](const Words& more) { words.insert(words.end(), more.begin(), more.end()); };
  const std::string per_node = std::to_string(std::min(study.ranks_per_node, point.ranks));
  add({"-n", std::to_string(point.ranks)});
  if (std::filesystem::path(words[0]).filename() == "srun") {
    if (lacks("--mpi") && std::getenv("SLURM_MPI_TYPE") == nullptr) add({has_open_mpi() ? "--mpi=pmix" : "--mpi=pmi2"});
    if (study.ranks_per_node > 0)
      add({fmt::format("--nodes={}", divide_up(point.ranks, study.ranks_per_node)), "--ntasks-per-node=" + per_node});
    add({"--kill-on-bad-exit"});
  } else if (has_open_mpi()) {
    if (lacks("-bind-to")) add({"--bind-to", "none"});  // By default, the binding depends on the rank count.
    if (lacks("-map-by"))
      add({"--map-by",
           study.ranks_per_node > 0 ? fmt::format("ppr:{}:node:OVERSUBSCRIBE", per_node) : "slot:OVERSUBSCRIBE"});
  } else if (study.ranks_per_node > 0) {
    add({"-ppn", per_node});
  }

  add({std::filesystem::read_symlink("/proc/self/exe"), "bench", "train"});
  for (const auto& [name, value] : study.flags) {
    if (name != "batch-size" && name != "global-batch")
      add({value.empty() ? "--" + name : fmt::format("--{}={}", name, value)});
  }
  if (study.threads > 0) add({fmt::format("--threads={}", study.threads)});
  add(point.setting.flags());
  add({fmt::format("--global-batch={}", point.global_batch), "--out"});
  return words;
}

}  // namespace ringfuse::launch
