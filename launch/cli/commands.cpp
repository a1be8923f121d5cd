#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {
namespace {

std::vector<FlagGroup> train_flags(RunConfig& run) {
  return {input_output_flags(Command::train, run),
          data_flags(run.data),
          image_flags(run.data),
          model_flags(Command::train, run.model, run.data),
          transfer_flags(run.model),
          compute_flags(run.device, run.loop, run.seed),
          loop_flags(run.loop, run.output),
          validation_flags(run.loop),
          loss_flags(run.loss),
          optimizer_flags(run.optimizer),
          precision_flags(Command::train, run.precision, run.device),
          gradient_flags(Command::train, run.comm),
          memory_flags(Command::train, run.memory),
          checkpoint_flags(run.checkpoint),
          replica_check_flags(run.comm),
          timeline_flags(run.output.timeline),
          rank_flags(run.device, run.comm),
          transport_flags(run.comm)};
}

/// The flags of `eval` and `predict`.
std::vector<FlagGroup> inference_flags(Command command, RunConfig& run) {
  std::vector<FlagGroup> groups{input_output_flags(command, run),
                                data_flags(run.data),
                                image_flags(run.data),
                                model_flags(Command::eval, run.model, run.data),
                                compute_flags(run.device, run.loop, run.seed),
                                precision_flags(Command::eval, run.precision, run.device),
                                rank_flags(run.device, run.comm)};
  if (command == Command::eval) groups.push_back(loss_flags(run.loss));
  return groups;
}

/// Has the flags of `train` that affect the speed of a step.
std::vector<FlagGroup> bench_train_flags(RunConfig& run, BenchConfig& bench) {
  const FlagGroup inputs{"Input",
                         {model_name_flag(*run.registry, run.model, "required"),
                          data_path_flag(*run.registry, run.data),
                          accumulate_flag(run.loop),
                          {"init", "FILE", "starting weights, in safetensors", setters::path(run.model.init)}}};
  return {inputs,
          bench_flags(Command::bench_train, bench),
          data_flags(run.data),
          image_flags(run.data),
          model_flags(Command::train, run.model, run.data),
          transfer_flags(run.model),
          compute_flags(run.device, run.loop, run.seed),
          loss_flags(run.loss),
          optimizer_flags(run.optimizer),
          precision_flags(Command::train, run.precision, run.device),
          gradient_flags(Command::train, run.comm),
          memory_flags(Command::bench_train, run.memory),
          replica_check_flags(run.comm),
          timeline_flags(run.output.timeline),
          rank_flags(run.device, run.comm),
          transport_flags(run.comm)};
}

std::vector<FlagGroup> bench_input_flags(RunConfig& run, BenchConfig& bench) {
  const FlagGroup inputs{
      "Input",
      {data_path_flag(*run.registry, run.data),
       model_name_flag(*run.registry, run.model, "the model that the input is for; default: resnet50"),
       {"batch-size", "N", "samples per step on each rank", setters::integer(run.loop.batch_size, 1)},
       {"classes", "N", "the number of classes, or the vocabulary size",
        setters::integer(run.data.classes, 1, 1'000'000)},
       {"seq-len", "T", "tokens per sample", setters::integer(run.data.sequence_length, 1, 1 << 20)}}};
  return {inputs, data_flags(run.data), image_flags(run.data), bench_flags(Command::bench_input, bench),
          rank_flags(run.device, run.comm)};
}

std::vector<FlagGroup> flags_of(Command command, ParsedFlags& flags) {
  RunConfig& run = flags.run;
  switch (command) {
    case Command::train:
      return train_flags(run);
    case Command::estimate: {
      std::vector<FlagGroup> groups = train_flags(run);
      groups.insert(groups.begin(), estimate_flags(flags.estimate));
      return groups;
    }
    case Command::eval:
    case Command::predict:
      return inference_flags(command, run);
    case Command::generate:
      return generate_flags(run, flags.generate);
    case Command::tokenize:
      return tokenize_flags(run);
    case Command::bench_train:
      return bench_train_flags(run, flags.bench);
    case Command::bench_input:
      return bench_input_flags(run, flags.bench);
    case Command::bench_exchange:
      return {bench_exchange_flags(flags.bench), gradient_flags(command, run.comm), bench_flags(command, flags.bench),
              rank_flags(run.device, run.comm), transport_flags(run.comm)};
    case Command::bench_collectives:
      return {bench_collectives_flags(flags.bench), bench_flags(command, flags.bench), rank_flags(run.device, run.comm),
              transport_flags(run.comm)};
    case Command::doctor:
      break;
  }
  return {doctor_flags(flags.doctor, run.device), rank_flags(run.device, run.comm), transport_flags(run.comm)};
}

bool has_constant_schedule(const RunConfig& run) {
  return run.optimizer.schedule.value_or(run.model.kind->recipe.schedule) == "constant";
}

/// The default optimizer depends on the task, which only the data may show. TrainingPlan checks again.
void check_optimizer_flags_for_either_task(const RunConfig& run) {
  const models::ModelKind& kind = *run.model.kind;
  try {
    check_optimizer_flags(run.optimizer, kind.recipe);
  } catch (const InputError&) {
    if (kind.reads_tokens() || run.data.is_synthetic() || run.data.files.task == data::Task::classification) throw;
    check_optimizer_flags(run.optimizer, regression_recipe(kind, run.optimizer));
  }
}

void check_training_flags(const RunConfig& run) {
  check_model_flags(*run.registry, run.model, run.data);
  check_precision_flags(run.precision, run.comm);
  check_optimizer_flags_for_either_task(run);
  check_run_flags(run.loop, run.checkpoint, run.output.timeline);
}

void check_prediction_flags(const RunConfig& run) {
  if (run.model.kind->reads_tokens())
    throw InputError(fmt::format("{} is a language model. Use {} generate to continue a text, or eval for its loss",
                                 run.model.kind->name, run.registry->command()));
  if (run.output.folder.empty()) throw InputError("--out is missing. Name a folder for the predictions");
  if (run.data.files.held_out_fraction)
    throw InputError("--holdout does not apply to predict, which takes every sample. Leave it out");
}

}  // namespace

ParsedFlags::ParsedFlags(const Registry& registry) : run{.registry = &registry} {
  run.model.kind = registry.default_model();
  if (registry.has_own_data()) run.data.open_own_data = std::cref(registry.program().open_data);
}

CommandLine command_line(Command command, ParsedFlags& flags) {
  const Registry& registry = *flags.run.registry;
  CommandLine line{fmt::format("{} {}", registry.command(), name_of(command)), flags_of(command, flags)};
  if (reads_data(command) || command == Command::generate) add_program_flags(registry, line.groups);
  for (const OwnFlag& own : registry.program().flags) line.other_commands_flags.insert(own.name);
  ParsedFlags unused;
  for (const Command other : all_commands) {
    for (const FlagGroup& group : flags_of(other, unused)) {
      for (const Flag& flag : group.flags) line.other_commands_flags.insert(flag.name);
    }
  }
  return line;
}

ParsedFlags parse_flags(Command command, const std::vector<std::string>& arguments, const Registry& registry) {
  ParsedFlags flags(registry);
  command_line(command, flags).parse(arguments);
  if (flags.bench.min_bytes > flags.bench.max_bytes) {
    throw InputError(fmt::format("--min-bytes {} is above --max-bytes {}. Lower --min-bytes, or raise --max-bytes",
                                 flags.bench.min_bytes, flags.bench.max_bytes));
  }
  RunConfig& run = flags.run;
  if (command == Command::generate) check_generate_flags(run, flags.generate);
  if (command == Command::tokenize) check_tokenize_flags(run);
  if (!reads_data(command)) return flags;

  const bool is_inference = command == Command::eval || command == Command::predict;
  if (is_inference && run.model.init.empty())
    throw InputError("--init is missing. Name the weights, such as a run's --out or its best.safetensors");
  if (is_inference) prefer_saved_model(registry, run.model);
  infer_model(registry, run.model);
  if (command == Command::bench_input && run.model.kind == nullptr)
    model_name_flag(registry, run.model, "").set(registry.has_own_data() ? "mlp" : "resnet50");
  check_training_flags(run);
  run.data.is_for_estimate = command == Command::estimate;
  if (run.data.is_for_estimate && run.data.files.path.empty() && !registry.has_own_data())
    run.data.files.path = "synthetic";
  if (run.data.files.path.empty() && !registry.has_own_data())
    throw InputError("--data is missing. Name a file or a folder of data, or 'synthetic'");
  if (command == Command::predict) check_prediction_flags(run);
  if (run.optimizer.min_learning_rate > 0 && has_constant_schedule(run))
    throw InputError(
        "--min-lr has no effect on a constant schedule. Leave it out, or pass --schedule cosine or linear");
  check_data_flags(run.data, *run.model.kind);
  run.data.files.is_for_prediction = command == Command::predict;
  run.data.files.is_for_training = !is_inference;
  run.data.files.pipe_timeout = run.comm.stall_timeout.value_or(comm::mpi::SessionOptions().stall_timeout);
  return flags;
}

}  // namespace ringfuse::launch
