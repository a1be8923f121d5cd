#include <limits>

#include <fmt/format.h>

#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

Flag accumulate_flag(LoopConfig& config) {
  return {"accumulate", "K", "gradient accumulation: split each rank's batch into K micro-batches, to save memory",
          integer(config.accumulate, 1)};
}

FlagGroup input_output_flags(Command command, RunConfig& config) {
  const bool trains = command == Command::train;
  FlagGroup group{
      "Input and output",
      {model_name_flag(*config.registry, config.model, "required, unless --init says which it is"),
       data_path_flag(*config.registry, config.data),
       {"init", "PATH",
        fmt::format("{}: a run's --out, a Hugging Face model folder, a safetensors file or the index of its shards",
                    trains ? "the starting weights" : "the weights (required)"),
        path(config.model.init)},
       {"out", "DIR",
        trains ? "the folder for results and checkpoints; another run's are never overwritten (default: a folder "
                 "in runs/, named after the model and the settings)"
        : command == Command::eval
            ? "the folder for summary.json and evaluation.json (default: the result is only printed)"
            : "the folder for predictions.csv, or predictions.h5 (required)",
        path(config.output.folder)},
       {std::string(CommandLine::config_flag), "FILE", "options as lines of name = value; the command line wins"},
       {"progress", "STYLE", "auto (a bar on a terminal, else plain lines), bar, plain or none",
        choice<ProgressStyle>(config.output.progress, {"auto", "bar", "plain", "none"})}}};
  if (command == Command::predict)
    group.flags.push_back({"probabilities", "", "add a column with the probability of each class",
                           toggle(config.output.all_probabilities)});
  return group;
}

FlagGroup compute_flags(DeviceConfig& device, LoopConfig& loop, Seed& seed) {
  return {"Computation",
          {{"threads", "N", "CPU threads per rank (default: OMP_NUM_THREADS, else the rank's share of its cores)",
            integer(device.threads, 1, 1024)},
           {"batch-size", "N", "samples per step on each rank", integer(loop.batch_size, 1), "global-batch"},
           {"global-batch", "N", "samples per step on all ranks together; need not divide evenly",
            integer(loop.global_batch, 1), "batch-size"},
           {"seed", "N", "seeds initialisation, shuffling, augmentation, dropout and synthetic data (default: 0)",
            integer(seed.value, 0, std::numeric_limits<std::int64_t>::max())}}};
}

FlagGroup loop_flags(LoopConfig& loop, OutputConfig& output) {
  return {"Training loop",
          {{"epochs", "N", "train for N passes over the data", integer(loop.epochs, 1, 1'000'000), "steps"},
           {"steps", "N", "train for N optimizer steps; a step that is skipped on overflow counts",
            integer(loop.steps, 1), "epochs"},
           accumulate_flag(loop),
           {"no-shuffle", "", "take the samples in the order of the files", toggle(loop.no_shuffle)},
           {"log-every", "N", "steps between lines of the log and of metrics.jsonl (default: 50)",
            integer(output.log_every, 1)},
           {"no-tensorboard", "", "write no event file for TensorBoard", toggle(output.no_tensorboard)}}};
}

FlagGroup validation_flags(LoopConfig& config) {
  return {
      "Validation (best.safetensors has the weights of the lowest validation loss)",
      {{"eval-every", "N", "validate every N steps; 0 is only at the end (default: after each epoch)",
        integer(config.eval_every, 0)},
       {"patience", "N", "stop early, after N validations without a new lowest loss", integer(config.patience, 1)}}};
}

FlagGroup checkpoint_flags(CheckpointConfig& config) {
  return {"Checkpoints (the same command resumes from the newest; USR1 or TERM saves one and exits with status 75)",
          {{"checkpoint-minutes", "M",
            "save every M minutes; 0 is off (default: by the cost of a save and the failures so far)",
            not_negative(config.every_minutes)},
           {"checkpoint-every", "N", "also save every N steps", integer(config.every_steps, 0)},
           {"keep-checkpoints", "N",
            fmt::format("keep the newest N, at least {0} (default: the resumed run's value, else {0})",
                        CheckpointConfig::fewest_kept),
            integer(config.keep, CheckpointConfig::fewest_kept)},
           {"blocking-checkpoints", "", "wait for each save, instead of writing in the background",
            toggle(config.is_blocking)},
           {"no-checkpoints", "", "save none, not even at the end or on a signal", toggle(config.is_off)},
           {"time-limit", "TIME",
            "save and stop before TIME has passed, given as to sbatch: 90, 1:30:00 or 2-12 (default: from "
            "SLURM_JOB_END_TIME)",
            [&config](const std::string& value) { config.time_limit = parse_duration(value); }}}};
}

FlagGroup timeline_flags(TimelineConfig& config) {
  const auto set_steps = [&config](const std::string& value) {
    constexpr const char* expected = "expected a step or a rising range of them, from 1, as in 100-120";
    const std::size_t dash = value.find('-');
    try {
      config.first_step = parse_integer(value.substr(0, dash), 1, billion);
      config.last_step = parse_integer(value.substr(dash + 1), *config.first_step, billion);
    } catch (const InputError&) {
      throw InputError(expected);
    }
  };
  return {
      "Timeline",
      {{"timeline", "FILE", "write a trace of all ranks, for ui.perfetto.dev or chrome://tracing", path(config.path)},
       {"timeline-steps", "A-B",
        fmt::format("the steps that it covers (default: the job's first {})", TimelineConfig::default_steps),
        set_steps}}};
}

void check_run_flags(const LoopConfig& loop, const CheckpointConfig& checkpoint, const TimelineConfig& timeline) {
  if (loop.patience && loop.eval_every == 0)
    throw InputError("--patience needs validation during the run, which --eval-every 0 turns off. Leave out either");
  if (checkpoint.is_off && (checkpoint.every_steps > 0 || checkpoint.time_limit))
    throw InputError("--no-checkpoints rules out --checkpoint-every and --time-limit. Leave out either it or them");
  if (timeline.first_step && timeline.path.empty())
    throw InputError("--timeline-steps needs --timeline. Name the file, as in --timeline trace.json");
}

}  // namespace ringfuse::launch
