#include <nlohmann/json.hpp>

#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/output/evaluation_file.hpp>
#include <ringfuse/launch/output/json_record.hpp>

namespace ringfuse::launch {
namespace {

using nlohmann::ordered_json;

std::string dump_evaluation(std::string_view task, std::int64_t samples, const ordered_json& fields) {
  ordered_json object{
      {"format_version", results_format_version}, {"ringfuse", version()}, {"task", task}, {"samples", samples}};
  object.update(fields);
  return object.dump(-1, ' ', false, ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string format_evaluation(std::int64_t samples, const data::InputSpec& spec,
                              const std::vector<ConfusionCell>& confusion) {
  ordered_json cells = ordered_json::array();
  for (const auto& [label, prediction, count] : confusion) cells.push_back({label, prediction, count});
  return dump_evaluation("classification", samples,
                         {{"classes", spec.classes}, {"class_names", spec.class_names}, {"confusion", cells}});
}

std::string format_evaluation(std::int64_t samples, const std::vector<TargetErrors>& targets, const Shape& fields) {
  ordered_json list = ordered_json::array();
  for (const TargetErrors& each : targets) {
    list.push_back({{"name", each.name},
                    {"count", each.count},
                    {"rmse", each.rmse},
                    {"mae", each.mae},
                    {"r2", each.r2},
                    {"true", each.true_values},
                    {"predicted", each.predicted_values}});
  }
  ordered_json rest{{"targets", list}};
  if (!fields.empty()) rest["grid"] = Shape(fields.begin(), fields.end() - 1);
  return dump_evaluation("regression", samples, rest);
}

}  // namespace ringfuse::launch
