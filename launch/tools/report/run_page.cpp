#include <algorithm>
#include <cmath>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/record.hpp>
#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>
#include <ringfuse/launch/tools/report/ticks.hpp>
#include <ringfuse/launch/tools/study/resolved_path.hpp>

namespace ringfuse::launch {
namespace {

struct Metric {
  const char* field;
  const char* title;
  Axis::Scale scale;
};

constexpr std::array drawn_metrics{
    Metric{"loss", "Training loss", Axis::Scale::fitted}, Metric{"lr", "Learning rate", Axis::Scale::from_zero},
    Metric{"grad_norm", "Gradient norm", Axis::Scale::decades}, Metric{"loss_scale", "Loss scale", Axis::Scale::counts},
    Metric{"samples_per_s", "Samples/s", Axis::Scale::from_zero}};

using MetricDots = std::array<std::vector<Dot>, drawn_metrics.size()>;

/// A line that is cut off, as that of a running job may be, is passed over.
MetricDots read_metrics(const std::filesystem::path& path) {
  MetricDots dots;
  if (!io::path_exists(path)) return dots;
  const io::Bytes file = io::read_whole(path);
  for (std::string_view rest = file.text(); !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    const json::Tree line = json::Tree::parse(text.substr(0, 4096), nullptr, /*allow_exceptions=*/false);
    const auto number = [&](const char* name) {
      return line.contains(name) && line[name].is_number() ? line[name].get<double>() : NAN;
    };
    for (std::size_t metric = 0; metric < dots.size(); ++metric) {
      const Dot dot{number("step"), number(drawn_metrics[metric].field)};
      if (std::isfinite(dot.x) && std::isfinite(dot.y)) dots[metric].push_back(dot);
    }
  }
  return dots;
}

/// Of each stretch it keeps the lowest and the highest, so that no spike is lost.
std::vector<Dot> thinned(const std::vector<Dot>& dots) {
  const std::size_t stretch = dots.size() / 500;
  if (stretch < 3) return dots;
  std::vector<Dot> kept;
  for (std::size_t start = 0; start < dots.size(); start += stretch) {
    const auto [low, high] =
        std::ranges::minmax(std::span(dots).subspan(start, std::min(stretch, dots.size() - start)), {}, &Dot::y);
    kept.insert(kept.end(), {low.x < high.x ? low : high, low.x < high.x ? high : low});
  }
  return kept;
}

Table summary_table(const std::filesystem::path& path) {
  Table table{{"Item", "Value"}};
  const json::Tree summary = json::Tree::parse(io::read_start(path, 1U << 20U), nullptr, /*allow_exceptions=*/false);
  for (const char* name : {"steps", "skipped_steps", "ranks", "nodes", "global_batch", "seconds", "samples_per_s",
                           "test_loss", "test_accuracy", "peak_rss_mib"}) {
    if (summary.contains(name) && summary[name].is_number())
      table.push_back({name, fmt::format("{:.7g}", summary[name].get<double>())});
  }
  return table;
}

void add_accounts_to(Page& page, const Measurement& run) {
  const Limit limit = find_limit(run, std::span(&run, 1), {});
  page.subtitle = machines_of(run);
  page.verdict.push_back({"Speed.", fmt::format("{}. {}", describe_breakdown(run.mean()),
                                                limit.kind == "none" ? "No wait takes a tenth of it."
                                                                     : fmt::format("What limits it is {}. {}",
                                                                                   limit.cause, limit.advice))});
  page.plots.push_back({"stragglers", host_chart(run)});
  page.plots.push_back({"memory", memory_chart({{"largest", run.memory}})});
  page.appendices.emplace_back("Versions and topology", circumstances_of(run));
}

}  // namespace

Page run_page(const std::filesystem::path& folder) {
  Page page{
      .title = fmt::format("{}: a training run", resolved_path(folder / "run.json").parent_path().filename().string())};
  Table settings{{"Item", "Value"}};
  for (const auto& [name, value] : read_run_file(folder / "run.json").settings) settings.push_back({name, value});
  page.appendices.emplace_back("Settings", settings);

  const MetricDots dots = read_metrics(folder / "metrics.jsonl");
  const std::vector<Dot>& losses = dots[0];
  const bool is_finished = io::path_exists(folder / "summary.json");
  if (is_finished) page.table = summary_table(folder / "summary.json");
  page.verdict.push_back({is_finished ? "Finished." : "Not finished.",
                          losses.empty()
                              ? "No loss is logged."
                              : fmt::format("The loss went from {:.4g} to {:.4g} by step {}.", losses.front().y,
                                            losses.back().y, short_number(losses.back().x))});
  for (std::size_t metric = 0; metric < dots.size(); ++metric) {
    const auto& [field, title, scale] = drawn_metrics[metric];
    if (!dots[metric].empty())
      page.plots.push_back(
          {field, line_chart(title, {"Step"}, {title, scale}, {{"", thinned(dots[metric]), Curve::Style::plain}})});
  }
  if (io::path_exists(folder / "accounts.json")) add_accounts_to(page, read_measurement(folder / "accounts.json"));
  return page;
}

}  // namespace ringfuse::launch
