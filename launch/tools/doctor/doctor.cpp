#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/cpu/cores.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/setup/runtime.hpp>
#include <ringfuse/launch/tools/doctor/doctor.hpp>
#include <ringfuse/launch/tools/doctor/examination.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Ranks compute side by side, as in training. But where they must share cores or a GPU, the scheduler's
/// whims would pass for slow ranks, so those of one machine take turns.
int turn_to_compute(comm::World& world, const RankDevice& opened) {
  const std::vector<std::string> machines = world.all_gather_texts(machine_identity());
  const std::string& own = machines[world.rank()];
  const auto on_machine = std::ranges::count(machines, own);
  const bool is_crowded =
      opened.gpus_are_shared || on_machine > std::ssize(world.local_ranks()) || on_machine > cpu::machine_core_count();
  return is_crowded ? static_cast<int>(std::count(machines.begin(), machines.begin() + world.rank(), own)) : 0;
}

std::vector<RankFacts> gather_facts(comm::World& world, const Device& device, const std::vector<double>& speeds) {
  const std::vector<cpu::Cores> cores = world.all_gather_lists(cpu::allowed_cores());
  const std::vector<std::string> devices = world.all_gather_texts(device.description());
  const std::vector<std::string> libraries =
      world.all_gather_texts(fmt::format("{}, {}", comm::mpi::library_version(), device.libraries()));
  std::vector<RankFacts> facts;
  facts.reserve(world.size());
  for (int rank = 0; rank < world.size(); ++rank)
    facts.push_back({world.host_of(rank), cores[rank], devices[rank], libraries[rank], speeds[rank]});
  return facts;
}

}  // namespace

ExitStatus doctor(comm::World& world, const RunConfig& config, const DoctorConfig& asked) {
  world.require_same(
      {{"--slow-below", fmt::to_string(asked.slow_below)}, {"--min-gbit", fmt::to_string(asked.min_gigabits)}});
  Progress progress(ProgressStyle::plain, world.rank());
  Runtime runtime(world, config);
  const RankDevice& opened = runtime.rank_device();
  comm::Engine& engine = runtime.start_engine();

  std::vector<int> leaders;
  leaders.reserve(world.topology().node_count());
  std::vector<std::vector<int>> nodes;
  for (int node = 0; node < world.topology().node_count(); ++node)
    leaders.push_back(nodes.emplace_back(world.topology().ranks_on(node)).front());
  Examination found{.transport = runtime.transport()};
  if (!opened.gpu.empty()) found.compared = compare_gpus_with_cpu(engine, opened.gpu, opened.has_bf16);
  found.all_reduce = probe_all_reduce(engine);
  found.between_hosts = probe_links(engine, {leaders}, asked.slow_below).front();
  found.within_hosts = probe_links(engine, nodes, asked.slow_below);
  found.ranks =
      gather_facts(world, *opened.device, probe_compute(engine, turn_to_compute(world, opened), asked.slow_below));
  const std::vector<std::string> unchecked = world.all_gather_texts(found.compared.left_out);
  for (int rank = 0; rank < world.size(); ++rank) found.ranks[rank].unchecked = unchecked[rank];

  const std::vector<Finding> findings = diagnose(found, asked);
  if (world.rank() == 0)
    progress.say_lines(asked.json ? examination_as_json(found, findings) : format_examination(found, findings));
  return findings.empty() ? status_done : status_findings;
}

}  // namespace ringfuse::launch
