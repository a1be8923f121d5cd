#include <algorithm>
#include <span>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/loop_config.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/canvas.hpp>
#include <ringfuse/launch/tools/report/run_sections.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::size_t max_headline_targets = 4;

std::string format_run_time(double seconds) {
  if (seconds < 120) return format_number(seconds) + " s";
  return seconds < 7200 ? format_number(seconds / 60) + " min" : format_number(seconds / 3600) + " h";
}

/// As in " of 2,000". A Trainer's run may have no end.
std::string of_planned_steps(const StoredRun& run) {
  const double planned = io::to_number(run.setting("--steps")).value_or(NAN);
  return planned < static_cast<double>(LoopConfig::endless) ? " of " + format_number(planned) : "";
}

std::vector<const LoggedStep*> lines_with_loss(const StoredLog& log) {
  std::vector<const LoggedStep*> lines;
  for (const LoggedStep& line : log.lines) {
    if (std::isfinite(line.loss)) lines.push_back(&line);
  }
  return lines;
}

void add_result_headlines(std::vector<Headline>& headlines, const StoredRun& run) {
  const LoggedStep& result = run.result;
  const std::string when = run.is_evaluation() ? "" : "at step " + format_result(result.step);
  if (std::isfinite(result.accuracy)) {
    headlines.push_back({run.is_evaluation() ? "Accuracy" : "Validation accuracy", format_share(result.accuracy, 2),
                         run.is_language_model() ? "of the next token" : when});
  }
  if (result.rmse.size() <= max_headline_targets) {
    for (const auto& [name, rmse] : result.rmse)
      headlines.push_back({run.is_evaluation() ? "RMSE" : "Validation RMSE", format_result(rmse), elide(name, 230)});
  }
  if (!std::isfinite(result.loss)) return;
  headlines.push_back({run.is_evaluation() ? "Loss" : "Validation loss", format_result(result.loss),
                       run.has_standardised_targets() ? "standardised" : when});
  if (!run.is_language_model()) return;
  headlines.push_back({"Perplexity", format_result(std::exp(result.loss)), "exp(loss)"});
  std::rotate(headlines.begin(), headlines.end() - 2, headlines.end());
}

std::string describe_training_loss(const StoredRun& run) {
  const std::vector<const LoggedStep*> lines = lines_with_loss(run.training);
  if (lines.empty()) return run.training.lines.empty() ? "No loss has been logged." : "No finite loss has been logged.";
  const std::string last = format_result(lines.back()->loss);
  const std::string step = format_number(lines.back()->step);
  if (lines.size() == 1) return fmt::format("The training loss was {} at step {}.", last, step);
  return fmt::format("The training loss went from {} to {} by step {}.", format_result(lines[0]->loss), last, step);
}

Paragraph describe_state(const StoredRun& run) {
  const std::string loss = describe_training_loss(run);
  const std::string reached = format_number(run.last_logged_step()) + of_planned_steps(run);
  const std::string healthy = format_result(run.diverged_after);
  const bool has_diverged = std::isfinite(run.diverged_after);
  if (run.number("stopped_early") == 1) {
    return {"Stopped early.", fmt::format("The validation loss no longer improved, so the run ended at step {}{}. {}",
                                          format_result(run.number("steps")), of_planned_steps(run), loss)};
  }
  if (run.is_finished)
    return {"Finished.",
            loss + (has_diverged ? fmt::format(" The run recorded a divergence after step {}.", healthy) : "")};
  if (has_diverged && !run.is_locked) {
    return {"Diverged.",
            fmt::format("The last healthy step is {}, and the log ends at step {}. {} Run the command again "
                        "with a lower --lr.",
                        healthy, reached, loss)};
  }
  if (run.is_from_trainer() && !run.is_locked)
    return {"Trained by a program.", fmt::format("The log ends at step {}. {}", reached, loss)};
  return {"Not finished.", fmt::format("The log ends at step {}. {} {}", reached, loss,
                                       run.is_locked ? "Its job is still running, or was killed."
                                                     : "To continue, train again with the same command.")};
}

std::string describe_validation(const StoredRun& run) {
  const LoggedStep& best = run.best;
  const LoggedStep& result = run.result;
  const bool has_best = std::isfinite(best.loss);
  if (!has_best && std::isfinite(result.loss))
    return fmt::format("The loss was {} at the end, and was not logged before.", format_result(result.loss));
  if (!has_best && !run.validation.lines.empty()) return "No validation loss was finite.";
  if (!has_best)
    return run.setting("held-out data") == "none" ? "The run has no validation split." : "None has been logged.";
  std::string text = fmt::format(
      "The lowest loss was {}{}, at step {}", format_result(best.loss),
      std::isfinite(best.accuracy) ? fmt::format(", with an accuracy of {}", format_share(best.accuracy, 2)) : "",
      format_result(best.step));
  if (best.step == result.step) return text + (run.is_finished ? ", the last one." : ", the latest validation.");
  if (run.number("best_step") == best.step) text += "; best.safetensors has those weights";
  return text + fmt::format(". At step {} the loss was {}.", format_result(result.step),
                            std::isfinite(result.loss) ? format_result(result.loss) : "not finite");
}

/// For more targets than the headlines have room for.
std::string describe_rmse(const NamedNumbers& targets) {
  constexpr std::size_t max_named = 12;
  std::string text;
  for (const auto& [name, rmse] : std::span(targets).first(std::min(targets.size(), max_named)))
    text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", elide(name, 230), format_result(rmse));
  return text + (targets.size() > max_named ? fmt::format("; and {} more.", targets.size() - max_named) : ".");
}

/// What a reader should know before trusting the curves.
std::string describe_incidents(const StoredRun& run) {
  std::string text;
  const auto note = [&](double count, std::string_view one, std::string_view many) {
    if (count > 0)
      text += fmt::format("{}{} {}.", text.empty() ? "" : " ", format_number(count), count == 1 ? one : many);
  };
  const auto count_lines = [&](const auto& matches) {
    return static_cast<double>(std::ranges::count_if(run.training.lines, matches));
  };
  if (run.number("resumed_from_step") > 0)
    text = fmt::format("The last job resumed from step {}.", format_number(run.number("resumed_from_step")));
  if (const double cost = run.number("lost_s") + run.number("restart_s"); cost > 0) {
    const std::string what =
        fmt::format("by ringfuse run cost {}; summary.json lists the failures", format_run_time(cost));
    note(run.number("restarts"), "restart " + what, "restarts " + what);
  }
  if (run.is_finished) {
    note(run.number("skipped_steps"), "step overflowed and was skipped", "steps overflowed and were skipped");
  } else {
    note(count_lines([](const LoggedStep& line) { return line.skipped == 1; }),
         "logged step overflowed and was skipped", "logged steps overflowed and were skipped");
  }
  note(count_lines([](const LoggedStep& line) { return std::isnan(line.loss); }), "logged step has no finite loss",
       "logged steps have no finite loss");
  note(run.number("skipped_samples"), "corrupt training sample was skipped", "corrupt training samples were skipped");
  note(run.number("skipped_test_samples"), "corrupt sample was left out of the evaluation",
       "corrupt samples were left out of the evaluation");
  note(static_cast<double>(run.training.damaged_lines), "line of metrics.jsonl is damaged, and is left out",
       "lines of metrics.jsonl are damaged, and are left out");
  note(static_cast<double>(run.validation.damaged_lines), "line of validation.jsonl is damaged, and is left out",
       "lines of validation.jsonl are damaged, and are left out");
  return text;
}

}  // namespace

std::string format_result(double value) {
  if (!std::isfinite(value)) return "-";
  return std::abs(value) >= 999.95 && std::abs(value) < 1e9 ? format_number(value) : fmt::format("{:.4g}", value);
}

std::string format_share(double share, int decimals) {
  return std::abs(share) <= 1 ? fmt::format("{:.{}f}%", 100 * share, decimals) : "-";
}

std::string describe_evaluation(const StoredRun& run) {
  const double samples = run.number("test_samples");
  const std::string count = std::isfinite(samples) ? format_number(samples) + " " : "";
  const char* plural = samples == 1 ? "" : "s";
  return run.is_evaluation()
             ? fmt::format("On {}sample{}.", count, plural)
             : fmt::format("Of the last weights, model.safetensors, on {}validation sample{}.", count, plural);
}

std::vector<Headline> run_headlines(const StoredRun& run) {
  std::vector<Headline> headlines;
  add_result_headlines(headlines, run);
  if (const auto lines = lines_with_loss(run.training); headlines.empty() && !lines.empty())
    headlines.push_back(
        {"Training loss", format_result(lines.back()->loss), "at step " + format_number(lines.back()->step)});
  if (std::isfinite(run.best.loss))
    headlines.push_back({"Best step", format_result(run.best.step), "loss " + format_result(run.best.loss)});

  const LoggedStep last = run.training.lines.empty() ? LoggedStep() : run.training.lines.back();
  if (run.is_evaluation()) {
    headlines.push_back({"Samples", format_result(run.number("test_samples"))});
  } else {
    const double steps = run.is_finished ? run.number("steps") : run.last_logged_step();
    const std::string planned = of_planned_steps(run);
    std::string detail;
    if (!planned.empty() && planned != " of " + format_number(steps)) {
      detail = planned.substr(1);
    } else if (last.epoch >= 1 && !run.is_from_trainer()) {
      detail = "to epoch " + format_number(last.epoch);
    }
    headlines.push_back({"Steps", format_result(steps), detail});
  }
  const double seconds = run.is_finished ? run.number("seconds") : last.seconds;
  const char* unit = run.is_language_model() ? "tokens" : "samples";
  const double rate = run.number(fmt::format("{}_per_s", unit));
  if (seconds >= 0)
    headlines.push_back(
        {"Time", format_run_time(seconds), rate > 0 ? fmt::format("{} {}/s", format_number(rate), unit) : ""});
  return headlines;
}

std::vector<Paragraph> run_summary(const StoredRun& run) {
  std::vector<Paragraph> summary;
  if (run.is_evaluation()) {
    summary.push_back({"Evaluated.", fmt::format("The loss is {} on {} samples.", format_result(run.result.loss),
                                                 format_result(run.number("test_samples")))});
  } else {
    summary = {describe_state(run), {"Validation.", describe_validation(run)}};
  }
  if (run.result.rmse.size() > max_headline_targets) summary.push_back({"RMSE.", describe_rmse(run.result.rmse)});
  if (const std::string incidents = describe_incidents(run); !incidents.empty())
    summary.push_back({"Note.", incidents});
  return summary;
}

}  // namespace ringfuse::launch
