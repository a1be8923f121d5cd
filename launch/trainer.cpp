#include <type_traits>

#include <fmt/format.h>

#include <ringfuse/launch/train/program_session.hpp>
#include <ringfuse/launch/trainer.hpp>

namespace ringfuse {
namespace {

using launch::HostArray;
using launch::serve_program;

template <class Value>
HostArray array_of(const Value* values, std::int64_t samples, Shape shape) {
  shape.insert(shape.begin(), samples);
  const DType type = std::is_integral_v<Value> ? DType::int32 : sizeof(Value) == 4 ? DType::fp32 : DType::fp64;
  return HostArray::dense(values, type, std::move(shape));
}

template <class Value>
HostArray inputs_of(std::span<const Value> inputs, const SampleForm& form) {
  const std::int64_t values = element_count(form.input);
  if (std::ssize(inputs) % values == 0) return array_of(inputs.data(), std::ssize(inputs) / values, form.input);
  throw InputError(
      fmt::format("there are {} input values, but a sample has {}. Give whole samples", inputs.size(), values));
}

template <class Value, class Target>
void step_on(launch::ProgramSession& session, std::span<const Value> inputs, std::span<const Target> targets) {
  const auto describe = [&]() -> launch::HostSamples {
    const SampleForm& form = session.run().form();
    const HostArray array = inputs_of(inputs, form);
    const std::int64_t count = array.samples();
    const Shape shape = !form.output.empty() ? form.output : Shape{form.classes > 0 ? 1 : form.targets};
    const bool are_labels = std::is_integral_v<Target>;
    if (std::ssize(targets) == count * element_count(shape) && (count == 0 || are_labels == (form.classes > 0)))
      return {array, array_of(targets.data(), count, shape)};
    throw InputError(fmt::format(
        "{} samples come with {} {}. Give {} for each", count, targets.size(), are_labels ? "labels" : "targets",
        form.classes > 0 ? "an int32 label" : fmt::format("{} targets", element_count(shape))));
  };
  serve_program([&] { session.step(describe); });
}

template <class Value>
std::vector<Value> predict_on(launch::ProgramRun& run, std::span<const Value> inputs) {
  std::vector<Value> outputs;
  serve_program([&] {
    HostArray array;
    run.predict([&] { return array = inputs_of(inputs, run.form()); },
                [&](std::int64_t values) {
                  outputs.resize(values);
                  // A model with a loss of its own need not even give each sample as many values.
                  const std::int64_t rows = values % array.samples() == 0 ? array.samples() : 1;
                  return array_of(outputs.data(), rows, {values / rows});
                });
  });
  return outputs;
}

}  // namespace

class Trainer::State : public launch::ProgramSession {
 public:
  State(Communicator communicator, const launch::TrainerRequest& request)
      : ProgramSession(communicator.fortran_handle, communicator.program_takes_lock, [&] { return request; }) {}
};

Trainer::Trainer(Communicator communicator, const OwnModel& model, const SampleForm& form,
                 const std::vector<std::string>& flags) {
  serve_program([&] { state_ = std::make_unique<State>(communicator, launch::TrainerRequest{model, form, flags}); });
}

Trainer::Trainer(Communicator communicator, const SampleForm& form, const std::vector<std::string>& flags) {
  serve_program([&] { state_ = std::make_unique<State>(communicator, launch::TrainerRequest{{}, form, flags}); });
}

Trainer::~Trainer() = default;

void Trainer::step(std::span<const float> inputs, std::span<const float> targets) { step_on(*state_, inputs, targets); }

void Trainer::step(std::span<const float> inputs, std::span<const std::int32_t> labels) {
  step_on(*state_, inputs, labels);
}

void Trainer::step_in_fp64(std::span<const double> inputs, std::span<const double> targets) {
  step_on(*state_, inputs, targets);
}

void Trainer::step_in_fp64(std::span<const double> inputs, std::span<const std::int32_t> labels) {
  step_on(*state_, inputs, labels);
}

std::int64_t Trainer::steps() const { return state_->run().steps(); }

StepResult Trainer::result() {
  optim::StepReport last;
  serve_program([&] { last = state_->run().result(); });
  return {last.step, last.loss, last.gradient_norm, last.loss_scale, last.skipped_so_far};
}

std::vector<float> Trainer::predict(std::span<const float> inputs) { return predict_on(state_->run(), inputs); }

std::vector<double> Trainer::predict_in_fp64(std::span<const double> inputs) {
  return predict_on(state_->run(), inputs);
}

void Trainer::save(const std::string& path) {
  serve_program([&] { state_->run().save(path); });
}

void Trainer::checkpoint() {
  serve_program([&] { state_->run().checkpoint(); });
}

std::unique_lock<std::timed_mutex> Trainer::lock_mpi() { return state_->lock_mpi(); }

void Trainer::finish() {
  serve_program([&] { state_->finish(); });
}

}  // namespace ringfuse
