#include <array>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/cli/bench_flags.hpp>
#include <ringfuse/launch/cli/data_flags.hpp>
#include <ringfuse/launch/cli/recipe_flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): they are this file's vocabulary.

std::vector<std::string_view> model_names(const Options& o) {
  std::vector<std::string_view> names;
  for (const models::ModelKind& kind : o.registry->models()) names.push_back(kind.name);
  return names;
}

Flag model_flag(Options& o, std::string_view remark) {
  return {"model", "NAME",
          fmt::format("{} ({})", fmt::join(model_names(o), ", "),
                      o.registry->default_model() != nullptr ? "default: the first" : remark),
          [&o](const std::string& value) { o.model = &o.registry->models()[parse_choice(value, model_names(o))]; }};
}

Flag data_flag(Options& o) {
  if (o.registry->has_own_data()) return {"data", "PATH", "where the program finds its data", path(o.data)};
  return {"data", "PATH",
          "a file or folder whose format is detected: IDX, NumPy, CSV, CIFAR's binary batches, class folders of JPEG "
          "and PNG, WebDataset shards or a pipe of them, text, nanoGPT's or llm.c's tokens; or 'synthetic' (required)",
          path(o.data)};
}

FlagGroup bench_input_flags(Options& o) {
  return {"The input",
          {data_flag(o),
           model_flag(o, "whose input it is; default: resnet50"),
           {"batch-size", "N", "samples in a step on each rank", integer(o.batch_size, 1)},
           {"classes", "N", "the class count or the vocabulary", integer(o.classes, 1, 1'000'000)},
           {"seq-len", "T", "tokens in a sample", integer(o.sequence_length, 1, 1 << 20)}}};
}

FlagGroup input_flags(Job job, Options& o) {
  const bool trains = job == Job::train;
  return {"Input and output",
          {model_flag(o, "required"),
           data_flag(o),
           {"init", "FILE",
            trains ? "starting weights, in safetensors: a file, the index of its shards, or their folder"
                   : "the weights, in safetensors: a file, the index of its shards, or their folder (required)",
            path(o.init)},
           {"out", "DIR",
            trains ? "where results go; another run's are never overwritten (default: a folder in runs/, named after "
                     "the model and the settings)"
                   : "where summary.json goes (default: the score is only printed)",
            path(o.out)},
           {std::string(CommandLine::config_flag), "FILE", "options as lines of name = value; the command line wins"},
           {"progress", "STYLE", "auto (a bar on a terminal, else plain lines), bar, plain or none",
            choice<ProgressStyle>(o.progress, {"auto", "bar", "plain", "none"})}}};
}

FlagGroup rank_flags(Options& o) {
  return {"Ranks",
          {{"device", "KIND", "cpu, cuda, or auto (default): cuda on a node with an NVIDIA GPU",
            choice<DeviceChoice>(o.device, {"auto", "cpu", "cuda"})},
           {"share-gpus", "", "let several ranks use one GPU", toggle(o.share_gpus)},
           {"alone", "", "be a job of one rank, though a launcher has started several processes", toggle(o.runs_alone)},
           {"stall-timeout", "S",
            fmt::format("end the job after S seconds without progress, saying why; 0 never does (default: {:g})",
                        comm::mpi::SessionOptions().stall_timeout),
            number(o.stall_timeout, "0, or a number of seconds from 1 to 10,000,000",
                   [](double x) { return x == 0 || (x >= 1 && x <= 1e7); })}}};
}

FlagGroup compute_flags(Options& o) {
  return {
      "Computation",
      {{"threads", "N", "CPU threads for each rank (default: OMP_NUM_THREADS, else the rank's share of its cores)",
        integer(o.threads, 1, 1024)},
       {"batch-size", "N", "samples in a step on each rank", integer(o.batch_size, 1), "global-batch"},
       {"global-batch", "N", "samples in a step on all ranks together; need not divide evenly",
        integer(o.global_batch, 1), "batch-size"},
       {"seed", "N", "of the first weights, the sample order, augmentation, dropout and synthetic data (default: 0)",
        integer(o.seed, 0, std::numeric_limits<std::int64_t>::max())}}};
}

Flag accumulate_flag(Options& o) {
  return {"accumulate", "K", "split each rank's share of a step into K micro-batches, to save memory",
          integer(o.accumulate, 1)};
}

FlagGroup run_flags(Options& o) {
  return {
      "The run",
      {{"epochs", "N", "its length in passes over the data", integer(o.epochs, 1, 1'000'000), "steps"},
       {"steps", "N", "its length in optimizer steps; a skipped step counts", integer(o.steps, 1), "epochs"},
       accumulate_flag(o),
       {"no-shuffle", "", "take the samples in the order of the files", toggle(o.no_shuffle)},
       {"log-every", "N", "steps between lines of the log and of metrics.jsonl (default: 50)", integer(o.log_every, 1)},
       {"no-tensorboard", "", "write no event file for TensorBoard", toggle(o.no_tensorboard)}}};
}

FlagGroup transport_flags(Options& o) {
  return {
      "Transport",
      {{"transport", "NAME", "nccl, mpi, or auto (default): nccl for ranks with a GPU each",
        choice<TransportChoice>(o.transport, {"auto", "mpi", "nccl"})},
       {"algorithm", "NAME",
        "the all-reduce without NCCL: auto (default), window, hierarchical, ring, doubling, or mpi for MPI_Allreduce",
        choice<comm::Algorithm>(o.algorithm, {comm::algorithm_names.begin(), comm::algorithm_names.end()})},
       {"nccl-algorithm", "NAME",
        "ring (default) for large buckets, or auto to let NCCL choose; NCCL's own settings override both",
        choice<bool>(o.nccl_chooses, {"ring", "auto"})}}};
}

FlagGroup gradient_flags(Job job, Options& o) {
  return {"Gradients",
          {{"wire", "TYPE",
            fmt::format("their type between ranks: fp16, bf16 or fp32 (default: {})",
                        job == Job::train ? "as --amp" : "fp16"),
            float_type(o.wire)},
           {"fusion-mib", "X",
            fmt::format("a bucket is sent once it has X MiB on the wire; 0 sends each tensor alone (default: {}{})",
                        job == Job::train ? "a tenth of the gradients, from 0.125 to " : "",
                        comm::BucketOptions().bucket_bytes >> 20),
            number(o.fusion_mib, "a number from 0 to 65536", [](double x) { return x >= 0 && x <= 65536; })}}};
}

FlagGroup safeguard_flags(Options& o) {
  return {"Safeguards",
          {{"check-replicas", "N",
            fmt::format("steps between comparisons of the ranks' weights; 0 is off (default: {})",
                        optim::DistributedOptions().replica_check_interval),
            integer(o.check_replicas, 0)}}};
}

FlagGroup checkpoint_flags(CheckpointOptions& o) {
  const CheckpointOptions usual;
  return {
      "Checkpoints (the same command resumes from the newest; USR1 or TERM saves one and exits with status 75)",
      {{"checkpoint-minutes", "M", fmt::format("minutes between them; 0 is off (default: {:g})", usual.every_minutes),
        not_negative(o.every_minutes)},
       {"checkpoint-every", "N", "also save every N steps", integer(o.every_steps, 0)},
       {"keep-checkpoints", "N",
        fmt::format("how many of the newest stay (default: as before in --out; least: {})",
                    CheckpointOptions::fewest_kept),
        integer(o.keep, CheckpointOptions::fewest_kept)},
       {"blocking-checkpoints", "", "wait for each one, instead of writing it in the background", toggle(o.blocks)},
       {"no-checkpoints", "", "save none, not even at the end or on a signal", toggle(o.is_off)},
       {"time-limit", "TIME",
        "save and stop in good time before TIME has passed, given as to sbatch: 90, 1:30:00 or 2-12 (default: by "
        "SLURM_JOB_END_TIME)",
        [&o](const std::string& value) { o.time_limit = parse_duration(value); }}}};
}

FlagGroup timeline_flags(TimelineOptions& o) {
  const auto set_steps = [&o](const std::string& value) {
    constexpr const char* expected = "expected a step or a rising range of them, from 1, as in 100-120";
    const std::size_t dash = value.find('-');
    try {
      o.first_step = parse_integer(value.substr(0, dash), 1, billion);
      o.last_step = parse_integer(value.substr(dash + 1), *o.first_step, billion);
    } catch (const InputError&) {
      throw InputError(expected);
    }
  };
  return {"Timeline",
          {{"timeline", "FILE", "write a trace of all ranks, for ui.perfetto.dev or chrome://tracing", path(o.path)},
           {"timeline-steps", "A-B",
            fmt::format("the steps that it covers (default: the job's first {})", TimelineOptions::usual_steps),
            set_steps}}};
}

/// Those of `train` that bear on a step's speed.
std::vector<FlagGroup> bench_train_flags(Options& o) {
  FlagGroup measuring = measure_flags(Job::bench_train, o.bench);
  measuring.flags.insert(
      measuring.flags.begin() + 1,
      {{"steps", "N", "measure this many steps instead", integer(o.steps, 1, 100'000'000)},
       {"drop-steps", "N", fmt::format("the steps of warm-up before them (default: {})", BenchOptions().dropped_steps),
        integer(o.bench.dropped_steps, 1, 100'000'000)},
       {"out", "FILE", "write the JSON there too", path(o.out)}});
  FlagGroup inputs{"The job",
                   {model_flag(o, "required"),
                    data_flag(o),
                    accumulate_flag(o),
                    {"init", "FILE", "starting weights, in safetensors", path(o.init)}}};
  return {inputs,
          measuring,
          data_flags(o),
          image_flags(o),
          model_flags(Job::train, o),
          transfer_flags(o),
          compute_flags(o),
          optimizer_flags(o),
          precision_flags(Job::train, o),
          gradient_flags(Job::train, o),
          safeguard_flags(o),
          timeline_flags(o.timeline),
          rank_flags(o),
          transport_flags(o)};
}

/// Those of `train` that do not concern data sets, the loop or its files.
bool withheld_from_trainer(const std::string& flag) {
  static const std::set<std::string> withheld{
      "model",        "data",   "out",        "progress",        "classes",
      "vocabulary",   "epochs", "no-shuffle", "log-every",       "no-tensorboard",
      "global-batch", "alone",  "batch-size", "gradient-ranges", "lr-base-batch",
      "peak-tflops"};
  return withheld.contains(flag);
}

std::vector<FlagGroup> trainer_flags(Options& o) {
  std::vector<FlagGroup> groups{input_flags(Job::train, o),
                                model_flags(Job::train, o),
                                transfer_flags(o),
                                compute_flags(o),
                                run_flags(o),
                                optimizer_flags(o),
                                precision_flags(Job::train, o),
                                gradient_flags(Job::train, o),
                                safeguard_flags(o),
                                rank_flags(o),
                                transport_flags(o)};
  for (FlagGroup& group : groups)
    std::erase_if(group.flags, [](const Flag& f) { return withheld_from_trainer(f.name); });
  return groups;
}

FlagGroup doctor_flags(Options& o) {
  return {"The examination",
          {{"slow-below", "X",
            fmt::format("name a link or a rank that has less than this share of the usual speed (default: {:g})",
                        DoctorOptions().slow_below),
            number(o.doctor.slow_below, "a number from 0 to 1", [](double x) { return x >= 0 && x <= 1; })},
           {"min-gbit", "X", "also name links between hosts below X Gbit/s, however usual that is",
            not_negative(o.doctor.min_gigabits)},
           {"threads", "N", "CPU threads for each rank, as in train", integer(o.threads, 1, 1024)},
           {"json", "", "print one JSON object instead", toggle(o.doctor.json)}}};
}

std::vector<FlagGroup> flags_of(Job job, Options& o) {
  switch (job) {
    case Job::train:
      return {input_flags(job, o),
              data_flags(o),
              image_flags(o),
              model_flags(job, o),
              transfer_flags(o),
              compute_flags(o),
              run_flags(o),
              optimizer_flags(o),
              precision_flags(job, o),
              gradient_flags(job, o),
              checkpoint_flags(o.checkpoints),
              safeguard_flags(o),
              timeline_flags(o.timeline),
              rank_flags(o),
              transport_flags(o)};
    case Job::eval:
      return {input_flags(job, o), data_flags(o),           image_flags(o), model_flags(job, o),
              compute_flags(o),    precision_flags(job, o), rank_flags(o)};
    case Job::bench_exchange:
      return {exchange_flags(o.bench), gradient_flags(job, o), measure_flags(job, o.bench), rank_flags(o),
              transport_flags(o)};
    case Job::bench_input:
      return {bench_input_flags(o), data_flags(o), image_flags(o), measure_flags(job, o.bench), rank_flags(o)};
    case Job::bench_train:
      return bench_train_flags(o);
    case Job::doctor:
      return {doctor_flags(o), rank_flags(o), transport_flags(o)};
    case Job::bench_collectives:
      break;
  }
  return {sweep_flags(o.bench), measure_flags(job, o.bench), rank_flags(o), transport_flags(o)};
}

}  // namespace

CommandLine command_line(Job job, Options& options) {
  CommandLine line{fmt::format("{} {}", options.registry->command(), name_of(job)), flags_of(job, options)};
  if (reads_data(job)) options.registry->adapt(line.groups);
  for (const OwnFlag& own : options.registry->program().flags) line.foreign_flags.insert(own.name);
  Options unused;
  for (const Job other : all_jobs) {
    for (const FlagGroup& group : flags_of(other, unused)) {
      for (const Flag& flag : group.flags) line.foreign_flags.insert(flag.name);
    }
  }
  return line;
}

Options parse_options(Job job, const std::vector<std::string>& arguments, const Registry& registry) {
  Options options{.registry = &registry, .model = registry.default_model()};
  command_line(job, options).parse(arguments);
  if (options.bench.min_bytes > options.bench.max_bytes) {
    throw InputError(fmt::format("--min-bytes {} is above --max-bytes {}. Lower the one or raise the other",
                                 options.bench.min_bytes, options.bench.max_bytes));
  }
  if (!reads_data(job)) return options;
  if (job == Job::bench_input && options.model == nullptr)
    model_flag(options, "").set(registry.has_own_data() ? "mlp" : "resnet50");
  if (options.model == nullptr) {
    throw InputError(fmt::format("--model is missing. Choose one of {}", fmt::join(model_names(options), ", ")));
  }
  if (options.data.empty() && !registry.has_own_data())
    throw InputError("--data is missing. Name a file or a folder of data, or 'synthetic'");
  if (job == Job::eval && options.init.empty()) {
    throw InputError("--init is missing. Name the weights to score, such as run/model.safetensors");
  }
  if (options.checkpoints.is_off && (options.checkpoints.every_steps > 0 || options.checkpoints.time_limit))
    throw InputError("--no-checkpoints rules out --checkpoint-every and --time-limit. Leave one side out");
  if (options.timeline.first_step && options.timeline.path.empty())
    throw InputError("--timeline-steps needs --timeline. Name the file, as in --timeline trace.json");
  if (options.min_learning_rate > 0 && options.schedule.value_or(options.model->recipe.schedule) == "constant")
    throw InputError(
        "--min-lr has no effect on a constant schedule. Leave it out, or pass --schedule cosine or linear");
  check_recipe_flags(options);
  check_data_flags(options);
  return options;
}

Options parse_trainer_options(const Registry& registry, const SampleForm& form,
                              const std::vector<std::string>& arguments) {
  Options options{.registry = &registry, .model = registry.default_model(), .fed_samples = form};
  CommandLine line = command_line(Job::train, options);
  line.groups = trainer_flags(options);
  for (const std::string& argument : arguments) {
    const std::string flag = argument.substr(0, argument.find('='));
    if (flag.starts_with("--") && withheld_from_trainer(flag.substr(2)))
      throw InputError(
          fmt::format("a Trainer does not take {}, since the program has the data and the loop. Leave it out", flag));
  }
  line.parse(arguments);
  check_recipe_flags(options);
  if (options.model->reads_tokens()) throw InputError("a Trainer takes no tokens. Leave the recipe's length at 0");
  if (options.steps) return options;
  if (options.schedule.value_or(options.model->recipe.schedule) != "constant")
    throw InputError("the schedule needs the length of the run. Pass --steps, or --schedule constant");
  options.steps = billion;
  options.warmup_steps = options.warmup_steps.value_or(0);
  return options;
}

}  // namespace ringfuse::launch
