#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/placeholders.hpp>
#include <ringfuse/launch/tools/study/report_flags.hpp>
#include <ringfuse/launch/tools/study/request.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

constexpr std::int64_t max_study_ranks = 65536;
constexpr std::size_t max_study_points = 1000;

/// What the flags of `scale` are parsed into. The request is complete once the lists are expanded.
struct ScaleFlags {
  explicit ScaleFlags(const Registry& registry) : run_flags(registry) {
    if (!registry.has_own_data()) forwarded["data"] = "synthetic";
    if (const models::ModelKind* own = registry.default_model()) forwarded["model"] = own->name;
  }

  ScaleRequest request;
  std::vector<std::int64_t> nodes;
  Words amps{""};
  Words wires{""};
  Words fusions{""};
  std::map<std::string, std::string> forwarded;
  ParsedFlags run_flags;
};

/// Parses a list with commas, and drops items that are equal after `parse`.
template <class Item>
Setter list_of(std::vector<Item>& field, const std::function<Item(const std::string&)>& parse) {
  return [&field, parse](const std::string& value) {
    field.clear();
    for (const std::string& text : parse_list(value)) {
      if (const Item item = parse(text); std::ranges::find(field, item) == field.end()) field.push_back(item);
    }
  };
}

Setter counts(std::vector<std::int64_t>& field) {
  return list_of<std::int64_t>(field, [](const std::string& text) { return parse_integer(text, 1, max_study_ranks); });
}

Setter choices(Words& field, const std::vector<std::string_view>& names) {
  return list_of<std::string>(
      field, [names](const std::string& text) { return std::string(names[parse_choice(text, names)]); });
}

FlagGroup study_flags(ScaleFlags& parsed) {
  ScaleRequest& r = parsed.request;
  const auto parse_fusion = [](const std::string& text) {
    return fmt::to_string(parse_number(text, "numbers from 0 to 65536", [](double x) { return x >= 0 && x <= 65536; }));
  };
  return {
      "Study (a LIST is comma-separated)",
      {{"out", "DIR", "the study's folder; running the command again measures only what is missing (required)",
        path(r.out)},
       {"ranks", "LIST", "the rank counts to measure, as in 1,2,4", counts(r.ranks), "nodes"},
       {"nodes", "LIST", "the node counts to measure, instead of --ranks", counts(parsed.nodes), "ranks"},
       {"ranks-per-node", "N",
        "ranks on each node (default: --gpus-per-node; else 1 with --nodes, and the launcher's choice with --ranks)",
        integer(r.ranks_per_node, 1, max_study_ranks)},
       {"scaling", "LIST", "weak (fixed --batch-size per rank), strong (fixed --global-batch), or both (default)",
        [&r](const std::string& value) {
          choices(r.scalings, {"weak", "strong"})(value == "both" ? "weak,strong" : value);
        }},
       {"amp", "LIST", "the compute dtypes to compare: fp16 (default), bf16, fp32",
        choices(parsed.amps, {"fp16", "bf16", "fp32"})},
       {"wire", "LIST", "the dtypes to compare for communicating gradients (default: as --amp)",
        choices(parsed.wires, {"fp16", "bf16", "fp32"})},
       {"fusion-mib", "LIST", "the bucket sizes to compare, in MiB",
        list_of<std::string>(parsed.fusions, parse_fusion)},
       {"repeats", "N", "runs of each point (default: 3)", integer(r.repeats, 1, 100)},
       {"timeout", "S", "the seconds after which a run is ended (default: 600 more than --seconds for a COMMAND)",
        number(r.timeout, "a number from 1 to 10,000,000", [](double x) { return x >= 1 && x <= 1e7; })},
       {"dry-run", "", "print the commands or batch scripts, and write nothing", toggle(r.is_dry_run)}}};
}

FlagGroup launching_flags(ScaleRequest& r) {
  const auto add_words = [&r](const std::string& value) {
    std::ranges::copy(split_words(value), std::back_inserter(r.sbatch));
  };
  const auto add_option = [&r](const char* name) {
    return [&r, name](const std::string& value) { r.sbatch.push_back(fmt::format("--{}={}", name, value)); };
  };
  return {
      "Launching",
      {{"launcher", "COMMAND",
        "the launcher without the rank count, as in 'mpirun -H a,b' (default: mpirun, or srun with --slurm)",
        [&r](const std::string& value) { r.launcher = split_words(value); }},
       {"slurm", "", "submit a SLURM job for each point, and wait for the jobs", toggle(r.uses_slurm)},
       {"account", "NAME", "the SLURM account to charge", add_option("account")},
       {"partition", "NAME", "the SLURM partition", add_option("partition")},
       {"gpus-per-node", "N", "GPUs to request on each node; one rank is started per GPU",
        integer(r.gpus_per_node, 1, 1024)},
       {"sbatch", "OPTIONS", "more options for sbatch, as in '--time=20 --cpus-per-task=8 --exclusive'", add_words, "",
        /*takes_flags=*/true},
       {"side-by-side", "", "let the jobs run concurrently, although they then share the network",
        toggle(r.runs_side_by_side)},
       {"no-wait", "", "exit after submitting; ringfuse report collects the results later", toggle(r.skips_waiting)}}};
}

/// Has the flags of `bench train` too, which are validated here and passed on to the runs.
CommandLine scale_command_line(ScaleFlags& parsed) {
  CommandLine line = command_line(Command::bench_train, parsed.run_flags);
  const Registry& registry = *parsed.run_flags.run.registry;
  line.command = registry.command() + " scale";
  const std::set<std::string> withheld{"out",      "json",           "amp",   "wire",       "fusion-mib",
                                       "timeline", "timeline-steps", "alone", "peak-tflops"};
  for (FlagGroup& group : line.groups) {
    std::erase_if(group.flags, [&](const Flag& flag) { return withheld.contains(flag.name); });
    for (Flag& flag : group.flags) {
      if (flag.name == "data" && !registry.has_own_data()) flag.help = "as for train (default: synthetic)";
      if (flag.name == "batch-size")
        flag.help = "the per-rank batch in weak scaling (default: the model's global batch)";
      if (flag.name == "global-batch")
        flag.help = "the global batch in strong scaling (default: that of weak scaling at the smallest size)";
      if (flag.name == "batch-size" || flag.name == "global-batch") flag.excludes.clear();
      if (!flag.set) continue;
      flag.set = [&parsed, check = flag.set, name = flag.name,
                  is_switch = flag.placeholder.empty()](const std::string& value) {
        check(value);
        parsed.forwarded.erase(name);
        if (!is_switch || parse_switch(value)) parsed.forwarded[name] = is_switch ? "" : value;
      };
    }
  }
  std::erase_if(line.groups, [](const FlagGroup& group) { return group.flags.empty(); });
  std::vector<FlagGroup> first{study_flags(parsed), launching_flags(parsed.request),
                               report_flags(parsed.request.report), prediction_flags(parsed.request.networks)};
  for (FlagGroup& group : first) {
    std::erase_if(group.flags, [&](const Flag& flag) {
      return std::ranges::count(registry.program().flags, flag.name, &OwnFlag::name) > 0;
    });
  }
  line.groups.insert(line.groups.begin(), first.begin(), first.end());
  return line;
}

/// A command has its own flags for the model and its training.
void refuse_training_flags(CommandLine& line) {
  for (FlagGroup& group : line.groups) {
    const bool is_own = group.title.starts_with("Study") ||
                        io::is_among(group.title, {"Launching", "Report", "Prediction", "Measuring"});
    for (Flag& flag : group.flags) {
      if (io::is_among(flag.name, {"batch-size", "global-batch", "threads"})) continue;
      if (is_own && !io::is_among(flag.name, {"amp", "wire", "fusion-mib"})) continue;
      flag.set = [](const std::string& /*value*/) {
        throw InputError("expected only for a built-in model (give a command its own flags, after the --)");
      };
    }
  }
}

void check_command(ScaleFlags& parsed) {
  ScaleRequest& r = parsed.request;
  const std::string program = std::filesystem::path(r.command[0]).filename();
  if (io::is_among(program, {"mpirun", "mpiexec", "srun", "sbatch", "torchrun", "horovodrun"})) {
    throw InputError(fmt::format(
        "the command starts with {}, but scale starts the ranks itself. Give one rank's command, as in -- python "
        "train.py, and any options for mpirun or srun with --launcher",
        program));
  }
  const bool has_batch = parsed.forwarded.contains("batch-size") || parsed.forwarded.contains("global-batch");
  if (sets_batch(r) && !has_batch)
    throw InputError(
        "the command has a placeholder for the batch, but no batch is given. Add --batch-size or --global-batch");
  if (!sets_batch(r) && has_batch) {
    throw InputError(
        "--batch-size and --global-batch cannot reach the command. Write {batch_size} or {global_batch} where it takes "
        "its batch, as in -- python train.py --batch-size {batch_size}");
  }
  const BenchConfig& bench = parsed.run_flags.bench;
  if (bench.warmup_steps < 3)
    throw InputError("a command needs 3 or more steps of warm-up, in which its model is found. Raise --drop-steps");
  if (!sets_batch(r) && r.scalings.size() > 1) r.scalings.clear();
  if (r.timeout == 0) r.timeout = 600 + bench.seconds;
  r.settings.emplace_back();
}

void resolve_sizes(ScaleFlags& parsed) {
  ScaleRequest& r = parsed.request;
  if (r.ranks.empty() && parsed.nodes.empty())
    throw InputError("--ranks or --nodes is missing. Name the sizes to measure, as in --ranks 1,2,4");
  if (r.ranks_per_node == 0) r.ranks_per_node = std::max<std::int64_t>(r.gpus_per_node, parsed.nodes.empty() ? 0 : 1);
  for (const std::int64_t nodes : parsed.nodes) r.ranks.push_back(nodes * r.ranks_per_node);
  std::ranges::sort(r.ranks);
  if (r.ranks.back() > max_study_ranks)
    throw InputError(fmt::format("a study can have up to {}, not {}. Lower --nodes or --ranks-per-node",
                                 format_count(max_study_ranks, "rank"), r.ranks.back()));
  const std::size_t points =
      r.ranks.size() * r.scalings.size() * parsed.amps.size() * parsed.wires.size() * parsed.fusions.size();
  if (points > max_study_points)
    throw InputError(
        fmt::format("a study can have up to {} points, not {}. List fewer values in --ranks, --nodes, --amp, --wire or "
                    "--fusion-mib",
                    max_study_points, points));
}

/// Lists every combination of the swept values, and validates each as the flags of a run.
void expand_settings(ScaleFlags& parsed) {
  Words common;
  for (const auto& [name, value] : parsed.forwarded) {
    if (name != "batch-size") common.push_back(value.empty() ? "--" + name : fmt::format("--{}={}", name, value));
  }
  for (const std::string& amp : parsed.amps) {
    for (const std::string& wire : parsed.wires) {
      for (const std::string& fusion : parsed.fusions) {
        Words words = parsed.request.settings.emplace_back(Setting{amp, wire, fusion}).flags();
        words.insert(words.end(), common.begin(), common.end());
        parsed.request.default_batch = parse_flags(Command::bench_train, words, *parsed.run_flags.run.registry)
                                           .run.model.kind->recipe.global_batch;
      }
    }
  }
}

}  // namespace

bool sets_batch(const ScaleRequest& request) {
  return request.command.empty() || has_placeholder(request.command, batch_size_placeholder) ||
         has_placeholder(request.command, global_batch_placeholder);
}

ScaleRequest parse_scale_request(const std::vector<std::string>& arguments, const Registry& registry) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (arguments.end() - dashes == 1) throw InputError("no command follows the --. Give one, as in -- python train.py");
  const bool has_command = dashes != arguments.end();
  ScaleFlags parsed(has_command ? Registry::built_in() : registry);
  ScaleRequest& r = parsed.request;
  CommandLine line = scale_command_line(parsed);
  if (has_command) {
    r.command.assign(dashes + 1, arguments.end());
    parsed.forwarded.clear();
    refuse_training_flags(line);
  }
  line.parse({arguments.begin(), dashes});
  resolve_sizes(parsed);
  has_command ? check_command(parsed) : expand_settings(parsed);
  for (const auto& [name, value] : parsed.forwarded) r.flags.push_back({name, value});
  const BenchConfig& bench = parsed.run_flags.bench;
  r.steps = {bench.warmup_steps, bench.steps.value_or(0), bench.seconds};
  if (r.out.empty()) throw InputError("--out is missing. Name a folder for the study");
  if (!r.uses_slurm && (!r.sbatch.empty() || r.gpus_per_node > 0 || r.skips_waiting || r.runs_side_by_side))
    throw InputError(
        "--account, --partition, --gpus-per-node, --sbatch, --side-by-side and --no-wait need --slurm. Add --slurm, or "
        "leave them out");
  return r;
}

std::string scale_help(const Registry& registry) {
  ScaleFlags unused(registry);
  const std::string flags = scale_command_line(unused).describe();
  return fmt::format(
      "Measures a training job's throughput and parallel efficiency at several sizes, and finds its bottleneck.\n"
      "Writes report.html, results.csv, results.tex and results.json to --out. Start it without a launcher.\n"
      "Exit status: 0 all points were measured, 1 a point failed, 2 bad usage or input.\n\n"
      "Usage: {0} scale{1} --ranks LIST --out DIR [OPTIONS]\n"
      "       {0} scale{1} --nodes LIST --slurm --out DIR [OPTIONS]\n"
      "       {0} scale --ranks LIST --out DIR [OPTIONS] -- COMMAND...\n\n"
      "COMMAND is one rank of any program that trains through ringfuse, as in python train.py. In it,\n"
      "{{batch_size}}, {{global_batch}} and {{ranks}} stand for each point's values.\n{2}",
      registry.command(), registry.default_model() != nullptr ? "" : " --model NAME",
      flags.substr(0, flags.size() - 1));
}

}  // namespace ringfuse::launch
