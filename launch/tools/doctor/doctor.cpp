#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/setup/runtime.hpp>
#include <ringfuse/launch/tools/doctor/doctor.hpp>
#include <ringfuse/launch/tools/doctor/output.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Ranks normally compute at the same time, as in training. If they share cores or a GPU, the OS scheduler
/// would make some look slow, so the ranks of that machine take turns.
int turn_to_compute(comm::World& world, const RankDevice& opened) {
  const std::vector<std::string> machines = world.all_gather_texts(machine_identity());
  const std::string& own = machines[world.rank()];
  const auto on_machine = std::ranges::count(machines, own);
  const bool is_oversubscribed =
      opened.gpus_are_shared || on_machine > std::ssize(world.local_ranks()) || on_machine > machine_core_count();
  return is_oversubscribed ? static_cast<int>(std::count(machines.begin(), machines.begin() + world.rank(), own)) : 0;
}

std::vector<RankInfo> gather_rank_info(comm::World& world, const Device& device, const std::vector<double>& speeds) {
  const std::vector<Cores> cores = world.all_gather_lists(cpu::allowed_cores());
  const std::vector<std::string> devices = world.all_gather_texts(device.description());
  const std::vector<std::string> libraries =
      world.all_gather_texts(fmt::format("{}, {}", comm::mpi::library_version(), device.libraries()));
  std::vector<RankInfo> ranks;
  ranks.reserve(world.size());
  for (int rank = 0; rank < world.size(); ++rank)
    ranks.push_back({world.host_of(rank), cores[rank], devices[rank], libraries[rank], speeds[rank]});
  return ranks;
}

}  // namespace

ExitStatus doctor(comm::World& world, const RunConfig& config, const DoctorConfig& options) {
  world.require_same(
      {{"--slow-below", fmt::to_string(options.slow_below)}, {"--min-gbit", fmt::to_string(options.min_gigabits)}});
  Progress progress(ProgressStyle::plain, world.rank());
  Runtime runtime(world, config);
  const RankDevice& opened = runtime.rank_device();
  comm::Engine& engine = runtime.start_engine();

  std::vector<int> leaders;
  leaders.reserve(world.topology().node_count());
  std::vector<std::vector<int>> nodes;
  for (int node = 0; node < world.topology().node_count(); ++node)
    leaders.push_back(nodes.emplace_back(world.topology().ranks_on(node)).front());
  DoctorResults results{.transport = runtime.transport()};
  if (!opened.gpu.empty()) results.gpu_checks = compare_gpus_with_cpu(engine, opened.gpu, opened.has_bf16);
  results.all_reduce = probe_all_reduce(engine);
  results.between_hosts = probe_links(engine, {leaders}, options.slow_below).front();
  results.within_hosts = probe_links(engine, nodes, options.slow_below);
  results.ranks = gather_rank_info(world, *opened.device,
                                   probe_compute(engine, turn_to_compute(world, opened), options.slow_below));
  const std::vector<std::string> skip_reasons = world.all_gather_texts(results.gpu_checks.skip_reason);
  for (int rank = 0; rank < world.size(); ++rank) results.ranks[rank].skip_reason = skip_reasons[rank];

  const std::vector<Finding> findings = diagnose(results, options);
  if (world.rank() == 0)
    progress.print_lines(options.json ? format_doctor_json(results, findings) : format_doctor_text(results, findings));
  return findings.empty() ? status_done : status_findings;
}

}  // namespace ringfuse::launch
