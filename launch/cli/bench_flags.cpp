#include <algorithm>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/cli/bench_flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/launch/tools/bench/workloads.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): they are this file's vocabulary.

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

FlagGroup exchange_flags(BenchOptions& b) {
  b.workloads.assign(exchange_workloads.begin(), exchange_workloads.end());
  return {
      "The exchange",
      {{"workload", "NAMES",
        "resnet50 or gpt2 (their gradients), tiny (1,000 tensors of 256 values), latency (one value), several with "
        "commas, or all (default)",
        some_of(b.workloads, b.workloads)},
       {"path", "NAME", "plan (default; as in training), named (a collective for each tensor) or grouped (one for all)",
        word(b.path, {"plan", "named", "grouped"})}}};
}

FlagGroup sweep_flags(BenchOptions& b) {
  using comm::Collective;
  b.collectives = {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter, Collective::broadcast,
                   Collective::all_to_all};
  std::vector<std::string_view> collectives(b.collectives.size());
  std::ranges::transform(b.collectives, collectives.begin(), [](Collective each) { return name_of(each); });
  std::vector<std::string_view> types(all_types.size() - 1);  // The last is bool, which has no sum.
  std::transform(all_types.begin(), all_types.end() - 1, types.begin(), [](DType each) { return name_of(each); });
  const auto bytes = [](std::int64_t& field) {
    return [&field](const std::string& value) { field = parse_bytes(value); };
  };
  return {
      "The sweep",
      {{"collective", "NAMES", fmt::format("{}, several with commas, or all (default)", fmt::join(collectives, ", ")),
        some_of(b.collectives, collectives)},
       {"type", "TYPE", fmt::format("{} (default: fp32)", fmt::join(types, ", ")), choice<DType>(b.type, types)},
       {"min-bytes", "SIZE", "the first size, as in 8, 64K, 32M or 2G (default: 8)", bytes(b.min_bytes)},
       {"max-bytes", "SIZE", "the size to stop at (default: 32M)", bytes(b.max_bytes)},
       {"factor", "N", "from one size to the next (default: 4)", integer(b.factor, 2, 1024)}}};
}

FlagGroup measure_flags(Job job, BenchOptions& b) {
  b.seconds = job == Job::bench_collectives ? 0.1 : job == Job::bench_exchange ? 2 : 5;
  return {"Measuring",
          {{"seconds", "S",
            fmt::format("the time for each result, which takes {} (default: {})",
                        job == Job::bench_input   ? "3 batches or more"
                        : job == Job::bench_train ? "5 steps or more"
                                                  : "3 to 1,000 repeats",
                        b.seconds),
            not_negative(b.seconds)},
           {"json", "", "print a line of JSON for each result", toggle(b.json)},
           {std::string(CommandLine::config_flag), "FILE", "options as lines of name = value; the command line wins"}}};
}

}  // namespace ringfuse::launch
