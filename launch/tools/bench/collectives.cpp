#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>
#include <ringfuse/launch/tools/bench/commands.hpp>
#include <ringfuse/launch/tools/bench/pattern.hpp>

// Sizes and bandwidths are as in nccl-tests: the size is that of the whole array, the algorithm bandwidth is size over
// time, and the bus bandwidth is what each rank's link must carry for that.

namespace ringfuse::launch {
namespace {

using comm::Collective;

bool is_split_among_ranks(Collective collective) {
  return collective != Collective::all_reduce && collective != Collective::broadcast;
}

double bus_factor(Collective collective, int ranks) {
  if (collective == Collective::broadcast) return 1;
  return (collective == Collective::all_reduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

/// One collective at one size. Every rank's input is the same pattern, shifted by its rank.
class CollectiveCase {
 public:
  CollectiveCase(Bench& bench, Collective collective, DType type, std::int64_t count, const TestPattern& pattern)
      : engine_(bench.engine()),
        collective_(collective),
        shard_size_(count / engine_.world().size()),
        pattern_(pattern) {
    input_ = Tensor::empty(bench.device(), {collective == Collective::all_gather ? shard_size_ : count}, type);
    pattern.fill(input_, engine_.world().rank());
    if (!is_split_among_ranks(collective)) output_ = Tensor::zeros(bench.device(), {count}, type);
  }

  void run() {
    if (is_split_among_ranks(collective_)) output_ = {};  // Lets the next output reuse the memory.
    output_ = submit().wait();
  }

  void clear_output() const { output_.zero(); }

  void check(const TestPattern& sums) const {
    const int rank = engine_.world().rank();
    const int ranks = engine_.world().size();
    const std::string what =
        fmt::format("the {} of {} bytes", name_of(collective_), std::max(input_.bytes(), output_.bytes()));
    if (collective_ == Collective::broadcast) return pattern_.check(output_, 0, 0, what);
    if (collective_ == Collective::all_reduce || collective_ == Collective::reduce_scatter) {
      const std::int64_t first = collective_ == Collective::all_reduce ? 0 : rank * shard_size_;
      return sums.check(output_, first, rounding_tolerance(input_.type(), ranks), what);
    }
    for (int from = 0; from < ranks; ++from) {
      const std::int64_t first = collective_ == Collective::all_gather ? 0 : rank * shard_size_;
      pattern_.check(output_.rows({from * shard_size_, shard_size_}), from + first, 0, what);
    }
  }

 private:
  comm::Handle submit() {
    const comm::ReduceOptions sum{.op = comm::ReduceOp::sum};
    if (collective_ == Collective::all_reduce) return comm::all_reduce(engine_, "benchmark", {input_}, {output_}, sum);
    if (collective_ == Collective::reduce_scatter) return comm::reduce_scatter(engine_, "benchmark", input_, sum);
    if (collective_ == Collective::all_gather) return comm::all_gather(engine_, "benchmark", input_);
    if (collective_ == Collective::all_to_all) return comm::all_to_all(engine_, "benchmark", input_);
    return comm::broadcast(engine_, "benchmark", input_, output_, 0);
  }

  comm::Engine& engine_;
  Collective collective_;
  std::int64_t shard_size_;
  const TestPattern& pattern_;
  Tensor input_;
  Tensor output_;
};

double input_value(std::int64_t i) { return static_cast<double>(i % TestPattern::length % 13); }

double rounded(double value) { return std::round(1e4 * value) / 1e4; }

void report(Bench& bench, Collective collective, DType type, std::int64_t count, const Timing& timing) {
  const std::int64_t bytes = count * size_of(type);
  const double bandwidth = static_cast<double>(bytes) / timing.median / 1e9;
  const double bus_bandwidth = bandwidth * bus_factor(collective, bench.engine().world().size());
  bench.report({{"collective", std::string(name_of(collective))},
                {"type", std::string(name_of(type))},
                {"bytes", bytes},
                {"count", count},
                {"median_us", rounded(1e6 * timing.median)},
                {"algorithm_gb_per_s", static_cast<float>(bandwidth)},
                {"bus_gb_per_s", static_cast<float>(bus_bandwidth)},
                {"repeats", timing.repeats}},
               fmt::format("{:14} {:12} {:12} {:12.1f} {:12.3f} {:12.3f}", name_of(collective), bytes, count,
                           1e6 * timing.median, bandwidth, bus_bandwidth));
}

}  // namespace

ExitStatus bench_collectives(comm::World& world, const RunConfig& config, const BenchConfig& options) {
  std::string names;
  for (const Collective collective : options.collectives)
    names.append(names.empty() ? "" : ", ").append(name_of(collective));
  world.require_same({{"--collective", names},
                      {"--type", std::string(name_of(options.type))},
                      {"--min-bytes", fmt::to_string(options.min_bytes)},
                      {"--max-bytes", fmt::to_string(options.max_bytes)},
                      {"--factor", fmt::to_string(options.factor)},
                      {"--seconds", fmt::to_string(options.seconds)}});
  Runtime runtime(world, config);
  runtime.start_engine();
  Bench bench(runtime, options.json);
  bench.print_unless_json(
      fmt::format("{}; {}, results checked at every size", bench.describe(), name_of(options.type)));
  bench.print_unless_json(fmt::format("{:14} {:>12} {:>12} {:>12} {:>12} {:>12}", "collective", "bytes", "count",
                                      "time (us)", "algbw (GB/s)", "busbw (GB/s)"));
  const TestPattern pattern(options.type, input_value);
  const TestPattern sums(options.type, [&](std::int64_t i) {
    double sum = 0;
    for (int rank = 0; rank < world.size(); ++rank) sum += input_value(i + rank);
    return sum;
  });
  for (const Collective collective : options.collectives) {
    const std::int64_t unit = is_split_among_ranks(collective) ? world.size() : 1;
    std::int64_t count = 0;
    for (std::int64_t bytes = options.min_bytes; bytes <= options.max_bytes; bytes *= options.factor) {
      const std::int64_t next = std::max(unit, bytes / size_of(options.type) / unit * unit);
      if (std::exchange(count, next) == next) continue;
      std::optional<CollectiveCase> test_case;
      world.run_and_sync_errors([&] {
        try {
          test_case.emplace(bench, collective, options.type, count, pattern);
        } catch (const Error& error) {
          const std::string_view cause = error.what();
          throw InputError(fmt::format("{}. Lower --max-bytes", cause.substr(0, cause.find(". "))));
        }
      });
      test_case->run();
      const Timing timing = bench.time(options.seconds, [&] { test_case->run(); });
      test_case->clear_output();
      test_case->run();
      world.run_and_sync_errors([&] { test_case->check(sums); });
      report(bench, collective, options.type, count, timing);
    }
  }
  comm::barrier(bench.engine());
  return status_done;
}

}  // namespace ringfuse::launch
