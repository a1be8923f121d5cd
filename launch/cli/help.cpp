#include <array>

#include <fmt/format.h>

#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/cli/help.hpp>

namespace ringfuse::launch {
namespace {

/// In the order of Command.
constexpr std::array<std::string_view, all_commands.size()> summaries{
    "Trains a model, evaluates it on the validation split and saves it. With the same global batch, the result\n"
    "is the same on any number of ranks.",
    "Evaluates saved weights on the validation split.",
    "Writes a model's prediction for each sample to predictions.csv, in the input's order. It needs no labels.\n"
    "Fields go to predictions.h5.",
    "Continues a prompt with a language model, and writes the continuation to standard output.",
    "Writes the tokens of a text to a .npy file, as transformers would give them.",
    "Times one step's gradient all-reduce: fp32 gradients in, their fp32 average out. The result is checked.",
    "Times the collectives over a range of sizes, and checks each result. Bandwidths are as nccl-tests\n"
    "defines them.",
    "Times the data loader: reading, decoding and augmenting batches, up to their arrival on the device.",
    "Checks the ranks, hosts and links of a job: start it as you would start train. Exit status: 0 healthy,\n"
    "3 something is slow or unlike the rest, 1 a result is wrong or a rank fails, 2 a bad launch.",
    "Times training steps and breaks their time down, without evaluating or saving: one point of a scaling study.",
    "Says how much memory one rank of a train command will need, without allocating it. It needs neither MPI nor a "
    "GPU."};

std::string required_flags(Command command, const Registry& registry) {
  if (command == Command::generate) return " --init PATH --prompt TEXT";
  if (command == Command::tokenize) return " --init FOLDER --data FILE --out FILE.npy";
  if (!reads_data(command)) return {};
  const std::string data = registry.has_own_data() || command == Command::estimate ? "" : " --data PATH";
  if (command == Command::eval) return " --init PATH" + data;
  if (command == Command::predict) return " --init PATH" + data + " --out DIR";
  return (command == Command::bench_input || registry.default_model() != nullptr ? "" : " --model NAME") + data;
}

std::string describe_models(const Registry& registry) {
  std::string text = "Models, and their defaults:";
  for (const models::ModelKind& kind : registry.models()) {
    const models::Recipe& recipe = kind.recipe;
    std::string size = kind.reads_tokens() ? fmt::format(" --seq-len {}", recipe.length) : "";
    const std::string tuning =
        kind.fine_tuning_rate > 0 ? fmt::format("; with --init, --lr {}", kind.fine_tuning_rate) : "";
    for (const auto& [name, field] : size_flags) {
      if (kind.usual.size.*field > 0) size += fmt::format(" --{} {}", name, kind.usual.size.*field);
    }
    text += fmt::format(
        "\n  {:9} {}\n            --global-batch {} --epochs {}{}\n            --optimizer {} --lr {}{} --weight-decay "
        "{} --clip-norm {:g}\n"
        "            --schedule {}, after a warm-up over {:g}% of the steps{}",
        kind.name, kind.summary, recipe.global_batch, recipe.epochs, size, recipe.optimizer, recipe.learning_rate,
        recipe.optimizer == "sgd" ? "" : fmt::format(" --beta2 {}", recipe.beta2), recipe.weight_decay,
        recipe.clip_norm, recipe.schedule, 100 * recipe.warmup_fraction, tuning);
  }
  return text +
         "\nIn a regression, the built-in models default to --optimizer adamw --lr 0.001 --weight-decay 0.01,\nand to "
         "as many epochs as make at least 100 steps.";
}

}  // namespace

std::string overview(const Registry& registry) {
  return fmt::format(R"(Data-parallel training with mixed precision and a fused ring all-reduce.

Usage: [mpirun -np N | srun] {0} COMMAND [OPTIONS]

Commands:
  train               Train a model, evaluate it on the validation split and save it
  eval                Evaluate saved weights on the validation split
  predict             Label new data, or predict its targets
  generate            Continue a prompt with a language model
  tokenize            Turn a text into a file of tokens
  estimate            Say how much memory a rank will need, and what fits; start it without a launcher
  doctor              Check the hosts and links of a command, and name the slow ones
  run                 Start a command's ranks, and restart them when one is lost; start it without a launcher
  scale               Run a scaling study; also without a launcher
  report              Write the HTML report of a study or a run, or compare two studies; also without a launcher
  bench train         Time training steps, with a step-time breakdown
  bench exchange      Time one step's gradient all-reduce
  bench collectives   Time the collectives over a range of sizes
  bench input         Time the data loader

Example:
  mpirun -np 2 {0} train{1}{2} --out run

`{0} COMMAND --help` lists a command's options, and `{0} --version` the libraries in use.
Exit status: 0 done, 2 bad usage or input, 75 stopped early with a checkpoint, 3 the doctor has findings,
1 another failure.)",
                     registry.command(), registry.default_model() != nullptr ? "" : " --model cnn",
                     registry.has_own_data() ? "" : " --data /usr/share/datasets/fashion-mnist");
}

std::string help_for(Command command, const Registry& registry) {
  ParsedFlags unused(registry);
  std::string flags = command_line(command, unused).describe();
  flags.pop_back();
  return fmt::format("{}\n\nUsage: {}{} {}{} [OPTIONS]\n{}{}", summaries.at(static_cast<std::size_t>(command)),
                     command == Command::estimate ? "" : "[mpirun -np N | srun] ", registry.command(), name_of(command),
                     required_flags(command, registry), flags,
                     command == Command::train ? "\n\n" + describe_models(registry) : "");
}

}  // namespace ringfuse::launch
