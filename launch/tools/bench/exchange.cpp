#include <cmath>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>
#include <ringfuse/launch/tools/bench/commands.hpp>
#include <ringfuse/launch/tools/bench/pattern.hpp>
#include <ringfuse/launch/tools/bench/workloads.hpp>

namespace ringfuse::launch {
namespace {

/// One step's gradients, averaged in the way that --path selects.
class Exchange {
 public:
  Exchange(comm::Engine& engine, const comm::BucketPlan& plan, std::string_view path)
      : engine_(engine), plan_(plan), path_(path) {
    if (path == "plan") bucketed_.emplace(engine, plan, /*scalar_count=*/1);
    for (std::size_t tensor = 0; tensor < plan.tensors().size(); ++tensor) {
      const Shape& shape = plan.tensors()[tensor].shape;
      gradients_.push_back(bucketed_ ? bucketed_->gradients().view(plan.offset_of(tensor), shape)
                                     : Tensor::empty(engine.device(), shape));
    }
  }

  const std::vector<Tensor>& gradients() const { return gradients_; }

  void run() {
    if (bucketed_) {
      for (std::size_t tensor = 0; tensor < gradients_.size(); ++tensor) bucketed_->mark_ready(tensor);
      return bucketed_->finish_step();
    }
    const comm::ReduceOptions options{.wire = plan_.options().wire};
    std::vector<comm::Handle> handles;
    if (path_ == "grouped") handles.push_back(comm::all_reduce(engine_, "all", gradients_, gradients_, options));
    for (std::size_t tensor = 0; path_ == "named" && tensor < gradients_.size(); ++tensor) {
      handles.push_back(comm::all_reduce(engine_, plan_.tensors()[tensor].name, gradients_[tensor], options));
    }
    for (const comm::Handle& handle : handles) handle.wait();
  }

 private:
  comm::Engine& engine_;
  const comm::BucketPlan& plan_;
  std::string_view path_;
  std::optional<comm::GradientExchange> bucketed_;
  std::vector<Tensor> gradients_;
};

void run_and_check(comm::World& world, Exchange& exchange, DType wire) {
  const auto value = [](std::int64_t i, double rank) { return static_cast<double>(1 + i % 61) + rank; };
  const TestPattern own(DType::fp32, [&](std::int64_t i) { return value(i, world.rank()); });
  const TestPattern mean(DType::fp32, [&](std::int64_t i) { return value(i, (world.size() - 1) / 2.0); });
  const std::vector<Tensor>& gradients = exchange.gradients();
  for (std::int64_t tensor = 0; tensor < std::ssize(gradients); ++tensor) own.fill(gradients[tensor], tensor);
  exchange.run();
  world.run_and_sync_errors([&] {
    for (std::int64_t tensor = 0; tensor < std::ssize(gradients); ++tensor) {
      mean.check(gradients[tensor], tensor, rounding_tolerance(wire, world.size()), "the average");
    }
  });
}

double milliseconds(double seconds) { return std::round(1e8 * seconds) / 1e5; }

}  // namespace

ExitStatus bench_exchange(comm::World& world, const RunConfig& config, const BenchConfig& options) {
  const comm::BucketOptions bucket_options = config.comm.bucket_options(DType::fp16);
  world.require_same({{"--workload", fmt::format("{}", fmt::join(options.workloads, ", "))},
                      {"--path", std::string(options.path)},
                      {"--wire", std::string(name_of(bucket_options.wire))},
                      {"--seconds", fmt::to_string(options.seconds)}});
  Runtime runtime(world, config);
  runtime.start_engine();
  Bench bench(runtime, options.json);
  bench.print_unless_json(bench.describe());
  for (const std::string_view workload : options.workloads) {
    const comm::BucketPlan plan(gradients_of(workload), bucket_options);
    Exchange exchange(bench.engine(), plan, options.path);
    run_and_check(world, exchange, bucket_options.wire);
    const Timing timing = bench.time(options.seconds, [&] { exchange.run(); });
    run_and_check(world, exchange, bucket_options.wire);

    std::int64_t elements = 0;
    for (const Tensor& gradient : exchange.gradients()) elements += gradient.size();
    bench.report(
        {{"workload", std::string(workload)},
         {"wire", std::string(name_of(bucket_options.wire))},
         {"path", std::string(options.path)},
         {"median_ms", milliseconds(timing.median)},
         {"min_ms", milliseconds(timing.min)},
         {"repeats", timing.repeats},
         {"tensors", std::ssize(plan.tensors())},
         {"elements", elements}},
        fmt::format("{:9} {:10.4f} ms  (min {:.4f}, {} repeats; {} tensors, {} values as {}, --path {}; checked)",
                    workload, 1e3 * timing.median, 1e3 * timing.min, timing.repeats, plan.tensors().size(), elements,
                    name_of(bucket_options.wire), options.path));
  }
  comm::barrier(bench.engine());
  return status_done;
}

}  // namespace ringfuse::launch
