#include <algorithm>
#include <cmath>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>
#include <ringfuse/launch/tools/study/resolved_path.hpp>

namespace ringfuse::launch {
namespace {

struct Metric {
  const char* field;
  const char* title;
  Axis::Scale scale;
};

constexpr std::array drawn_metrics{
    Metric{"loss", "Training loss", Axis::Scale::linear}, Metric{"lr", "Learning rate", Axis::Scale::from_zero},
    Metric{"grad_norm", "Gradient norm", Axis::Scale::log10}, Metric{"loss_scale", "Loss scale", Axis::Scale::log2},
    Metric{"samples_per_s", "Samples/s", Axis::Scale::from_zero}};

using MetricPoints = std::array<std::vector<DataPoint>, drawn_metrics.size()>;

/// Skips incomplete lines, such as the last one of a running job.
MetricPoints read_metrics(const std::filesystem::path& path) {
  MetricPoints points;
  if (!io::path_exists(path)) return points;
  const io::Bytes file = io::read_whole(path);
  for (std::string_view rest = file.text(); !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    const json::Node line = json::Node::parse(text.substr(0, 4096), nullptr, /*allow_exceptions=*/false);
    const auto number = [&](const char* name) {
      return line.contains(name) && line[name].is_number() ? line[name].get<double>() : NAN;
    };
    for (std::size_t metric = 0; metric < points.size(); ++metric) {
      const DataPoint point{number("step"), number(drawn_metrics[metric].field)};
      if (std::isfinite(point.x) && std::isfinite(point.y)) points[metric].push_back(point);
    }
  }
  return points;
}

/// Keeps the lowest and the highest value of each window, so that no spike is lost.
std::vector<DataPoint> downsample(const std::vector<DataPoint>& points) {
  const std::size_t window = points.size() / 500;
  if (window < 3) return points;
  std::vector<DataPoint> kept;
  for (std::size_t start = 0; start < points.size(); start += window) {
    const auto [low, high] = std::ranges::minmax(
        std::span(points).subspan(start, std::min(window, points.size() - start)), {}, &DataPoint::y);
    kept.insert(kept.end(), {low.x < high.x ? low : high, low.x < high.x ? high : low});
  }
  return kept;
}

Table summary_table(const std::filesystem::path& path) {
  Table table{{"Item", "Value"}};
  const json::Node summary = json::Node::parse(io::read_start(path, 1U << 20U), nullptr, /*allow_exceptions=*/false);
  for (const char* name : {"steps", "skipped_steps", "ranks", "nodes", "global_batch", "seconds", "samples_per_s",
                           "test_loss", "test_accuracy", "peak_rss_mib"}) {
    if (summary.contains(name) && summary[name].is_number())
      table.push_back({name, fmt::format("{:.7g}", summary[name].get<double>())});
  }
  return table;
}

void add_step_breakdown(Page& page, const Measurement& run) {
  const Bottleneck bottleneck = find_bottleneck(run, std::span(&run, 1), {});
  page.subtitle = describe_hardware(run);
  page.summary.push_back(
      {"Step-time breakdown.", fmt::format("{}. {}{}{}", describe_breakdown(run.mean()), bottleneck.describe(),
                                           bottleneck.advice.empty() ? "" : " ", bottleneck.advice)});
  page.plots.push_back({"stragglers", host_chart(run)});
  page.plots.push_back({"memory", memory_chart({{"largest rank", run.memory}})});
  page.appendices.emplace_back("Hardware and software", environment_table(run));
}

}  // namespace

Page run_page(const std::filesystem::path& folder) {
  Page page{.title =
                fmt::format("{}: training run", resolved_path(folder / "run.json").parent_path().filename().string())};
  Table settings{{"Item", "Value"}};
  for (const auto& [name, value] : read_run_file(folder / "run.json").settings) settings.push_back({name, value});
  page.appendices.emplace_back("Settings", settings);

  const MetricPoints points = read_metrics(folder / "metrics.jsonl");
  const std::vector<DataPoint>& losses = points[0];
  const bool is_finished = io::path_exists(folder / "summary.json");
  if (is_finished) page.table = summary_table(folder / "summary.json");
  page.summary.push_back({is_finished ? "Finished." : "Not finished.",
                          losses.empty()
                              ? "No loss has been logged."
                              : fmt::format("The training loss went from {:.4g} to {:.4g} by step {}.",
                                            losses.front().y, losses.back().y, format_number(losses.back().x))});
  for (std::size_t metric = 0; metric < points.size(); ++metric) {
    const auto& [field, title, scale] = drawn_metrics[metric];
    if (!points[metric].empty())
      page.plots.push_back({field, line_chart(title, {"Step"}, {title, scale},
                                              {{"", downsample(points[metric]), Curve::Style::plain}})});
  }
  if (io::path_exists(folder / "accounts.json")) add_step_breakdown(page, read_measurement(folder / "accounts.json"));
  return page;
}

}  // namespace ringfuse::launch
