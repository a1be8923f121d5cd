#include <array>

#include <fmt/format.h>

#include <ringfuse/launch/cli/help.hpp>

namespace ringfuse::launch {
namespace {

/// In the order of Job.
constexpr std::array<std::string_view, all_jobs.size()> summaries{
    "Trains a model, scores it on the held-out data and saves it. With one global batch, the result is\n"
    "the same on any number of ranks.",
    "Scores saved weights on the held-out data.",
    "Times one step's exchange: fp32 gradients in, their fp32 average out. The result is checked.",
    "Times the named collectives over a range of sizes, and checks each result. Bandwidths are as\n"
    "nccl-tests defines them.",
    "Times the reading, decoding and augmenting of training batches, up to their arrival on the device.",
    "Examines the ranks, hosts and links of a job: start it as you would start train. Exit status: 0 healthy,\n"
    "3 something is slow or unlike the rest, 1 a result is wrong or a rank fails, 2 a bad launch.",
    "Times training steps and accounts for them, without scoring or saving: one point of a scaling study."};

std::string required_flags(Job job, const Registry& registry) {
  if (!reads_data(job)) return {};
  return fmt::format("{}{}{}", job == Job::bench_input || registry.default_model() != nullptr ? "" : " --model NAME",
                     registry.has_own_data() ? "" : " --data PATH", job == Job::eval ? " --init FILE" : "");
}

std::string describe_models(const Registry& registry) {
  std::string text = "Models, and the defaults that they bring:";
  for (const models::ModelKind& kind : registry.models()) {
    const models::Recipe& recipe = kind.recipe;
    std::string size = kind.reads_tokens() ? fmt::format(" --seq-len {}", recipe.length) : "";
    for (const auto& [name, field] : size_options) {
      if (kind.usual.size.*field > 0) size += fmt::format(" --{} {}", name, kind.usual.size.*field);
    }
    text += fmt::format(
        "\n  {:8} {}\n           --global-batch {} --epochs {}{}\n           --optimizer {} --lr {}{} --weight-decay "
        "{} --clip-norm {:g}\n"
        "           --schedule {}, after a warm-up over {:g}% of the steps",
        kind.name, kind.summary, recipe.global_batch, recipe.epochs, size, recipe.optimizer, recipe.learning_rate,
        recipe.optimizer == "sgd" ? "" : fmt::format(" --beta2 {}", recipe.beta2), recipe.weight_decay,
        recipe.clip_norm, recipe.schedule, 100 * recipe.warmup_fraction);
  }
  return text;
}

}  // namespace

std::string overview(const Registry& registry) {
  return fmt::format(R"(Data-parallel training with mixed precision and a fused ring all-reduce.

Usage: [mpirun -np N | srun] {0} COMMAND [OPTIONS]

Commands:
  train               Train a model, score it on the held-out data and save it
  eval                Score saved weights on the held-out data
  doctor              Check the hosts and links of a job, and name the slow ones
  scale               Run a scaling study; start it without a launcher
  report              Draw a study or a run, or compare two studies; also without a launcher
  bench train         Time training steps, and account for them
  bench exchange      Time one step's exchange of gradients
  bench collectives   Time the collectives over a range of sizes
  bench input         Time the reading and decoding of data

Example:
  mpirun -np 2 {0} train{1}{2} --out run

`{0} COMMAND --help` lists a command's options, and `{0} --version` the libraries in use.
Exit status: 0 done, 2 bad usage or input, 75 stopped early with a checkpoint, 3 the doctor has findings,
1 another failure.)",
                     registry.command(), registry.default_model() != nullptr ? "" : " --model cnn",
                     registry.has_own_data() ? "" : " --data /usr/share/datasets/fashion-mnist");
}

std::string help_for(Job job, const Registry& registry) {
  Options unused{.registry = &registry};
  std::string flags = command_line(job, unused).describe();
  flags.pop_back();
  return fmt::format("{}\n\nUsage: [mpirun -np N | srun] {} {}{} [OPTIONS]\n{}{}",
                     summaries.at(static_cast<std::size_t>(job)), registry.command(), name_of(job),
                     required_flags(job, registry), flags, job == Job::train ? "\n\n" + describe_models(registry) : "");
}

}  // namespace ringfuse::launch
