#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/core/data/datasets/own_dataset.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/setup/device.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>
#include <ringfuse/launch/train/forward_backward.hpp>
#include <ringfuse/launch/train/uploader.hpp>
#include <ringfuse/launch/trainer.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse {
namespace {

constexpr const char* between_calls = "the program's own code";

/// Programs know two kinds of error.
template <class Work>
auto with_public_errors(const Work& work) {
  try {
    return work();
  } catch (const comm::JobError& error) {
    if (error.is_bad_input()) throw InputError(error.what());
    throw;
  }
}

/// One rank's samples for a step. Either of the last two is empty.
struct FedSamples {
  std::span<const float> inputs;
  std::span<const float> targets{};
  std::span<const std::int32_t> labels{};
};

std::int64_t count_samples(std::span<const float> inputs, const SampleForm& form) {
  const std::int64_t values = element_count(form.input);
  if (std::ssize(inputs) % values == 0) return std::ssize(inputs) / values;
  throw InputError(
      fmt::format("there are {} input values, but a sample has {}. Give whole samples", inputs.size(), values));
}

std::int64_t count_sound_samples(const FedSamples& fed, const SampleForm& form, DType type) {
  const std::int64_t count = count_samples(fed.inputs, form);
  if (std::ssize(fed.targets) != count * form.targets || std::ssize(fed.labels) != (form.classes > 0 ? count : 0)) {
    throw InputError(fmt::format("{} samples come with {} targets and {} labels. Give {} for each", count,
                                 fed.targets.size(), fed.labels.size(),
                                 form.classes > 0 ? "an int32 label" : fmt::format("{} targets", form.targets)));
  }
  const std::int64_t values = element_count(form.input);
  for (std::int64_t sample = 0; sample < count; ++sample) {
    const std::string fault = data::fault_of_sample(form, type, fed.inputs.subspan(sample * values, values),
                                                    fed.targets.subspan(sample * form.targets, form.targets),
                                                    fed.labels.empty() ? 0 : fed.labels[sample]);
    if (!fault.empty()) throw InputError(fmt::format("sample {}: {}", sample, fault));
  }
  return count;
}

/// All that lives on a world, in the order that it is made in.
class FedRun {
 public:
  FedRun(comm::World& world, const launch::Options& options, const SampleForm& form)
      : world_(world),
        options_(options),
        form_(form),
        progress_(launch::ProgressStyle::none, world.rank()),
        opened_(launch::open_device(world, options)),
        workload_(launch::load_workload(world, *opened_.device, launch::Job::train, options)),
        plan_(agreed_plan()),
        engine_(world, *opened_.device, launch::choose_engine(world, opened_, options, progress_)),
        optimizer_(engine_, {workload_.model->parameters().begin(), workload_.model->parameters().end()},
                   plan_.optimizer.make(), plan_.distributed),
        passes_(engine_, *workload_.model, optimizer_, options),
        uploader_(*opened_.device) {
    world.activity().enter(between_calls);
  }

  void step(const FedSamples& fed) {
    const std::vector<std::int64_t> counts = agree_on_counts(fed);
    const std::int64_t all = std::reduce(counts.begin(), counts.end());
    if (all == 0) return;
    const std::int64_t own = counts[world_.rank()];
    const ProfileRange range(*opened_.device, "step");
    uploader_.start_step();
    const data::Batch batch{
        uploader_.upload(shape_of(fed.inputs), DType::fp32, std::as_bytes(fed.inputs)).to(options_.image_type()),
        form_.targets > 0 ? uploader_.upload({own, form_.targets}, DType::fp32, std::as_bytes(fed.targets))
                          : uploader_.upload({own}, DType::int32, std::as_bytes(fed.labels)),
        all, std::reduce(counts.begin(), counts.begin() + world_.rank())};
    world_.activity().start_step(steps_ + 1);
    try {
      passes_.run(steps_, batch);
    } catch (const InputError& error) {
      throw Error(error.what());  // The other ranks do not know of it, so training cannot go on.
    }
    if (steps_ == 0) launch::report_attention(progress_, *opened_.device);
    take(optimizer_.step(plan_.schedule.rate_at(steps_++)));
    world_.activity().enter(between_calls);
  }

  StepResult result() {
    take(optimizer_.finish());
    launch::equalize_statistics(engine_, *workload_.model);
    world_.activity().enter(between_calls);
    return latest_;
  }

  std::vector<float> predict(std::span<const float> inputs) {
    if (inputs.empty()) return {};
    const NoGrad no_grad;
    const Autocast autocast{options_.autocast()};
    const Tensor batch = Tensor::from_floats(*opened_.device, shape_of(inputs), inputs).to(options_.image_type());
    return workload_.model->forward(batch, {}).value().to_floats();
  }

  void save(const std::string& path) {
    result();
    world_.together([&] {
      const comm::Activity::Scope saving = world_.activity().take_long("the save");
      if (world_.rank() != 0) return;
      try {
        models::save_weights(*workload_.model, *options_.model, path, workload_.blueprint.size, workload_.metadata);
      } catch (const io::StorageError& error) {
        // The one kind of error after which the trainer can go on, as it must be able to here.
        throw InputError(error.is_refusal() ? error.cause() + ". Name a file in a folder that exists and has room"
                                            : error.cause() + ". Save again, or to another disk");
      }
    });
    world_.activity().enter(between_calls);
  }

  void end() {
    result();
    comm::barrier(engine_);
  }

 private:
  launch::TrainingPlan agreed_plan() {
    launch::TrainingPlan plan(options_, workload_, world_);
    world_.require_same(plan.identity);
    return plan;
  }

  /// A rank with a fault says so in place of its count, so that a sound step needs no second message.
  std::vector<std::int64_t> agree_on_counts(const FedSamples& fed) {
    const Tensor own = Tensor::empty(engine_.host(), {1}, DType::int64);
    std::exception_ptr fault;
    try {
      *own.data<std::int64_t>() = count_sound_samples(fed, form_, options_.image_type());
    } catch (const InputError&) {
      *own.data<std::int64_t>() = -1;
      fault = std::current_exception();
    }
    const Tensor all = comm::all_gather(engine_, "the count of samples", own).wait();
    std::vector<std::int64_t> counts(all.data<std::int64_t>(), all.data<std::int64_t>() + all.size());
    if (std::ranges::min(counts) >= 0) return counts;
    comm::barrier(engine_);
    world_.together([&] {
      if (fault) std::rethrow_exception(fault);
    });
    return counts;
  }

  Shape shape_of(std::span<const float> inputs) const {
    Shape shape = form_.input;
    shape.insert(shape.begin(), count_samples(inputs, form_));
    return shape;
  }

  void take(const std::optional<optim::StepReport>& report) {
    if (report)
      latest_ = {report->step, report->loss, report->gradient_norm, report->loss_scale, report->skipped_so_far};
  }

  comm::World& world_;
  const launch::Options& options_;
  SampleForm form_;
  launch::Progress progress_;
  launch::OpenDevice opened_;
  launch::Workload workload_;
  launch::TrainingPlan plan_;
  comm::Engine engine_;
  optim::DistributedOptimizer optimizer_;
  launch::ForwardBackward passes_;
  launch::Uploader uploader_;
  std::int64_t steps_ = 0;
  StepResult latest_;
};

}  // namespace

class Trainer::State {
 public:
  State(Communicator communicator, const OwnModel& model, const SampleForm& form,
        const std::vector<std::string>& flags) {
    // The session needs the flags, and an error needs the session, to reach all ranks.
    std::exception_ptr mistake;
    try {
      registry_.emplace("ringfuse", Program{.models = {model}});
      options_ = launch::parse_trainer_options(*registry_, form, flags);
    } catch (const InputError&) {
      mistake = std::current_exception();
    }
    comm::mpi::SessionOptions settings{.warn = launch::print_warning, .report_stall = launch::print_error};
    settings.stall_timeout = options_.stall_timeout.value_or(settings.stall_timeout);
    session_ =
        std::make_unique<comm::mpi::Session>(comm::mpi::CallersCommunicator{communicator.fortran_handle}, settings);
    comm::World& world = session_->world();
    try {
      world.together([&] {
        if (mistake) std::rethrow_exception(mistake);
        if (session_->takes_many_threads() || communicator.program_takes_lock) return;
        throw InputError(
            "MPI runs without MPI_THREAD_MULTIPLE, so the program's calls would meet the trainer's. Ask "
            "MPI_Init_thread for it, or see Communicator::program_takes_lock");
      });
      world.require_same({{"the version of ringfuse", std::string(version())}});
      run_ = std::make_unique<FedRun>(world, options_, form);
    } catch (const comm::JobError&) {
      session_->finish();
      throw;
    }
  }

  FedRun& run() { return *run_; }
  comm::mpi::Session& session() { return *session_; }

  void finish() {
    run_->end();
    run_.reset();
    session_->finish();
  }

 private:
  std::optional<launch::Registry> registry_;
  launch::Options options_;
  std::unique_ptr<comm::mpi::Session> session_;
  std::unique_ptr<FedRun> run_;
};

Trainer::Trainer(Communicator communicator, const OwnModel& model, const SampleForm& form,
                 const std::vector<std::string>& flags)
    : state_(with_public_errors([&] { return std::make_unique<State>(communicator, model, form, flags); })) {}

Trainer::~Trainer() = default;

Trainer::State& Trainer::state() const {
  if (!state_) throw Error("the trainer is finished. Make another, with --init for its weights");
  return *state_;
}

void Trainer::step(std::span<const float> inputs, std::span<const float> targets) {
  with_public_errors([&] { state().run().step({.inputs = inputs, .targets = targets}); });
}

void Trainer::step(std::span<const float> inputs, std::span<const std::int32_t> labels) {
  with_public_errors([&] { state().run().step({.inputs = inputs, .labels = labels}); });
}

StepResult Trainer::result() { return state().run().result(); }

std::vector<float> Trainer::predict(std::span<const float> inputs) { return state().run().predict(inputs); }

void Trainer::save(const std::string& path) {
  with_public_errors([&] { state().run().save(path); });
}

std::unique_lock<std::timed_mutex> Trainer::lock_mpi() {
  return state_ ? state_->session().lock_mpi() : std::unique_lock<std::timed_mutex>();
}

void Trainer::finish() {
  state().finish();
  state_.reset();
}

}  // namespace ringfuse
