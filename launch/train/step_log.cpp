#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/train/step_log.hpp>

namespace ringfuse::launch {

StepLog::StepLog(const TrainingPlan& plan, const OutputConfig& config, Progress& progress, RunFolder* folder,
                 std::int64_t steps_done, const RunTotals& earlier, double chance_loss)
    : plan_(plan),
      log_every_(config.log_every),
      progress_(progress),
      folder_(folder),
      chance_loss_(chance_loss),
      bad_losses_in_a_row_(earlier.bad_losses_in_a_row),
      shown_loss_(earlier.loss),
      losses_(earlier.losses) {
  if (folder != nullptr && !config.no_tensorboard)
    events_.emplace(folder->path_of("tensorboard"), steps_done + 1, folder->logs_are_paused());
}

void StepLog::add(const optim::StepReport& report, const StepTimes& times, const Throughput& rate, double seconds,
                  double input_wait) {
  last_ = report;
  const bool has_loss = std::erase(empty_steps_, report.step) == 0;
  if (has_loss) shown_loss_ = report.loss;
  if (has_loss) bad_losses_in_a_row_ = std::isfinite(report.loss) ? 0 : bad_losses_in_a_row_ + 1;
  if (has_loss && std::isfinite(report.loss)) add_to_history(report);
  const std::int64_t epoch = plan_.sampler.epoch_of(report.step - 1) + 1;
  const bool logged = report.step % log_every_ == 0 || report.step == 1 || report.step == plan_.steps();
  const double seconds_left = static_cast<double>(plan_.steps() - report.step) * times.recent_seconds_per_step();
  progress_.show({report.step, plan_.steps(), epoch, plan_.epochs(), shown_loss_, report.learning_rate,
                  times.recent_samples_per_s(), seconds_left, rate.describe(times.recent_samples_per_s())},
                 logged);
  last_has_loss_ = has_loss;
  unlogged_ = {rate, times.recent_samples_per_s(), seconds, input_wait};
  if (logged) log_latest();
}

void StepLog::log_latest() {
  if (!unlogged_ || folder_ == nullptr) return;
  const auto [rate, samples_per_s, seconds, input_wait] = *unlogged_;
  unlogged_.reset();
  JsonRecord line{{"step", last_.step},
                  {"epoch", plan_.sampler.epoch_of(last_.step - 1) + 1},
                  {"loss", last_has_loss_ ? JsonValue(last_.loss) : JsonValue()},
                  {"lr", last_.learning_rate},
                  {"grad_norm", last_.gradient_norm},
                  {"loss_scale", double{last_.loss_scale}},
                  {"skipped", !last_.overflowed.empty()},
                  {"samples_per_s", static_cast<float>(samples_per_s)},
                  {"seconds", std::round(1000 * seconds) / 1000},
                  {"input_wait_s", std::round(1000 * input_wait) / 1000}};
  rate.add_fields(line, samples_per_s);
  folder_->log(line);
  add_events(last_.step, "train/", line);
  warn_of_failed_writes();
}

void StepLog::add_to_history(const optim::StepReport& report) {
  latest_losses_.push_back(report.loss);
  if (std::ssize(latest_losses_) > std::clamp<std::int64_t>(report.step / 2, 1, 9))
    latest_losses_.erase(latest_losses_.begin());
  std::vector<double> sorted = latest_losses_;
  std::ranges::sort(sorted);
  losses_.add(report.step, report.loss, sorted[(sorted.size() - 1) / 2], chance_loss_);
}

void StepLog::add_events(std::int64_t step, std::string_view prefix, const JsonRecord& record) {
  if (events_) events_->add(step, prefix, record);
}

void StepLog::finish() {
  if (folder_ == nullptr) return;
  for (io::LogFile* log : folder_->logs()) log->finish();
  if (events_) events_->file().flush();
  warn_of_failed_writes();
}

void StepLog::warn_of_failed_writes() {
  if (warned_) return;
  std::string complaint;
  for (io::LogFile* log : folder_->logs()) {
    if (complaint.empty()) complaint = log->take_warning();
  }
  if (complaint.empty() && events_) complaint = events_->file().take_warning();
  warned_ = !complaint.empty();
  if (warned_)
    progress_.warn(complaint + ". The run goes on, and the log catches up if the file system recovers in time");
}

}  // namespace ringfuse::launch
