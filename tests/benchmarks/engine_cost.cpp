#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>
#include <ringfuse/optim/flat_parameters.hpp>
#include <ringfuse/optim/sgd.hpp>

// Measures the overhead of the engine and the watchdog. On one rank, it times a training step with them against the
// same kernels without. On several, it measures their share of a core while the job idles.

namespace ringfuse {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void report_idle_share(comm::Engine& engine, const char* when) {
  barrier(engine);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(10));
  const double share = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / 10;
  const double most = std::ranges::max(engine.world().all_gather(share));
  if (engine.world().rank() == 0) fmt::print("idle {}: {:.3f}% of a core on the busiest rank\n", when, 100 * most);
}

/// The distributed optimizer's kernels, and nothing of comm/ but the layout.
class PlainOptimizer {
 public:
  PlainOptimizer(Device& device, const std::vector<NamedParameter>& parameters, const comm::BucketPlan& plan)
      : parameters_(parameters),
        flat_(parameters, plan, Tensor::zeros(device, {plan.size()}), DType::fp32),
        scaler_(device, {}),
        norm_(device, flat_.layout(), /*clip_norm=*/0) {
    sgd_.prepare(flat_.weights(), flat_.layout());
  }

  void step(const Variable& loss) {
    loss.backward(scaler_.loss_scale());
    for (const NamedParameter& each : parameters_) each.parameter->clear_gradient();
    const kernels::UpdateTarget target = flat_.target(scaler_.device_state());
    scaler_.update(0, norm_.compute(target), loss.value());
    sgd_.update(target, 0);
  }

 private:
  std::vector<NamedParameter> parameters_;
  optim::FlatParameters flat_;
  optim::GradientScaler scaler_;
  optim::GradientNorm norm_;
  optim::Sgd sgd_{{}};
};

void report_step_cost(comm::Engine& engine, const models::ModelKind& kind) {
  Device& device = engine.device();
  models::Initializer init(device, Random(0));
  const auto with = kind.build(init, kind.usual);
  const auto without = kind.build(init, kind.usual);
  optim::DistributedOptimizer optimizer(engine, {with->parameters().begin(), with->parameters().end()},
                                        std::make_unique<optim::Sgd>(optim::Sgd::Options{}), {});
  PlainOptimizer plain(device, {without->parameters().rbegin(), without->parameters().rend()}, optimizer.plan());
  const Tensor images = Tensor::from_floats(device, {32, 28, 28, 1}, std::vector(32 * 28 * 28, 0.5F));
  const Tensor labels = Tensor::zeros(device, {32}, DType::int32);

  std::vector<double> ratios;
  for (int round = 0; round < 1000; ++round) {
    const double start = now();
    optimizer.backward(ops::cross_entropy(with->forward(images, {}), labels));
    optimizer.step(0);
    const double middle = now();
    plain.step(ops::cross_entropy(without->forward(images, {}), labels));
    ratios.push_back((middle - start) / (now() - middle));
  }
  std::ranges::sort(ratios);
  fmt::print("{}, batch 32: a step with the engine takes {:.3f} of one without\n", kind.name,
             ratios[ratios.size() / 2]);
}

void measure(comm::World& world) {
  const auto device = cpu::make_device();
  comm::Engine engine(world, *device);
  if (world.size() == 1) {
    for (const models::ModelKind& kind : {models::mlp(), models::cnn()}) report_step_cost(engine, kind);
    return;
  }
  report_idle_share(engine, "as it starts");
  engine.add_process_set({1});
  report_idle_share(engine, "with a process set");
}

}  // namespace
}  // namespace ringfuse

int main() try {
  ringfuse::comm::mpi::Session session;
  ringfuse::measure(session.world());
  session.finish();
} catch (const std::exception& error) {
  ringfuse::comm::mpi::print_on_standard_error(error.what());
  return 1;
}
