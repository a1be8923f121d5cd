#include <utility>

#include <fmt/format.h>

#include <ringfuse/launch/setup/data_report.hpp>
#include <ringfuse/launch/train/saving.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

void warn_if_any(Progress& progress, const std::string& warning) {
  if (!warning.empty()) progress.warn(warning);
}

}  // namespace

void save_if_possible(Progress& progress, const RunFolder& folder, std::string_view name, std::string text) {
  const std::string failure = folder.save_if_possible(name, std::move(text));
  if (!failure.empty()) progress.warn(failure + ". The run goes on without it");
}

void warn_of_relapse(Progress& progress, RunFolder& folder, const LossHistory& losses, std::int64_t steps) {
  if (!losses.has_relapsed(steps)) return;
  progress.warn(fmt::format("the loss ended at {:.4g}, after {:.4g} at its best and {:.4g} at its worst{}",
                            losses.recent, losses.lowest, losses.peak, folder.note_divergence(losses.healthy_until)));
}

void report_accounts(Progress& progress, const RunFolder& folder, const Measurement& measurement) {
  if (!measurement.is_sound()) return;
  progress.say_unless_quiet("time   " + describe_breakdown(measurement.mean()));
  progress.say_unless_quiet("memory " + describe_memory(measurement.memory));
  save_if_possible(progress, folder, accounts_name, to_json(measurement));
}

void save_results(Progress& progress, RunFolder& folder, const Options& options, const Workload& workload) {
  const std::filesystem::path path = folder.path_of(weights_name);
  std::int64_t bytes = 0;
  for (const NamedParameter& each : workload.model->parameters()) bytes += each.parameter->value().bytes();
  warn_if_any(progress, folder.save_weights(bytes, [&](const io::BeforeCommit& before_commit) {
    models::save_weights(*workload.model, *options.model, path, workload.blueprint.size, workload.metadata,
                         before_commit);
  }));
  if (!workload.spec.class_names.empty())
    warn_if_any(progress, folder.save(classes_name, format_class_lines(workload)));
  progress.say(fmt::format("saved {}", path.string()));
}

void report_divergence(const optim::Diverged& error, RunFolder* folder, StepLog& log) {
  log.finish();
  throw optim::Diverged(error.what() + (folder != nullptr ? folder->note_divergence(log.losses().healthy_until) : ""));
}

void save_summary(Progress& progress, RunFolder& folder, Record summary) {
  warn_if_any(progress, folder.finish(std::move(summary)));
}

}  // namespace ringfuse::launch
