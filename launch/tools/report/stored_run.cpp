#include <algorithm>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/result_files.hpp>
#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/tools/report/stored_run.hpp>

namespace ringfuse::launch {
namespace {

double number_in(const json::Node& node) { return node.is_number() ? node.get<double>() : NAN; }

double number_in(const json::Node& object, const char* name) {
  return object.contains(name) ? number_in(object[name]) : NAN;
}

/// The index or count that the node holds, or -1.
std::int64_t count_in(const json::Node& node) {
  return node.is_number_unsigned() && node.get<std::uint64_t>() < 1ULL << 40U ? node.get<std::int64_t>() : -1;
}

const json::Node::array_t& list_in(const json::Node& object, const char* name) {
  return object.at(name).get_ref<const json::Node::array_t&>();
}

/// `take` returns whether the contents are valid, and may throw the library's exceptions if they are not.
void read_result_file(const std::filesystem::path& path, StoredRun& run, bool (*take)(const json::Node&, StoredRun&)) {
  if (!io::path_exists(path)) return;
  json::read<json::Node>(path, results_format_version, [&](const json::Node& file) {
    try {
      return take(file, run);
    } catch (const json::Node::exception&) {
      return false;
    }
  });
}

bool take_settings(const json::Node& file, StoredRun& run) {
  run.settings.clear();
  for (const auto& [name, value] : file.at("settings").items())
    run.settings.emplace_back(name, value.get<std::string>());
  return true;
}

bool take_run_file(const json::Node& file, StoredRun& run) {
  run.diverged_after = number_in(file, RunFile::healthy_key);
  return take_settings(file, run);
}

bool take_summary(const json::Node& file, StoredRun& run) {
  run.is_finished = true;
  for (const auto& [name, value] : file.items()) {
    if (value.is_string()) run.summary_texts[name] = value.get<std::string>();
    run.summary_numbers[name] = value.is_boolean() ? static_cast<double>(value.get<bool>()) : number_in(value);
  }
  run.result = {.step = run.number("steps"), .loss = run.number("test_loss"), .accuracy = run.number("test_accuracy")};
  if (file.contains("test_rmse") && file["test_rmse"].is_object()) {
    for (const auto& [name, value] : file["test_rmse"].items()) run.result.rmse.emplace_back(name, number_in(value));
  }
  return take_settings(file, run);
}

bool take_confusion(const json::Node& file, StoredRun& run) {
  StoredConfusion& confusion = run.confusion.emplace();
  confusion.classes = count_in(file.at("classes"));
  file.at("class_names").get_to(confusion.names);
  for (const json::Node& cell : list_in(file, "confusion"))
    confusion.cells.push_back({count_in(cell.at(0)), count_in(cell.at(1)), count_in(cell.at(2))});
  const auto is_class = [&](std::int64_t label) { return label >= 0 && label < confusion.classes; };
  return !confusion.cells.empty() && std::ranges::all_of(confusion.cells, [&](const StoredConfusion::Cell& cell) {
    return is_class(cell.actual) && is_class(cell.predicted) && cell.count > 0;
  });
}

bool take_targets(const json::Node& file, StoredRun& run) {
  run.are_targets_fields = file.contains("grid");
  for (const json::Node& each : list_in(file, "targets")) {
    StoredTarget target{each.at("name").get<std::string>(), number_in(each, "count"), number_in(each, "rmse"),
                        number_in(each, "mae"), number_in(each, "r2")};
    for (const json::Node& value : list_in(each, "true")) target.actual.push_back(number_in(value));
    for (const json::Node& value : list_in(each, "predicted")) target.predicted.push_back(number_in(value));
    if (target.actual.size() != target.predicted.size()) return false;
    run.targets.push_back(std::move(target));
  }
  return true;
}

bool take_evaluation(const json::Node& file, StoredRun& run) {
  if (file.at("task") == "classification") return take_confusion(file, run);
  return file.at("task") == "regression" && take_targets(file, run);
}

/// The summary counts too, since the log may have lost lines to a full disk.
LoggedStep best_validation(const StoredRun& run) {
  LoggedStep best;
  for (const LoggedStep& line : run.validation.lines) {
    if (std::isfinite(line.loss) && !(line.loss >= best.loss)) best = line;
  }
  const LoggedStep saved{.step = run.number("best_step"), .loss = run.number("best_loss")};
  return std::isfinite(saved.loss) && saved.step != best.step && !(saved.loss >= best.loss) ? saved : best;
}

}  // namespace

std::string StoredConfusion::name_of(std::int64_t label) const {
  return label < std::ssize(names) && !names[label].empty() ? names[label] : std::to_string(label);
}

double StoredRun::number(const std::string& field) const {
  return summary_numbers.contains(field) ? summary_numbers.at(field) : NAN;
}

std::string StoredRun::text(const std::string& field) const {
  return summary_texts.contains(field) ? summary_texts.at(field) : "";
}

std::string StoredRun::setting(std::string_view name) const {
  const auto found = std::ranges::find_if(settings, [&](const auto& each) { return each.first == name; });
  return found != settings.end() ? found->second : "";
}

double StoredRun::last_logged_step() const {
  const auto last_of = [](const StoredLog& log) { return log.lines.empty() ? 0 : log.lines.back().step; };
  return std::max(last_of(training), last_of(validation));
}

StoredRun read_stored_run(const std::filesystem::path& folder) {
  StoredRun run;
  read_result_file(folder / run_name, run, take_run_file);
  read_result_file(folder / summary_name, run, take_summary);
  if (run.setting("command") == "predict")
    throw InputError(fmt::format("{} holds predictions, which have no report. Name the --out of ringfuse train or eval",
                                 folder.string()));
  // While a finished run is being extended, the evaluation in its folder is of earlier weights.
  if (run.is_finished) read_result_file(folder / evaluation_name, run, take_evaluation);
  if (io::path_exists(folder / breakdown_name)) run.measurement = read_measurement(folder / breakdown_name);
  run.is_locked = io::path_exists(folder / ".lock");
  run.training = read_stored_log(folder / metrics_name);
  run.validation = read_stored_log(folder / validation_name);
  if (!std::isfinite(run.result.loss) && !run.validation.lines.empty()) run.result = run.validation.lines.back();
  run.best = best_validation(run);
  return run;
}

}  // namespace ringfuse::launch
