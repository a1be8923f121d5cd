#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/launch/tools/study/request.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): they are this file's vocabulary.

constexpr std::int64_t most_study_ranks = 65536;
constexpr std::size_t most_study_points = 1000;

/// The request while it is being read.
struct ScaleDraft {
  explicit ScaleDraft(const Registry& registry) : checked(registry) {
    if (!registry.has_own_data()) passed["data"] = "synthetic";
    if (const models::ModelKind* own = registry.default_model()) passed["model"] = own->name;
  }

  ScaleRequest request;
  std::vector<std::int64_t> nodes;
  Words amps{""};
  Words wires{""};
  Words fusions{""};
  std::map<std::string, std::string> passed;
  ParsedFlags checked;
};

/// Each item is given once, in the spelling that `parse` returns.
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
  return list_of<std::int64_t>(field, [](const std::string& text) { return parse_integer(text, 1, most_study_ranks); });
}

Setter choices(Words& field, const std::vector<std::string_view>& names) {
  return list_of<std::string>(
      field, [names](const std::string& text) { return std::string(names[parse_choice(text, names)]); });
}

FlagGroup study_flags(ScaleDraft& draft) {
  ScaleRequest& r = draft.request;
  const auto parse_fusion = [](const std::string& text) {
    return fmt::to_string(parse_number(text, "numbers from 0 to 65536", [](double x) { return x >= 0 && x <= 65536; }));
  };
  return {
      "The study (a LIST has commas)",
      {{"out", "DIR", "its folder; run again, only what is missing there is measured (required)", path(r.out)},
       {"ranks", "LIST", "the rank counts", counts(r.ranks), "nodes"},
       {"nodes", "LIST", "or the node counts", counts(draft.nodes), "ranks"},
       {"ranks-per-node", "N", "default: --gpus-per-node; else 1 with --nodes, and the launcher's choice with --ranks",
        integer(r.ranks_per_node, 1, most_study_ranks)},
       {"scaling", "LIST", "weak (--batch-size stays), strong (--global-batch stays), or both (default)",
        [&r](const std::string& value) {
          choices(r.scalings, {"weak", "strong"})(value == "both" ? "weak,strong" : value);
        }},
       {"amp", "LIST", "of fp16 (default), bf16 and fp32", choices(draft.amps, {"fp16", "bf16", "fp32"})},
       {"wire", "LIST", "the same for the gradients on the wire", choices(draft.wires, {"fp16", "bf16", "fp32"})},
       {"fusion-mib", "LIST", "bucket sizes", list_of<std::string>(draft.fusions, parse_fusion)},
       {"repeats", "N", "runs of each point (default: 3)", integer(r.repeats, 1, 100)},
       {"dry-run", "", "print what would be run, and write nothing", toggle(r.is_dry)}}};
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
      {{"launcher", "WORDS", "without the rank count, as in 'mpirun -H a,b' (default: mpirun, or with --slurm srun)",
        [&r](const std::string& value) { r.launcher = split_words(value); }},
       {"slurm", "", "submit a job for each point, and wait for them", toggle(r.uses_slurm)},
       {"account", "NAME", "for sbatch", add_option("account")},
       {"partition", "NAME", "for sbatch", add_option("partition")},
       {"gpus-per-node", "N", "for sbatch; a rank is started for each", integer(r.gpus_per_node, 1, 1024)},
       {"sbatch", "WORDS", "its other options, as in '--time=20 --cpus-per-task=8 --exclusive'", add_words, "",
        /*takes_flags=*/true},
       {"side-by-side", "", "let the jobs run at one time, and share the network", toggle(r.runs_side_by_side)},
       {"no-wait", "", "leave after submitting; ringfuse report collects the runs", toggle(r.leaves_early)}}};
}

/// The flags of `bench train` are checked here, and noted for the runs.
CommandLine scale_command_line(ScaleDraft& draft) {
  CommandLine line = command_line(Command::bench_train, draft.checked);
  const Registry& registry = *draft.checked.run.registry;
  line.command = registry.command() + " scale";
  const std::set<std::string> withheld{"out",      "json",           "amp",  "wire", "fusion-mib",
                                       "timeline", "timeline-steps", "alone"};
  for (FlagGroup& group : line.groups) {
    std::erase_if(group.flags, [&](const Flag& flag) { return withheld.contains(flag.name); });
    for (Flag& flag : group.flags) {
      if (flag.name == "data" && !registry.has_own_data()) flag.help = "as for train (default: synthetic)";
      if (flag.name == "batch-size") flag.help = "a rank's samples in weak scaling (default: the model's global batch)";
      if (flag.name == "global-batch")
        flag.help = "all samples in strong scaling (default: those of the smallest weak point)";
      if (flag.name == "batch-size" || flag.name == "global-batch") flag.rival.clear();
      if (!flag.set) continue;
      flag.set = [&draft, check = flag.set, name = flag.name,
                  is_switch = flag.placeholder.empty()](const std::string& value) {
        check(value);
        draft.passed.erase(name);
        if (!is_switch || parse_switch(value)) draft.passed[name] = is_switch ? "" : value;
      };
    }
  }
  std::erase_if(line.groups, [](const FlagGroup& group) { return group.flags.empty(); });
  std::vector<FlagGroup> first{study_flags(draft), launching_flags(draft.request),
                               prediction_flags(draft.request.networks)};
  for (FlagGroup& group : first) {
    std::erase_if(group.flags, [&](const Flag& flag) {
      return std::ranges::count(registry.program().flags, flag.name, &OwnFlag::name) > 0;
    });
  }
  line.groups.insert(line.groups.begin(), first.begin(), first.end());
  return line;
}

void settle_sizes(ScaleDraft& draft) {
  ScaleRequest& r = draft.request;
  if (r.ranks.empty() && draft.nodes.empty())
    throw InputError("the sizes are missing. Give --ranks or --nodes, as in --ranks 1,2,4");
  if (r.ranks_per_node == 0) r.ranks_per_node = std::max<std::int64_t>(r.gpus_per_node, draft.nodes.empty() ? 0 : 1);
  for (const std::int64_t nodes : draft.nodes) r.ranks.push_back(nodes * r.ranks_per_node);
  std::ranges::sort(r.ranks);
  if (r.ranks.back() > most_study_ranks)
    throw InputError(fmt::format("a study goes up to {}, not {}. Name fewer nodes", counted(most_study_ranks, "rank"),
                                 r.ranks.back()));
  const std::size_t points =
      r.ranks.size() * r.scalings.size() * draft.amps.size() * draft.wires.size() * draft.fusions.size();
  if (points > most_study_points)
    throw InputError(fmt::format("a study has up to {} points, not {}. Sweep fewer values", most_study_points, points));
}

/// Each run's flags must make sense together.
void settle_settings(ScaleDraft& draft) {
  Words common;
  for (const auto& [name, value] : draft.passed) {
    draft.request.flags.push_back({name, value});
    if (name != "batch-size") common.push_back(value.empty() ? "--" + name : fmt::format("--{}={}", name, value));
  }
  for (const std::string& amp : draft.amps) {
    for (const std::string& wire : draft.wires) {
      for (const std::string& fusion : draft.fusions) {
        Words words = draft.request.settings.emplace_back(Setting{amp, wire, fusion}).flags();
        words.insert(words.end(), common.begin(), common.end());
        draft.request.usual_batch =
            parse_flags(Command::bench_train, words, *draft.checked.run.registry).run.model.kind->recipe.global_batch;
      }
    }
  }
}

double parse_bit_rate(const std::string& text) {
  const std::string lower = io::lower_case(text);
  const std::size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::optional<double> number = io::to_number(lower.substr(0, digits));
  for (const auto& [prefix, factor] : {std::pair("m", 1e6), {"g", 1e9}, {"t", 1e12}}) {
    for (const char* unit : {"bit", "bit/s", "bps"}) {
      if (number && *number >= 1e-3 && *number <= 1e6 && lower.substr(digits) == std::string(prefix) + unit)
        return *number * factor;
    }
  }
  throw InputError("expected rates as in 100mbit,25gbit");
}

}  // namespace

FlagGroup prediction_flags(std::vector<OtherNetwork>& networks) {
  const auto set_rates = [&networks](const std::string& value) {
    const double latency = networks.empty() ? 0 : networks[0].latency;
    networks.clear();
    for (const std::string& rate : parse_list(value)) networks.push_back({parse_bit_rate(rate), latency});
    if (networks.size() > 7) throw InputError("expected up to 7 rates");
  };
  const auto set_latency = [&networks](const std::string& value) {
    const double microseconds =
        parse_number(value, "a number above 0, up to 1,000,000", [](double x) { return x > 0 && x <= 1e6; });
    if (networks.empty()) networks.emplace_back();
    for (OtherNetwork& network : networks) network.latency = microseconds / 1e6;
  };
  return {"Prediction",
          {{"network", "LIST", "also predict for nodes with these links, as in 10gbit,100gbit", set_rates},
           {"latency-us", "X", "and for this latency of one hop (default: as measured)", set_latency}}};
}

ScaleRequest parse_scale_request(const std::vector<std::string>& arguments, const Registry& registry) {
  ScaleDraft draft(registry);
  scale_command_line(draft).parse(arguments);
  ScaleRequest& r = draft.request;
  settle_sizes(draft);
  settle_settings(draft);
  if (r.out.empty()) throw InputError("--out is missing. Name a folder for the study");
  if (!r.uses_slurm && (!r.sbatch.empty() || r.gpus_per_node > 0 || r.leaves_early || r.runs_side_by_side))
    throw InputError("the flags for sbatch and its jobs need --slurm. Add that, or leave them out");
  return r;
}

std::string scale_help(const Registry& registry) {
  ScaleDraft unused(registry);
  const std::string flags = scale_command_line(unused).describe();
  return fmt::format(
      "Measures how a job scales, and says why: results.json, results.csv and report.html in --out. Start it\n"
      "without a launcher. Exit status: 0 all is measured, 1 a point failed, 2 bad usage or input.\n\n"
      "Usage: {0} scale{1} --ranks LIST --out DIR [OPTIONS]\n"
      "       {0} scale{1} --nodes LIST --slurm --out DIR [OPTIONS]\n{2}",
      registry.command(), registry.default_model() != nullptr ? "" : " --model NAME",
      flags.substr(0, flags.size() - 1));
}

}  // namespace ringfuse::launch
