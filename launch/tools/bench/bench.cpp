#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>

namespace ringfuse::launch {

Bench::Bench(Runtime& runtime, bool prints_json)
    : world_(runtime.world()),
      engine_(runtime.engine()),
      prints_json_(prints_json),
      progress_(ProgressStyle::plain, world_.rank()) {
  world_.activity().enter("the benchmark");
}

Timing Bench::time(double seconds, const std::function<void()>& run) {
  const Tensor slowest = Tensor::empty(engine_.host(), {}, DType::fp64);
  const auto max_over_ranks = [&](double own) {
    *slowest.data<double>() = own;
    comm::all_reduce(engine_, "(time)", slowest, {.op = comm::ReduceOp::max}).wait();
    return *slowest.data<double>();
  };
  std::vector<double> times;
  max_over_ranks(0);
  double total = 0;
  while (times.size() < 3 || (total < seconds && times.size() < 1000)) {
    const Stopwatch stopwatch;
    run();
    {
      const comm::Activity::Scope waiting = world_.activity().wait_for_device();
      device().compute_stream().synchronize();
    }
    times.push_back(max_over_ranks(stopwatch.seconds()));
    total += times.back();
  }
  std::ranges::sort(times);
  return {(times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2, times.front(), std::ssize(times)};
}

std::string Bench::describe() const {
  return fmt::format("{} on {}, device {}{}", format_count(world_.size(), "rank"),
                     format_count(world_.topology().node_count(), "node"), device().description(),
                     world_.size() > 1 ? ", over " + engine_.description() : "");
}

void Bench::report(JsonRecord record, const std::string& line) {
  if (!prints_json_) return progress_.print(line);
  record.insert(record.end(), {{"ranks", std::int64_t{world_.size()}},
                               {"nodes", std::int64_t{world_.topology().node_count()}},
                               {"device", device().kind()},
                               {"transport", world_.size() > 1 ? engine_.description() : "none"},
                               {"format_version", results_format_version}});
  std::string json = to_json_line(record);
  json.pop_back();
  progress_.print(json);
}

void Bench::print_unless_json(const std::string& line) {
  if (!prints_json_) progress_.print(line);
}

}  // namespace ringfuse::launch
