#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/random.hpp>
#include <ringfuse/launch/tools/doctor/gpu_checks.hpp>
#include <ringfuse/launch/tools/doctor/kernel_checks.hpp>

namespace ringfuse::launch {
namespace {

using Mismatches = std::vector<std::string>;

/// Relative to the norm. The devices round at different places, each time by up to 2^-24, 2^-11 or 2^-8.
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

/// Describes how the devices disagree; empty if they agree. Throws an InputError if a library is missing.
std::string find_mismatch(const KernelCheck& check, Device& gpu, Device& cpu, DType type) {
  const std::vector<KernelCheck::Result> expected = check.run(cpu, type);
  try {
    const std::vector<KernelCheck::Result> actual = check.run(gpu, type);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double error = relative_error(actual[i].values.to_floats(), expected[i].values.to_floats());
      if (error <= allowed_error(type)) continue;
      return fmt::format("{} in {} ({} is off by {:.2g}%)", check.name, name_of(type), actual[i].name, 100 * error);
    }
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    return fmt::format("{} in {} (it cannot run: {})", check.name, name_of(type), error.what());
  }
  return "";
}

/// Collective. Throws one error for the whole job, which names the first few GPUs and checks that failed.
void require_no_mismatches(comm::World& world, const std::string& gpu, Mismatches mismatches) {
  constexpr std::size_t max_listed = 4;
  const auto shortened = [](Mismatches& list, const char* more) {
    if (list.size() > max_listed) {
      list[max_listed] = fmt::format("and {} more {}", list.size() - max_listed, more);
      list.resize(max_listed + 1);
    }
    return list;
  };
  Mismatches of_ranks = world.all_gather_texts(
      mismatches.empty() ? ""
                         : fmt::format("{} of {} disagrees with the CPU on {}", gpu, world.name_of(world.rank()),
                                       fmt::join(shortened(mismatches, "checks"), ", ")));
  std::erase(of_ranks, "");
  if (of_ranks.empty()) return;
  throw comm::JobError(
      fmt::format(
          "{}. {}", fmt::join(shortened(of_ranks, "GPUs"), "; "),
          std::ssize(of_ranks) < world.size() && of_ranks.size() <= max_listed
              ? "Exclude these GPUs or their hosts (sbatch --exclude), and report them to the cluster's administrators"
              : "Do not train on this setup. Try other GPUs or other versions of CUDA, cuDNN and NCCL, and report the "
                "error"),
      /*bad_input=*/false);
}

struct CollectiveCheck {
  const char* name;
  std::function<comm::Handle(const Tensor&)> run;
};

std::vector<CollectiveCheck> collective_checks(comm::Engine& engine) {
  using comm::ReduceOp;
  const auto all_reduce = [&engine](ReduceOp op) {
    return [&engine, op](const Tensor& own) { return comm::all_reduce(engine, "check", own, {.op = op}); };
  };
  return {
      {"all-reduce (sum)", all_reduce(ReduceOp::sum)},
      {"all-reduce (min)", all_reduce(ReduceOp::min)},
      {"all-reduce (max)", all_reduce(ReduceOp::max)},
      {"reduce-scatter",
       [&engine](const Tensor& own) { return comm::reduce_scatter(engine, "check", own, {.op = ReduceOp::sum}); }},
      {"all-gather",
       [&engine](const Tensor& own) {
         return comm::all_gather(engine, "check", own.rows({0, 1 + engine.world().rank() % 2}));
       }},
      {"broadcast",
       [&engine](const Tensor& own) { return comm::broadcast(engine, "check", own, own, engine.world().size() - 1); }},
      {"all-to-all", [&engine](const Tensor& own) { return comm::all_to_all(engine, "check", own); }}};
}

/// A row for each rank. Few ranks have a non-zero value at any index, so sums are exact in any dtype and order.
std::vector<std::byte> values_for_collectives(const comm::World& world, Device& cpu, DType type) {
  std::vector<float> values(std::size_t{67} * world.size());
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if ((i + world.rank()) % world.size() < 8) values[i] = static_cast<float>(Random(world.rank()).below(31, i) - 15);
  }
  return Tensor::from_floats(cpu, {std::ssize(values)}, values).to(type).to_bytes();
}

}  // namespace

GpuChecks compare_gpus_with_cpu(comm::Engine& engine, const std::string& gpu, bool has_bf16) {
  comm::World& world = engine.world();
  Device& device = engine.device();
  const std::unique_ptr<Device> cpu = cpu::make_device({1, cpu::best_simd()});
  GpuChecks checks;
  Mismatches mismatches;
  world.run_and_sync_errors([&] {
    for (const KernelCheck& check : kernel_checks()) {
      world.activity().enter("the kernel checks");
      for (const DType type : {DType::fp16, DType::bf16, DType::fp32}) {
        if (type == DType::bf16 && !has_bf16) continue;
        try {
          if (std::string mismatch = find_mismatch(check, device, *cpu, type); !mismatch.empty())
            mismatches.push_back(std::move(mismatch));
          ++checks.kernels;
        } catch (const InputError& error) {
          if (checks.skip_reason.empty())
            checks.skip_reason = fmt::format("{} was not checked: {}", check.name, error.what());
        }
        if (checks.attention.empty()) checks.attention = device.compute_stream().attention_path().text;
      }
    }
  });
  require_no_mismatches(world, gpu, mismatches);

  world.activity().enter("the collective checks");
  for (const CollectiveCheck& check : collective_checks(engine)) {
    for (const DType type : {DType::fp16, DType::bf16, DType::fp32}) {
      const std::vector<std::byte> own = values_for_collectives(world, *cpu, type);
      const auto result_on = [&](Device& place) {
        const Tensor result = check.run(Tensor::from_bytes(place, {world.size(), 67}, type, own)).wait();
        const comm::Activity::Scope waiting = world.activity().wait_for_device();
        return result.to_bytes();
      };
      const std::vector<std::byte> expected = result_on(engine.host());
      if (result_on(device) != expected) mismatches.push_back(fmt::format("the {} in {}", check.name, name_of(type)));
      engine.check();
      ++checks.collectives;
    }
  }
  require_no_mismatches(world, gpu, mismatches);
  return checks;
}

}  // namespace ringfuse::launch
