#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/placeholders.hpp>
#include <ringfuse/launch/tools/study/plan.hpp>

namespace ringfuse::launch {
namespace {

bool has_open_mpi() { return comm::mpi::library_version().starts_with("Open MPI"); }

comm::Settings identity_of(const Study& study) {
  comm::Settings settings{{"--model", study.flag("model")},
                          {"command", shell_line(study.command_words())},
                          {"--ranks-per-node", std::to_string(study.ranks_per_node)}};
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
  // Unlike a built-in model, PyTorch would give each rank all cores.
  if (request.command.empty() && request.ranks_per_node > 0 && request.ranks.front() >= most) return 0;
  const Cores cores = cpu::allowed_cores();
  return cpu::fair_thread_count(cores, std::vector(std::min<std::int64_t>(most, 1024), cores), core_quota());
}

void choose_batches(Study& study, const ScaleRequest& request) {
  const std::string per_rank = study.flag("batch-size");
  const std::string global = study.flag("global-batch");
  const std::int64_t fewest = request.ranks.front();
  study.batch_size = !per_rank.empty() ? std::stoll(per_rank)
                     : !global.empty() ? divide_up(std::stoll(global), fewest)
                                       : request.default_batch;
  study.global_batch = !global.empty() ? std::stoll(global) : study.batch_size * fewest;
}

void add_points(Study& study, const ScaleRequest& request, const std::string& scaling) {
  for (const Setting& setting : request.settings) {
    for (const std::int64_t ranks : request.ranks) {
      const Point point{setting, ranks, study.global_batch_for(scaling, ranks)};
      if (point.global_batch > 1'000'000'000)
        throw InputError("the global batch would exceed a billion samples. Lower --batch-size");
      if (point.global_batch % ranks != 0 && has_placeholder(request.command, batch_size_placeholder)) {
        throw InputError(
            fmt::format("a global batch of {} gives {} no whole {}. Choose another --global-batch, or --scaling weak",
                        point.global_batch, format_count(ranks, "rank"), batch_size_placeholder));
      }
      if (std::ranges::count(study.points, point.key(), &Point::key) == 0) study.points.push_back(point);
    }
  }
}

Words built_in_command(const Study& study, const Point& point) {
  Words words{std::filesystem::read_symlink("/proc/self/exe"), "bench", "train"};
  for (const auto& [name, value] : study.flags) {
    if (name != "batch-size" && name != "global-batch")
      words.push_back(value.empty() ? "--" + name : fmt::format("--{}={}", name, value));
  }
  if (study.threads > 0) words.push_back(fmt::format("--threads={}", study.threads));
  std::ranges::copy(point.setting.flags(), std::back_inserter(words));
  words.push_back(fmt::format("--global-batch={}", point.global_batch));
  return words;
}

}  // namespace

Words launcher_of(const ScaleRequest& request) {
  if (!request.launcher.empty()) return request.launcher;
  return {request.uses_slurm ? "srun" : "mpirun"};
}

void extend_study(Study& study, const ScaleRequest& request) {
  Study wanted{.name = study.name, .flags = request.flags, .ranks_per_node = request.ranks_per_node};
  for (const std::string& word : request.command) wanted.command.push_back({word});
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
    if (sets_batch(request)) choose_batches(wanted, request);
    wanted.threads = wanted.flag("threads").empty() ? threads_for_all_points(request) : 0;
    study = wanted;
  }
  study.repeats = request.repeats;
  if (!request.networks.empty()) study.networks = request.networks;
  study.report.update(request.report);
  for (const std::string& scaling : study.sets_batch() ? request.scalings : Words()) {
    if (std::ranges::count(study.scalings, scaling) == 0) study.scalings.push_back(scaling);
    add_points(study, request, scaling);
  }
  if (!study.sets_batch()) {
    if (study.scalings.empty()) study.scalings = {"weak"};  // Until the runs show which it is.
    add_points(study, request, study.scalings[0]);
  }
  // Drop the points of earlier requests that were never started.
  std::erase_if(study.points, [&](const Point& point) {
    return point.runs.empty() && point.failure.empty() && point.job.empty() && !is_requested(study, point, request);
  });
}

bool is_requested(const Study& study, const Point& point, const ScaleRequest& request) {
  return std::ranges::count(request.ranks, point.ranks) > 0 &&
         std::ranges::count(request.settings, point.setting) > 0 &&
         (!study.sets_batch() || std::ranges::any_of(request.scalings, [&](const std::string& scaling) {
           return study.global_batch_for(scaling, point.ranks) == point.global_batch;
         }));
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

Words run_command_of(const Study& study, const Point& point, const ScaleRequest& request,
                     const std::filesystem::path& out) {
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

  // Launchers differ in how they pass variables on, and env needs none of that.
  add({"env", fmt::format("{}={}", comm::study_out_variable, out.string()),
       fmt::format("{}={}", comm::study_steps_variable, request.steps.steps_text())});
  const std::string threads = study.threads > 0 ? std::to_string(study.threads) : study.flag("threads");
  if (!study.command.empty() && !threads.empty()) add({"OMP_NUM_THREADS=" + threads});
  Words program =
      study.command.empty() ? built_in_command(study, point) : with_placeholders_filled(study.command_words(), point);
  // env would take a program's path with an equals sign for a variable.
  if (program[0].find('/') < program[0].find('=') && program[0].find('=') != std::string::npos)
    add({"nice", "-n", "0"});
  add(program);
  if (request.timeout > 0)
    words.insert(words.begin(), {"timeout", "--foreground", "--kill-after=20", fmt::to_string(request.timeout)});
  return words;
}

}  // namespace ringfuse::launch
