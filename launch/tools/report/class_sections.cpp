#include <algorithm>
#include <map>
#include <tuple>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/report/run_sections.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::int64_t max_classes_in_half_width = 12;
constexpr std::int64_t max_named_classes = 40;  ///< More are numbered in the matrix, and only the worst are listed.
constexpr std::int64_t max_classes_in_matrix = 100;
constexpr std::size_t listed_of_many_classes = 20;

struct ClassCounts {
  double recall() const { return actual > 0 ? hits / actual : NAN; }
  double precision() const { return predicted > 0 ? hits / predicted : NAN; }
  double f1() const { return actual + predicted > 0 ? 2 * hits / (actual + predicted) : NAN; }

  double actual = 0;
  double predicted = 0;
  double hits = 0;
};

/// Only the classes that occur, as a label or as a prediction.
using CountsByClass = std::map<std::int64_t, ClassCounts>;

CountsByClass count_by_class(const StoredConfusion& confusion) {
  CountsByClass counts;
  for (const auto& [actual, predicted, count] : confusion.cells) {
    counts[actual].actual += static_cast<double>(count);
    counts[predicted].predicted += static_cast<double>(count);
    if (actual == predicted) counts[actual].hits += static_cast<double>(count);
  }
  return counts;
}

constexpr int darkest_shade = 20;

/// The square root keeps a rare mistake visible beside the diagonal.
int shade_of(double share) { return static_cast<int>(std::ceil(darkest_shade * std::sqrt(share))); }

std::string shade_colour(int shade) {
  const auto channel = [&](double light, double dark) {
    return std::lround(std::lerp(light, dark, static_cast<double>(shade) / darkest_shade));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(244, 0), channel(249, 84), channel(253, 147));
}

/// Where the cells of a confusion matrix lie.
struct MatrixGrid {
  double x_of(std::int64_t column) const { return left + pitch * static_cast<double>(column); }
  double y_of(std::int64_t row) const { return top + pitch * static_cast<double>(row); }

  double left;
  double top;
  double pitch;
};

/// Returns whether the counts fit into the cells.
bool draw_cells(Canvas& canvas, const MatrixGrid& grid, const StoredConfusion& confusion, const CountsByClass& counts) {
  const auto shade = [&](const StoredConfusion::Cell& cell) {
    return shade_of(static_cast<double>(cell.count) / counts.at(cell.actual).actual);
  };
  std::map<int, std::string> squares;  // A path for each shade is much shorter than an element for each cell.
  for (const StoredConfusion::Cell& cell : confusion.cells)
    squares[shade(cell)] += fmt::format("M{} {}h1v1h-1z", cell.predicted, cell.actual);
  for (const auto& [each, path] : squares) {
    canvas.add(fmt::format(
        R"svg(<path transform="translate({:.1f} {:.1f})scale({:.3f})" fill="{}" shape-rendering="crispEdges" d="{}"/>)svg",
        grid.left, grid.top, grid.pitch, shade_colour(each), path));
  }
  const std::int64_t largest = std::ranges::max(confusion.cells, {}, &StoredConfusion::Cell::count).count;
  const double size = std::min(13.0, (grid.pitch - 2) / (0.57 * static_cast<double>(std::to_string(largest).size())));
  if (size < 7 || confusion.classes > max_named_classes) return false;
  for (const StoredConfusion::Cell& cell : confusion.cells) {
    canvas.text(
        grid.x_of(cell.predicted) + grid.pitch / 2, grid.y_of(cell.actual) + grid.pitch / 2 + 0.36 * size,
        std::to_string(cell.count),
        fmt::format(R"( text-anchor="middle" font-size="{:.1f}"{})", size, shade(cell) > 13 ? R"( fill="#fff")" : ""));
  }
  return true;
}

std::string confusion_chart(const StoredConfusion& confusion, const CountsByClass& counts) {
  const std::int64_t classes = confusion.classes;
  const bool is_named = classes <= max_named_classes;
  const double width = classes <= max_classes_in_half_width || !is_named ? chart_width : 900;
  std::map<std::int64_t, std::string> labels;
  double label_width = 0;
  for (std::int64_t label = 0; label < classes; label += is_named ? 1 : 10) {
    labels[label] = is_named ? elide(confusion.name_of(label), std::min(width / 4.2, 160.0)) : std::to_string(label);
    label_width = std::max(label_width, width_of_text(labels[label]));
  }
  const double left = 40 + label_width;
  const MatrixGrid grid{left, 42, std::min(72.0, (width - 12 - left) / static_cast<double>(classes))};
  const double side = grid.pitch * static_cast<double>(classes);
  const double bottom = grid.top + side;
  const bool is_slanted = is_named && label_width > grid.pitch - 2;

  Canvas canvas("Confusion matrix", width);
  const bool has_counts = draw_cells(canvas, grid, confusion, counts);
  canvas.add(fmt::format(R"(<path d="M{0:.1f} {1:.1f}h{2:.1f}v{2:.1f}h-{2:.1f}z" fill="none" stroke="#999"/>)", left,
                         grid.top, side));
  for (const auto& [label, text] : labels) {
    canvas.text(left - 6, grid.y_of(label) + grid.pitch / 2 + 4, text, R"( text-anchor="end")");
    const double x = grid.x_of(label) + grid.pitch / 2;
    if (is_slanted) {
      canvas.text(x + 3, bottom + 12, text,
                  fmt::format(R"svg( text-anchor="end" transform="rotate(-50 {:.1f} {:.1f})")svg", x + 3, bottom + 12));
    } else {
      canvas.text(x, bottom + 17, text, R"( text-anchor="middle")");
    }
  }
  const double below = bottom + (is_slanted ? 28 + 0.75 * label_width : 38);
  canvas.left_title(grid.top + side / 2, "True class");
  canvas.text(left + side / 2, below, "Predicted class", R"( text-anchor="middle")");
  canvas.start_legend_at(below + 26);
  for (const double share : {0.01, 0.1, 0.5, 1.0}) {
    const auto [x, y] = canvas.legend_entry(format_share(share, 0));
    canvas.box(x + 10, y - 6, 14, 12, shade_colour(shade_of(share)));
  }
  return canvas.finish(
      fmt::format("{}The shade is the share of the row.", has_counts ? "Numbers count samples. " : ""));
}

std::string recall_histogram(const CountsByClass& counts) {
  std::vector<Bar> bars;
  for (int tenth = 9; tenth >= 0; --tenth) bars.push_back({fmt::format("{}-{}%", 10 * tenth, 10 * tenth + 10), {0}});
  for (const auto& [label, each] : counts) {
    if (each.actual > 0) ++bars[9 - std::min(9, static_cast<int>(10 * each.hits / each.actual))].values[0];
  }
  return bar_chart("Classes by recall", "Classes", {"classes"}, bars);
}

std::pair<std::string, Table> class_table(const StoredConfusion& confusion, const CountsByClass& counts) {
  std::vector<std::pair<std::int64_t, ClassCounts>> rows;
  std::string caption = "Precision and recall";
  if (confusion.classes <= max_named_classes) {
    for (std::int64_t label = 0; label < confusion.classes; ++label)
      rows.emplace_back(label, counts.contains(label) ? counts.at(label) : ClassCounts());
  } else {
    std::ranges::copy_if(counts, std::back_inserter(rows), [](const auto& row) { return row.second.actual > 0; });
    std::ranges::sort(rows, {},
                      [](const auto& row) { return std::tuple(row.second.recall(), -row.second.actual, row.first); });
    rows.resize(std::min(rows.size(), listed_of_many_classes));
    caption = fmt::format("The lowest recall, of {} classes", format_integer(confusion.classes));
  }
  Table table{{"Class", "Samples", "Precision", "Recall", "F1"}};
  for (const auto& [label, each] : rows) {
    table.push_back({confusion.name_of(label), format_number(each.actual), format_share(each.precision(), 1),
                     format_share(each.recall(), 1), format_share(each.f1(), 1)});
  }
  return {caption, table};
}

Table mistakes_table(const StoredConfusion& confusion, const CountsByClass& counts, std::size_t rows) {
  std::vector<StoredConfusion::Cell> mistakes = confusion.cells;
  std::erase_if(mistakes, [](const StoredConfusion::Cell& cell) { return cell.actual == cell.predicted; });
  std::ranges::sort(mistakes, {},
                    [](const auto& cell) { return std::tuple(-cell.count, cell.actual, cell.predicted); });
  mistakes.resize(std::min(mistakes.size(), rows));
  Table table{{"True class", "Predicted as", "Samples", "Of the class"}};
  for (const auto& [actual, predicted, count] : mistakes) {
    table.push_back({elide(confusion.name_of(actual), 320), elide(confusion.name_of(predicted), 320),
                     format_integer(count), format_share(static_cast<double>(count) / counts.at(actual).actual, 1)});
  }
  return table;
}

/// Accuracy hides a rare class that the model gets wrong, and these means do not.
std::string describe_class_means(const CountsByClass& counts) {
  double recall = 0;
  double f1 = 0;
  double with_samples = 0;
  for (const auto& [label, each] : counts) {
    f1 += each.f1();
    if (each.actual == 0) continue;
    recall += each.recall();
    ++with_samples;
  }
  return fmt::format(" Averaged over the classes, recall is {} and F1 is {}.", format_share(recall / with_samples, 1),
                     format_share(f1 / static_cast<double>(counts.size()), 1));
}

}  // namespace

std::vector<PageSection> class_sections(const StoredRun& run) {
  if (!run.confusion) return {};
  const StoredConfusion& confusion = *run.confusion;
  const CountsByClass counts = count_by_class(confusion);
  PageSection first{"Predictions", describe_evaluation(run) + describe_class_means(counts)};
  if (confusion.classes <= max_classes_in_matrix)
    first.plots.push_back({"confusion", confusion_chart(confusion, counts)});
  if (confusion.classes <= max_classes_in_half_width) {
    first.tables = {class_table(confusion, counts)};
    return {first};
  }
  if (confusion.classes > max_named_classes) {
    first.plots.push_back({"recall", recall_histogram(counts)});
  } else {
    first.columns = PageSection::Columns::one;
  }
  PageSection second{.tables = {class_table(confusion, counts)}};
  if (const Table mistakes = mistakes_table(confusion, counts, listed_of_many_classes); mistakes.size() > 1)
    second.tables.emplace_back("The most confused pairs", mistakes);
  return {first, second};
}

}  // namespace ringfuse::launch
