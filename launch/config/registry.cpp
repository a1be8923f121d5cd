#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/optimizer_config.hpp>
#include <ringfuse/launch/config/registry.hpp>

namespace ringfuse::launch {
namespace {

template <class Named>
void check_own_names(const std::vector<Named>& all, std::string_view what) {
  std::set<std::string> seen;
  for (const Named& each : all) {
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-'; };
    if (each.name.empty() || each.name[0] == '-' || !std::ranges::all_of(each.name, is_plain)) {
      throw InputError(fmt::format("the program has a {} named {}. Use letters, digits, '.', '_' and, not first, '-'",
                                   what, io::quoted(each.name)));
    }
    if (!seen.insert(each.name).second)
      throw InputError(fmt::format("the program has two {}s named {}. Rename one", what, each.name));
  }
}

void check_own_model(const OwnModel& own) {
  const auto require = [&](bool holds, std::string_view need) {
    if (!holds) throw InputError(fmt::format("the program's model {} needs {}", own.name, need));
  };
  const auto is_among = [](std::string_view name, const auto& names) { return std::ranges::count(names, name) > 0; };
  const models::Recipe& recipe = own.recipe;
  require(static_cast<bool>(own.build), "a `build` function, such as models::build<YourModel>");
  require(recipe.global_batch > 0 && recipe.epochs > 0, "a global batch and epochs above 0 in its recipe");
  require(is_among(recipe.optimizer, optimizer_names), "sgd, adamw, lamb or lars as its recipe's optimizer");
  require(is_among(recipe.schedule, schedule_names), "constant, linear or cosine as its recipe's schedule");
  require(recipe.learning_rate >= 0 && recipe.weight_decay >= 0 && recipe.clip_norm >= 0 && recipe.length >= 0,
          "a recipe without negative numbers");
  for (const double share : {recipe.momentum, recipe.beta2, recipe.warmup_fraction})
    require(share >= 0 && share < 1, "a momentum, a beta2 and a warm-up fraction from 0 to below 1 in its recipe");
}

models::ModelKind kind_of(const OwnModel& own) {
  check_own_model(own);
  return {.name = own.name,
          .summary = own.summary,
          .build = own.build,
          .classifier = {own.classifier.begin(), own.classifier.end()},
          .usual = own.usual,
          .recipe = own.recipe,
          .takes_features = true,
          .is_own = true,
          .loss = own.loss};
}

/// Studies and the batch scripts pass these on. No release adds one, since that would take a program's name away.
constexpr std::array reserved_flags{"amp",  "batch-size", "config", "data", "device", "fusion-mib", "global-batch",
                                    "help", "model",      "nodes",  "out",  "ranks",  "threads",    "wire"};

void check_own_flag(const OwnFlag& own) {
  if (std::ranges::count(reserved_flags, own.name) > 0)
    throw InputError(fmt::format("the program has a flag --{}, which ringfuse needs itself. Rename it", own.name));
  if (std::visit([](const auto* value) { return value == nullptr; }, own.variable))
    throw InputError(fmt::format("the program's flag --{} has no variable. Give it the address of one", own.name));
  if (bool* const* is_set = std::get_if<bool*>(&own.variable); is_set != nullptr && **is_set)
    throw InputError(fmt::format("the program's switch --{0} is on from the start. Make it --no-{0}", own.name));
}

std::string value_of(const OwnFlag& own) {
  return std::visit([](const auto* value) { return fmt::format("{}", *value); }, own.variable);
}

}  // namespace

Registry::Registry(std::string command, Program program) : command_(std::move(command)), program_(std::move(program)) {
  check_own_names(program_.models, "model");
  check_own_names(program_.flags, "flag");
  for (const OwnModel& own : program_.models) {
    models_.push_back(kind_of(own));
    if (has_own_data() && models_.back().reads_tokens())
      throw InputError(
          fmt::format("the program's model {} reads tokens, which its own data cannot give. Use token "
                      "files, without `open_data`",
                      own.name));
  }
  for (const models::ModelKind& kind : models::catalog()) {
    const bool is_hidden = std::ranges::count(program_.models, kind.name, &OwnModel::name) > 0;
    if (!is_hidden && !(has_own_data() && kind.reads_tokens())) models_.push_back(kind);
  }
  for (const OwnFlag& own : program_.flags) check_own_flag(own);
  own_flag_defaults_ = own_flag_values();
}

const Registry& Registry::built_in() {
  static const Registry registry("ringfuse", {});
  return registry;
}

comm::Settings Registry::own_flag_values() const {
  comm::Settings settings;
  for (const OwnFlag& own : program_.flags) settings.emplace_back("--" + own.name, value_of(own));
  return settings;
}

}  // namespace ringfuse::launch
