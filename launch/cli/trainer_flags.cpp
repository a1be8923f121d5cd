#include <cmath>
#include <filesystem>
#include <set>

#include <fmt/format.h>

#include <ringfuse/comm/recording/study_run.hpp>
#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/trainer_flags.hpp>
#include <ringfuse/launch/config/parse_value.hpp>

namespace ringfuse::launch {
namespace {

/// The flags of `train` that concern the data set or the loop. With a Trainer, the program has both.
std::set<std::string> flags_left_to_program(bool has_own_model) {
  std::set<std::string> names{"data",       "progress",        "classes",       "vocabulary",
                              "epochs",     "no-shuffle",      "global-batch",  "alone",
                              "batch-size", "gradient-ranges", "lr-base-batch", "peak-tflops",
                              "time-limit", "tokenizer",       "eval-every",    "patience"};
  if (has_own_model) names.insert("model");
  RunConfig unused;
  for (const FlagGroup& group :
       {data_flags(unused.data), image_flags(unused.data), timeline_flags(unused.output.timeline)}) {
    for (const Flag& flag : group.flags) names.insert(flag.name);
  }
  for (const char* name : {"mean", "std", "values"}) names.erase(name);
  return names;
}

FlagGroup target_scale_flags(data::Normalization& scale) {
  const auto numbers = [](std::vector<double>& field, std::string_view expected, double above) {
    return [=, &field](const std::string& value) {
      field.clear();
      for (const std::string& item : parse_list(value))
        field.push_back(parse_number(item, expected, [=](double x) { return x > above && x < 1e30; }));
    };
  };
  return {"Targets",
          {{"target-mean", "X,...", "the mean to subtract from each target, or each channel of a field",
            numbers(scale.mean, "numbers with commas", -1e30)},
           {"target-std", "X,...", "the standard deviation to divide each by",
            numbers(scale.deviation, "numbers above 0, with commas", 1e-30)}}};
}

/// Returns the names of the flags that were given.
std::set<std::string> parse_for_trainer(const TrainerRequest& request, ParsedFlags& flags) {
  const std::set<std::string> excluded = flags_left_to_program(request.model.has_value());
  std::set<std::string> given;
  for (const std::string& argument : request.flags) {
    if (argument.starts_with("--")) given.insert(argument.substr(0, argument.find('=')).substr(2));
  }
  if (given.contains("normalize"))
    throw InputError("a Trainer does not take --normalize, since it has no data set to measure. Pass --mean and --std");
  for (const std::string& flag : given) {
    if (!excluded.contains(flag)) continue;
    throw InputError(fmt::format("a Trainer does not take --{}, since the program has {}. Leave it out", flag,
                                 flag == "model" ? "a model of its own" : "the data and the loop"));
  }
  // They may still be in a config file that `train` shares, where they are passed over.
  CommandLine line = command_line(Command::train, flags);
  for (FlagGroup& group : line.groups)
    std::erase_if(group.flags, [&](const Flag& f) { return excluded.contains(f.name); });
  line.groups.push_back(target_scale_flags(flags.run.data.trainer_target_scale));
  line.parse(request.flags);
  return given;
}

void choose_trainer_output(const std::set<std::string>& given, RunConfig& run) {
  run.output.progress = ProgressStyle::none;
  if (!run.output.folder.empty()) {
    run.output.folder = std::filesystem::absolute(run.output.folder);  // The program may change its working folder.
    return;
  }
  for (const char* flag :
       {"checkpoint-every", "checkpoint-minutes", "keep-checkpoints", "blocking-checkpoints", "log-every"}) {
    if (given.contains(flag))
      throw InputError(fmt::format("a Trainer takes --{} only with --out. Name a folder, as in --out run", flag));
  }
  run.checkpoint = {.is_off = true};
}

}  // namespace

TrainerConfig::TrainerConfig(const TrainerRequest& request)
    : registry_("ringfuse", request.model ? Program{.models = {*request.model}} : Program()) {
  ParsedFlags flags(registry_);
  const std::set<std::string> given = parse_for_trainer(request, flags);
  run_ = flags.run;
  run_.data.trainer_samples = request.form;
  infer_model(registry_, run_.model);
  check_model_flags(registry_, run_.model, run_.data);
  kind_ = *run_.model.kind;
  run_.model.kind = &kind_;
  if (kind_.reads_tokens()) {
    throw InputError(kind_.is_own
                         ? "a Trainer takes no tokens. Leave the recipe's length at 0"
                         : fmt::format("a Trainer takes no tokens, which {} reads. Use ringfuse train", kind_.name));
  }
  // A built-in recipe is for classifying a data set of known length.
  if (request.form.classes == 0) kind_.recipe = regression_recipe(kind_, run_.optimizer);
  if (!kind_.is_own && !run_.loop.steps) kind_.recipe.schedule = "constant";

  check_precision_flags(run_.precision, run_.comm);
  check_optimizer_flags(run_.optimizer, kind_.recipe);
  check_run_flags(run_.loop, run_.checkpoint, run_.output.timeline);
  choose_trainer_output(given, run_);
  if (comm::StudyRun::from_environment()) {  // A study must neither resume the run in --out, nor save to it.
    run_.output.folder.clear();
    run_.checkpoint = {.is_off = true};
  }
  if (run_.loop.steps) return;
  if (run_.optimizer.schedule.value_or(kind_.recipe.schedule) != "constant")
    throw InputError("the schedule needs the length of the run. Pass --steps, or --schedule constant");
  if (!kind_.is_own && run_.optimizer.min_learning_rate > 0)
    throw InputError("--min-lr has no effect on a constant schedule. Leave it out, or pass --steps");
  run_.loop.steps = LoopConfig::endless;
  run_.optimizer.warmup_steps = run_.optimizer.warmup_steps.value_or(0);
}

}  // namespace ringfuse::launch
