#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/tools/bench/pattern.hpp>
#include <ringfuse/launch/tools/doctor/probes.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t min_link_bytes = 256 << 10;
constexpr std::int64_t max_link_bytes = 32 << 20;

/// Collective. How long each rank took, up to the end of the device's work.
std::vector<double> time_on_all(comm::Engine& engine, const std::function<void()>& work) {
  comm::World& world = engine.world();
  world.barrier();
  const Stopwatch stopwatch;
  work();
  {
    const comm::Activity::Scope waiting = world.activity().wait_for_device();
    engine.device().compute_stream().synchronize();
  }
  engine.check();
  return world.all_gather(stopwatch.seconds());
}

/// Raises each link's speed to the best of three transfers. Two earlier ones set up the connection and find a size
/// that takes about 50 ms. The receiver measures the time, since a sender is done as soon as its bytes are in a buffer.
void measure_round(comm::Engine& engine, const Tensor& source, std::span<Link* const> links) {
  comm::World& world = engine.world();
  std::vector<std::int64_t> sizes(links.size(), min_link_bytes);
  for (int transfer = 0; transfer < 5; ++transfer) {
    std::vector<std::int64_t> splits(world.size());
    for (std::size_t index = 0; index < links.size(); ++index) {
      if (links[index]->from == world.rank()) splits[links[index]->to] = sizes[index];
    }
    const Tensor sent = source.rows({0, std::ranges::max(splits)});
    const std::vector<double> seconds =
        time_on_all(engine, [&] { comm::all_to_all(engine, "link check", sent, splits).wait(); });
    for (std::size_t index = 0; index < links.size(); ++index) {
      Link& link = *links[index];
      const double speed = static_cast<double>(sizes[index]) / seconds[link.to];
      if (transfer >= 2) link.bytes_per_s = std::max(link.bytes_per_s, speed);
      const auto fitting = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(0.035 * speed)));
      sizes[index] = std::clamp(fitting, min_link_bytes, std::min(max_link_bytes, 16 * sizes[index]));
    }
  }
}

double measure_product(Device& device, std::int64_t side, DType type) {
  const Tensor factor = Tensor::empty(device, {side, side}, type);
  const Tensor product = Tensor::empty(device, {side, side}, type);
  TestPattern(type, [](std::int64_t /*index*/) { return 0.5; }).fill(factor);
  Stream& stream = device.compute_stream();
  const auto multiply = [&](int times) {
    for (int time = 0; time < times; ++time)
      stream.launch(kernels::Gemm{factor.operand(), factor.operand(), product.operand(), side, side, side});
    stream.synchronize();
  };
  multiply(1);
  // Take the mean, since the fastest single product would hide another process on the same cores.
  const double earlier_flops = stream.flops();
  const Stopwatch stopwatch;
  for (int times = 1; stopwatch.seconds() < 0.25; times = std::min(2 * times, 16)) multiply(times);
  const double speed = (stream.flops() - earlier_flops) / stopwatch.seconds();
  TestPattern(type, [side](std::int64_t /*index*/) {
    return static_cast<double>(side) / 4;
  }).check(product, 0, 0, "a matrix product");
  return speed;
}

/// A GPU needs a large product to show its speed. A small one comes first, since a very slow GPU would take minutes.
double measure_compute(Device& device) {
  if (device.kind() == "cpu") return measure_product(device, 512, DType::fp32);
  const double of_small = measure_product(device, 512, DType::fp16);
  return of_small < 2e11 ? of_small : measure_product(device, 4096, DType::fp16);
}

}  // namespace

AllReduceProbe probe_all_reduce(comm::Engine& engine) {
  comm::World& world = engine.world();
  world.activity().enter("the all-reduce check");
  const int ranks = world.size();
  const Tensor values = Tensor::empty(engine.device(), {std::int64_t{1} << 21});
  // Each rank's values differ, so that a rank that is left out or counted twice changes the mean.
  const auto value_on = [](int rank, std::int64_t index) { return static_cast<double>(1 + (index + 7 * rank) % 16); };
  const TestPattern own(DType::fp32, [&](std::int64_t index) { return value_on(world.rank(), index); });
  const TestPattern mean(DType::fp32, [&](std::int64_t index) {
    double sum = 0;
    for (int rank = 0; rank < ranks; ++rank) sum += value_on(rank, index);
    return sum / ranks;
  });
  const auto reduce = [&](const Tensor& tensor, DType wire) {
    return std::ranges::max(
        time_on_all(engine, [&] { comm::all_reduce(engine, "check", tensor, {.wire = wire}).wait(); }));
  };

  AllReduceProbe probe{values.bytes(), 0, 1e9};
  for (const DType wire : {DType::fp16, DType::fp32, DType::fp32}) {
    own.fill(values);
    const double speed = static_cast<double>(probe.bytes) / reduce(values, wire) * 2 * (ranks - 1) / ranks;
    if (wire == DType::fp32) probe.bus_bytes_per_s = std::max(probe.bus_bytes_per_s, speed);
    world.run_and_sync_errors([&] {
      mean.check(values, 0, std::max(rounding_tolerance(wire, ranks), ranks * 0x1p-23),
                 fmt::format("the all-reduce in {}", name_of(wire)));
    });
  }
  for (int repeat = 0; repeat < 20; ++repeat)
    probe.latency_seconds = std::min(probe.latency_seconds, reduce(values.rows({0, 1}), DType::fp32));
  return probe;
}

std::vector<std::vector<Link>> probe_links(comm::Engine& engine, const std::vector<std::vector<int>>& groups,
                                           double slow_below) {
  engine.world().activity().enter("the link check");
  std::vector<std::vector<Link>> links(groups.size());
  std::vector<std::vector<Link*>> rounds;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const std::vector<std::vector<Link>> own_rounds = link_rounds(groups[group]);
    for (const std::vector<Link>& round : own_rounds)
      links[group].insert(links[group].end(), round.begin(), round.end());
    rounds.resize(std::max(rounds.size(), own_rounds.size()));
    Link* next = links[group].data();
    for (std::size_t round = 0; round < own_rounds.size(); ++round)
      std::generate_n(std::back_inserter(rounds[round]), own_rounds[round].size(), [&] { return next++; });
  }
  if (rounds.empty()) return links;
  const Tensor source = Tensor::zeros(engine.device(), {max_link_bytes}, DType::uint8);
  for (const std::vector<Link*>& round : rounds) measure_round(engine, source, round);

  int retries_left = 32;  // If many more links than this are slow, it is not by chance.
  for (std::vector<Link>& own : links) {
    const double threshold = slow_below * typical_speed(own);
    for (Link& link : own) {
      for (int again = 0; again < 2 && link.bytes_per_s < threshold && retries_left-- > 0; ++again)
        measure_round(engine, source, std::array{&link});
    }
  }
  return links;
}

std::vector<double> probe_compute(comm::Engine& engine, int turn, double slow_below) {
  comm::World& world = engine.world();
  const std::vector<int> turns = world.all_gather(turn);
  std::vector<double> speeds(world.size());
  for (int attempt = 0; attempt < 4; ++attempt) {
    const double threshold = slow_below * typical_speed(speeds);
    double own = speeds[world.rank()];
    for (int now = 0; now <= std::ranges::max(turns); ++now) {
      world.activity().enter("the compute check");
      world.run_and_sync_errors([&] {
        if (now == turn && (attempt == 0 || own < threshold)) own = std::max(own, measure_compute(engine.device()));
      });
    }
    speeds = world.all_gather(own);
  }
  return speeds;
}

}  // namespace ringfuse::launch
