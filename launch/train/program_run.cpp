#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/launch/train/evaluation.hpp>
#include <ringfuse/launch/train/program_run.hpp>
#include <ringfuse/models/weights.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {
namespace {

constexpr const char* between_calls = "the program's own code";

}  // namespace

ProgramRun::ProgramRun(comm::World& world, const RunConfig& config)
    : world_(world),
      config_(config),
      runtime_(world, config),
      run_(runtime_, config),
      batches_(runtime_.engine(), run_.workload(), config.precision.input_type()) {
  world.require_same({{"--out", config.output.folder.empty() ? "unset" : "set"}});
  if (!config.output.folder.empty()) run_.open_folder();
  run_.start();
  first_step_ = run_.steps();
  if (const std::optional<comm::StudyRun> steps = comm::StudyRun::from_environment()) {
    comm::Engine& engine = runtime_.engine();
    recorder_.emplace(engine, profiler_.emplace(engine, &run_.optimizer().plan(), config.loop.accumulate), *steps);
  }
  world.activity().enter(between_calls);
}

void ProgramRun::step(const DescribeSamples& describe) {
  const std::optional<data::Batch> batch = batches_.upload(describe);
  if (!batch) return;
  restore_own_statistics();
  {
    const ProfileRange range(runtime_.device(), "step");
    world_.activity().start_step(run_.steps() + 1);
    try {
      run_.step(*batch);
    } catch (const InputError& error) {
      throw Error(error.what());  // The other ranks do not know of it, so training cannot go on.
    }
  }
  // The program's own calls to MPI may hold up our transfers, which another rank's `predict` would wait for.
  if (const auto& shards = run_.workload().shards) shards->wait_for_transfers();
  run_.checkpoint_if_due();
  if (recorder_) {
    if (recorder_->end_step(batch->size())) write_measurement(*recorder_);
    recorder_->begin_step();
  }
  world_.activity().enter(between_calls);
}

void ProgramRun::write_measurement(comm::StepRecorder& recorder) {
  run_.synchronize();
  const Measurement measurement = run_.finish_recording(recorder);
  world_.run_and_sync_errors([&] {
    if (world_.rank() == 0) io::write_atomically(recorder.run().out, to_json(measurement));
  });
  has_ended_study_ = true;
}

optim::StepReport ProgramRun::result() {
  run_.synchronize();
  // A run that resumes calls this at other steps than one that does not, so it must leave no trace in training.
  if (!config_.checkpoint.is_off && !own_statistics_) own_statistics_.emplace(model());
  average_statistics(runtime_.engine(), model());
  world_.activity().enter(between_calls);
  optim::StepReport last = run_.log().last();
  if (last.step > 0) return last;
  last.loss_scale = 1;
  if (run_.steps() == 0) return last;
  const optim::Counters& resumed = run_.optimizer().counters();
  last.step = resumed.steps;
  last.loss = static_cast<float>(run_.log().latest_loss());
  last.gradient_norm = NAN;
  last.loss_scale = resumed.loss_scale;
  last.skipped_so_far = resumed.skipped_steps;
  return last;
}

void ProgramRun::predict(const std::function<HostArray()>& describe_inputs,
                         const std::function<HostArray(std::int64_t values)>& outputs) {
  run_passes(run_.workload(), [&] {
    const HostArray inputs = describe_inputs();
    if (inputs.samples() > 0) predict_samples(inputs, outputs);
  });
}

void ProgramRun::predict_samples(const HostArray& inputs,
                                 const std::function<HostArray(std::int64_t values)>& outputs) {
  const NoGrad no_grad;
  const Autocast autocast{config_.precision.autocast()};
  const Tensor batch = batches_.upload_inputs(inputs);
  // The output of a program's own model need not have a row for each sample.
  const std::vector<float> values =
      run_.workload().kind->is_own ? model().forward(batch, {}).value().to_floats() : forward_in_pieces(batch);
  batches_.write_outputs(values, outputs(std::ssize(values)));
}

std::vector<float> ProgramRun::forward_in_pieces(const Tensor& inputs) const {
  const std::int64_t samples = inputs.shape()[0];
  const std::int64_t most = std::clamp<std::int64_t>((1 << 18) / (inputs.size() / samples), 1, 4096);
  std::vector<float> values;
  values.reserve(samples * run_.workload().blueprint.outputs());
  for (std::int64_t first = 0; first < samples; first += most) {
    const std::vector<float> piece =
        model().forward(inputs.rows({first, std::min(most, samples - first)}), {}).value().to_floats();
    values.insert(values.end(), piece.begin(), piece.end());
  }
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return values;
  throw InputError("a prediction is not finite " +
                   explain_overflow(find_largest_weight(run_.workload(), nullptr), config_.precision));
}

void ProgramRun::check_on_all_ranks(const std::function<void()>& check) {
  run_.synchronize();
  world_.run_and_sync_errors(check);
  world_.activity().enter(between_calls);
}

void ProgramRun::write_on_first_rank(const WeightsUser& write, const char* remedy) {
  with_whole_weights(world_, run_.workload(), [&](const std::vector<io::TensorToSave>& tensors) {
    try {
      write(tensors);
    } catch (const io::StorageError& error) {
      throw InputError(
          fmt::format("{}. {}", error.cause(), error.is_permanent() ? remedy : "Save again, or to another disk"));
    }
  });
  world_.activity().enter(between_calls);
}

void ProgramRun::save(const std::string& path) {
  result();
  if (recorder_) return;  // A study's few steps must not replace trained weights.
  write_on_first_rank(
      [&](const std::vector<io::TensorToSave>& tensors) {
        io::write_safetensors(path, tensors, weights_metadata(run_.workload()));
      },
      "Name a file in a folder that exists and has room");
}

void ProgramRun::save_in_folder() {
  const auto write = [&](const std::vector<io::TensorToSave>& tensors) {
    const std::string renamed =
        run_.folder()->save_weights({tensors, weights_metadata(run_.workload()), config_.memory.largest_weight_file()});
    // A resumed run is expected to find its own earlier weights.
    if (!renamed.empty() && first_step_ == 0) run_.progress().warn(renamed);
  };
  failed_step_ = run_.steps();
  write_on_first_rank(write, "Save the weights elsewhere, and call finish again");
}

void ProgramRun::checkpoint() {
  if (recorder_) return;
  if (config_.checkpoint.is_off)
    throw InputError("a Trainer saves checkpoints only with --out, and without --no-checkpoints. Pass --out FOLDER");
  // This step's may be under way already, or have failed.
  const bool is_saved = run_.checkpointer().latest_step() == run_.steps() && run_.wait_for_checkpoint().empty();
  if (!is_saved) {
    const bool was_averaged = restore_own_statistics();
    run_.checkpoint();
    if (was_averaged) result();
  }
  const std::string failure = run_.wait_for_checkpoint();
  world_.activity().enter(between_calls);
  failed_step_ = failure.empty() ? -1 : run_.steps();
  if (!failure.empty()) throw InputError(fmt::format("no checkpoint of step {}: {}", run_.steps(), failure));
}

void ProgramRun::finish() {
  if (recorder_ && recorder_->stop_early()) write_measurement(*recorder_);
  const bool saves = !config_.output.folder.empty() && failed_step_ != run_.steps();
  if (saves && !config_.checkpoint.is_off) checkpoint();
  result();
  if (saves && run_.steps() > 0) save_in_folder();
  world_.run_and_sync_errors([&] {
    const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
    run_.log().finish();
  });
  comm::barrier(runtime_.engine());
}

bool ProgramRun::restore_own_statistics() {
  if (!own_statistics_) return false;
  own_statistics_->restore();
  own_statistics_.reset();
  return true;
}

}  // namespace ringfuse::launch
