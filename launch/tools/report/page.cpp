#include <algorithm>
#include <sstream>

#include <fmt/format.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/report/page.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view page_opening = "<!DOCTYPE html>\n<html lang=\"en\" data-generator=\"ringfuse\">";

constexpr std::string_view page_style = R"(
body { font: 15px/1.5 system-ui, Helvetica, Arial, sans-serif; color: #1a1a1a; background: #fff; max-width: 1140px; margin: 28px auto; padding: 0 16px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 } h2 { font-size: 18px; margin: 26px 0 8px } header p { color: #555; margin: 2px 0 0 }
.summary { background: #f2f7fb; border-left: 4px solid #0072B2; padding: 2px 16px } .summary p { margin: 10px 0 }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: 3px 18px 3px 0; text-align: left; vertical-align: top; border-bottom: 1px solid #e2e2e2 }
th { border-color: #1a1a1a; overflow-wrap: normal } td:first-child, .number { white-space: nowrap } .number { text-align: right }
.plots { display: flex; flex-wrap: wrap; gap: 20px; align-items: flex-start } svg { max-width: 100%; height: auto; break-inside: avoid }
)";

bool is_column_of_numbers(const Table& table, std::size_t column) {
  return std::all_of(table.begin() + 1, table.end(), [&](const std::vector<std::string>& row) {
    return row[column].find_first_not_of("0123456789.,%x()+-e ") == std::string::npos;
  });
}

std::string table_as_html(const Table& table) {
  std::vector<bool> holds_numbers(table[0].size());
  for (std::size_t column = 0; column < holds_numbers.size(); ++column)
    holds_numbers[column] = is_column_of_numbers(table, column);
  std::string html = "<div class=\"wide\"><table>\n";
  for (const std::vector<std::string>& row : table) {
    html += "<tr>";
    for (std::size_t column = 0; column < row.size(); ++column) {
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == table.data() ? "th" : "td",
                          holds_numbers[column] ? " class=\"number\"" : "", escape_markup(row[column]));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string wrapped(const std::string& text) {
  std::string lines;
  std::size_t line_start = 0;
  std::istringstream words(text);
  for (std::string word; words >> word; lines += word) {
    if (lines.empty()) continue;
    const bool breaks = lines.size() - line_start + word.size() >= 110;
    lines += breaks ? '\n' : ' ';
    if (breaks) line_start = lines.size();
  }
  return lines;
}

std::filesystem::path plot_path(const std::filesystem::path& folder, const Plot& plot) {
  return folder / "plots" / (plot.name + ".svg");
}

void write_files(const Page& page, const std::filesystem::path& folder) {
  require_page_overwritable(page, folder);
  io::create_folders(folder / "plots");
  io::write_atomically(folder / "report.html", as_html(page));
  for (const Plot& plot : page.plots) io::write_atomically(plot_path(folder, plot), plot.svg);
}

}  // namespace

std::string as_html(const Page& page) {
  std::string html = fmt::format(
      "{0}<head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>{title}</title><style>{1}</style></head><body>\n<header><h1>{title}</h1><p>{subtitle}</p></header>\n"
      "<h2>Summary</h2><div class=\"summary\">\n",
      page_opening, page_style, fmt::arg("title", escape_markup(page.title)),
      fmt::arg("subtitle", escape_markup(page.subtitle)));
  for (const auto& [lead, text] : page.summary)
    html += fmt::format("<p><b>{}</b> {}</p>\n", escape_markup(lead), escape_markup(text));
  html += "</div>\n";
  if (page.table.size() > 1) html += "<h2>Results</h2>" + table_as_html(page.table);
  if (!page.plots.empty()) html += "<h2>Plots</h2>";
  html += "<div class=\"plots\">\n";
  for (const Plot& plot : page.plots) html += plot.svg;
  html += "</div>\n";
  for (const auto& [heading, table] : page.appendices) {
    if (table.size() > 1) html += fmt::format("<h2>{}</h2>{}", escape_markup(heading), table_as_html(table));
  }
  return html + "</body></html>\n";
}

void require_page_overwritable(const Page& page, const std::filesystem::path& folder) {
  require_overwritable(folder / "report.html", [](std::string_view start) { return start.starts_with(page_opening); });
  for (const Plot& plot : page.plots) require_overwritable(plot_path(folder, plot), is_own_chart);
}

void publish(const Page& page, const std::filesystem::path& folder) {
  write_files(page, folder);
  print_line(fmt::format("\n{}\n{}\n", io::printable(page.title), wrapped(page.subtitle)));
  if (page.table.size() > 1) print_line(format_columns(page.table));
  for (const auto& [lead, text] : page.summary) print_line(wrapped(fmt::format("{} {}", lead, text)) + '\n');
  print_line(fmt::format("Wrote {}", io::printable((folder / "report.html").string())));
}

}  // namespace ringfuse::launch
