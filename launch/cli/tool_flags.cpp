#include <algorithm>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

/// For a list with commas, or "all".
template <class Item>
Setter some_of(std::vector<Item>& field, const std::vector<std::string_view>& names) {
  return [&field, names, all = field](const std::string& value) {
    field.clear();
    std::istringstream list(value + ',');
    for (std::string name; value != "all" && std::getline(list, name, ',');)
      field.push_back(all[parse_choice(name, names)]);
    if (field.empty()) field = all;
  };
}

}  // namespace

FlagGroup bench_exchange_flags(BenchConfig& config) {
  config.workloads.assign(exchange_workloads.begin(), exchange_workloads.end());
  return {
      "Gradients",
      {{"workload", "NAMES",
        "resnet50 or gpt2 (their gradients), tiny (1,000 tensors of 256 values), latency (one value), several with "
        "commas, or all (default)",
        some_of(config.workloads, config.workloads)},
       {"path", "NAME", "plan (default; as in training), named (a collective for each tensor) or grouped (one for all)",
        word(config.path, {"plan", "named", "grouped"})}}};
}

FlagGroup bench_collectives_flags(BenchConfig& config) {
  using comm::Collective;
  config.collectives = {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter,
                        Collective::broadcast, Collective::all_to_all};
  std::vector<std::string_view> collectives(config.collectives.size());
  std::ranges::transform(config.collectives, collectives.begin(), [](Collective each) { return name_of(each); });
  std::vector<std::string_view> types(all_types.size() - 1);  // The last is bool, which has no sum.
  std::transform(all_types.begin(), all_types.end() - 1, types.begin(), [](DType each) { return name_of(each); });
  const auto bytes = [](std::int64_t& field) {
    return [&field](const std::string& value) { field = parse_bytes(value); };
  };
  return {
      "Collectives",
      {{"collective", "NAMES", fmt::format("{}, several with commas, or all (default)", fmt::join(collectives, ", ")),
        some_of(config.collectives, collectives)},
       {"type", "TYPE", fmt::format("{} (default: fp32)", fmt::join(types, ", ")), choice<DType>(config.type, types)},
       {"min-bytes", "SIZE", "the first size, as in 8, 64K, 32M or 2G (default: 8)", bytes(config.min_bytes)},
       {"max-bytes", "SIZE", "the size to stop at (default: 32M)", bytes(config.max_bytes)},
       {"factor", "N", "the factor from one size to the next (default: 4)", integer(config.factor, 2, 1024)}}};
}

FlagGroup bench_flags(Command command, BenchConfig& config) {
  config.seconds = command == Command::bench_collectives ? 0.1 : command == Command::bench_exchange ? 2 : 5;
  FlagGroup group{
      "Measuring",
      {{"seconds", "S",
        fmt::format("how long to measure each result, which takes {} (default: {})",
                    command == Command::bench_input   ? "3 batches or more"
                    : command == Command::bench_train ? "5 steps or more"
                                                      : "3 to 1,000 repeats",
                    config.seconds),
        not_negative(config.seconds)},
       {"json", "", "print a line of JSON for each result", toggle(config.json)},
       {std::string(CommandLine::config_flag), "FILE", "options as lines of name = value; the command line wins"}}};
  if (command != Command::bench_train) return group;
  group.flags.insert(group.flags.begin() + 1,
                     {{"steps", "N", "measure this many steps instead", integer(config.steps, 1, 100'000'000)},
                      {"drop-steps", "N",
                       fmt::format("warm-up steps, which are not measured (default: {})", BenchConfig().warmup_steps),
                       integer(config.warmup_steps, 1, 100'000'000)},
                      {"out", "FILE", "write the JSON to this file too", path(config.out)}});
  return group;
}

FlagGroup doctor_flags(DoctorConfig& config, DeviceConfig& device) {
  return {
      "Checks",
      {{"slow-below", "X",
        fmt::format("report a link or a rank with less than this fraction of the job's typical speed (default: {:g})",
                    DoctorConfig().slow_below),
        number(config.slow_below, "a number from 0 to 1", [](double x) { return x >= 0 && x <= 1; })},
       {"min-gbit", "X", "also report links between hosts below X Gbit/s, even if all are that slow",
        not_negative(config.min_gigabits)},
       {"threads", "N", "CPU threads per rank, as in train", integer(device.threads, 1, 1024)},
       {"json", "", "print one JSON object instead", toggle(config.json)}}};
}

}  // namespace ringfuse::launch
