#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/random.hpp>
#include <ringfuse/launch/tools/doctor/comparison.hpp>
#include <ringfuse/launch/tools/doctor/kernel_trials.hpp>

namespace ringfuse::launch {
namespace {

using Faults = std::vector<std::string>;

/// Of the norm. The devices round at different places, each time by up to 2^-24, 2^-11 or 2^-8.
double allowed_error(DType type) { return type == DType::fp32 ? 1e-4 : (type == DType::fp16 ? 4e-3 : 3e-2); }

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    errors += std::pow(actual[i] - expected[i], 2);
    squares += std::pow(expected[i], 2);
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

/// Empty if the devices agree. Throws an InputError if a library is missing.
std::string fault_of(const KernelTrial& trial, Device& gpu, Device& cpu, DType type) {
  const std::vector<KernelTrial::Result> expected = trial.run(cpu, type);
  try {
    const std::vector<KernelTrial::Result> actual = trial.run(gpu, type);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double error = relative_error(actual[i].values.to_floats(), expected[i].values.to_floats());
      if (error <= allowed_error(type)) continue;
      return fmt::format("{} in {} ({} is off by {:.2g}%)", trial.name, name_of(type), actual[i].name, 100 * error);
    }
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    return fmt::format("{} in {} (it cannot run: {})", trial.name, name_of(type), error.what());
  }
  return "";
}

/// Collective. One line for all ranks, of which the first few are named.
void require_no_faults(comm::World& world, const std::string& gpu, Faults faults) {
  constexpr std::size_t most_named = 4;
  const auto shortened = [](Faults& list, const char* more) {
    if (list.size() > most_named) {
      list[most_named] = fmt::format("and {} more {}", list.size() - most_named, more);
      list.resize(most_named + 1);
    }
    return list;
  };
  Faults of_ranks = world.all_gather_texts(faults.empty() ? ""
                                                          : fmt::format("{}, of {}, disagrees with the CPU on {}", gpu,
                                                                        world.name_of(world.rank()),
                                                                        fmt::join(shortened(faults, "checks"), ", ")));
  std::erase(of_ranks, "");
  if (of_ranks.empty()) return;
  throw comm::JobError(
      fmt::format("{}. {}", fmt::join(shortened(of_ranks, "GPUs"), "; "),
                  std::ssize(of_ranks) < world.size() && of_ranks.size() <= most_named
                      ? "Leave out what is named, and have it looked at"
                      : "Do not train here: try other GPUs or other versions of the libraries, and report it"),
      /*bad_input=*/false);
}

struct CollectiveTrial {
  const char* name;
  std::function<comm::Handle(const Tensor&)> run;
};

std::vector<CollectiveTrial> collective_trials(comm::Engine& engine) {
  using comm::ReduceOp;
  const auto all_reduce = [&engine](ReduceOp op) {
    return [&engine, op](const Tensor& own) { return comm::all_reduce(engine, "a test", own, {.op = op}); };
  };
  return {
      {"all-reduce to a sum", all_reduce(ReduceOp::sum)},
      {"all-reduce to a minimum", all_reduce(ReduceOp::min)},
      {"all-reduce to a maximum", all_reduce(ReduceOp::max)},
      {"reduce-scatter",
       [&engine](const Tensor& own) { return comm::reduce_scatter(engine, "a test", own, {.op = ReduceOp::sum}); }},
      {"all-gather",
       [&engine](const Tensor& own) {
         return comm::all_gather(engine, "a test", own.rows({0, 1 + engine.world().rank() % 2}));
       }},
      {"broadcast",
       [&engine](const Tensor& own) { return comm::broadcast(engine, "a test", own, own, engine.world().size() - 1); }},
      {"all-to-all", [&engine](const Tensor& own) { return comm::all_to_all(engine, "a test", own); }}};
}

/// A row for each rank. In each place only a few ranks have a value, so that sums are exact in any type and order.
std::vector<std::byte> values_for_collectives(const comm::World& world, Device& cpu, DType type) {
  std::vector<float> values(std::size_t{67} * world.size());
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if ((i + world.rank()) % world.size() < 8) values[i] = static_cast<float>(Random(world.rank()).below(31, i) - 15);
  }
  return Tensor::from_floats(cpu, {std::ssize(values)}, values).to(type).to_bytes();
}

}  // namespace

GpuComparison compare_gpus_with_cpu(comm::Engine& engine, const std::string& gpu, bool has_bf16) {
  comm::World& world = engine.world();
  Device& device = engine.device();
  const std::unique_ptr<Device> cpu = cpu::make_device({1, cpu::best_simd()});
  GpuComparison done;
  Faults faults;
  world.run_and_sync_errors([&] {
    for (const KernelTrial& trial : kernel_trials()) {
      world.activity().enter("the test of the kernels");
      for (const DType type : {DType::fp16, DType::bf16, DType::fp32}) {
        if (type == DType::bf16 && !has_bf16) continue;
        try {
          if (std::string fault = fault_of(trial, device, *cpu, type); !fault.empty())
            faults.push_back(std::move(fault));
          ++done.kernels;
        } catch (const InputError& error) {
          if (done.left_out.empty()) done.left_out = fmt::format("{} was not checked: {}", trial.name, error.what());
        }
        if (done.attention.empty()) done.attention = device.compute_stream().attention_path().text;
      }
    }
  });
  require_no_faults(world, gpu, faults);

  world.activity().enter("the test of the collectives");
  for (const CollectiveTrial& trial : collective_trials(engine)) {
    for (const DType type : {DType::fp16, DType::bf16, DType::fp32}) {
      const std::vector<std::byte> own = values_for_collectives(world, *cpu, type);
      const auto result_on = [&](Device& place) {
        const Tensor result = trial.run(Tensor::from_bytes(place, {world.size(), 67}, type, own)).wait();
        const comm::Activity::Scope waiting = world.activity().wait_for_device();
        return result.to_bytes();
      };
      const std::vector<std::byte> expected = result_on(engine.host());
      if (result_on(device) != expected) faults.push_back(fmt::format("the {} in {}", trial.name, name_of(type)));
      engine.check();
      ++done.collectives;
    }
  }
  require_no_faults(world, gpu, faults);
  return done;
}

}  // namespace ringfuse::launch
