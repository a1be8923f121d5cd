#include <algorithm>
#include <array>
#include <sstream>

#include <fmt/format.h>

#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/tools/report/canvas.hpp>
#include <ringfuse/launch/tools/report/page.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view page_opening = "<!DOCTYPE html>\n<html lang=\"en\" data-generator=\"ringfuse\">";

constexpr std::string_view page_style = R"(
body { font: 15px/1.5 system-ui, Helvetica, Arial, sans-serif; color: #1a1a1a; background: #fff; max-width: 980px; margin: 28px auto; padding: 0 16px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 } h2 { font-size: 18px; margin: 30px 0 8px; border-bottom: 1px solid #ccc; break-after: avoid } header p { color: #555; margin: 2px 0 0 }
.summary { background: #f2f7fb; border-left: 4px solid #0072B2; padding: 2px 16px } .summary p { margin: 10px 0 }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: 3px 12px 3px 0; text-align: left; vertical-align: top; border-bottom: 1px solid #e2e2e2 } tr { break-inside: avoid }
th { border-color: #1a1a1a; overflow-wrap: normal } .number { white-space: nowrap; text-align: right } th.number { white-space: normal }
td:not(.number) { min-width: 6.5em } td:first-child:nth-last-child(2) { min-width: 10em }
svg { max-width: 100%; height: auto; break-inside: avoid } .note { color: #555; margin: 0 0 8px; break-after: avoid }
.headlines { display: grid; grid-template-columns: repeat(auto-fit, minmax(145px, 1fr)); gap: 10px; margin-top: 20px }
.headlines div { border: 1px solid #d5dde3; border-radius: 6px; padding: 8px 12px } .headlines p { margin: 0; color: #555; font-size: 13px }
.headlines b { font-size: 22px; color: #1a1a1a } .headlines div:first-child b { color: #0072B2 }
.grid { display: grid; grid-template-columns: repeat(var(--columns), minmax(0, 1fr)); gap: 10px 20px; align-items: start; margin-bottom: 10px }
.one { --columns: 1 } .two { --columns: 2 } .three { --columns: 3 } .grid svg { width: 100% } .one svg { width: auto }
.footnote { color: #555; font-size: 0.87em; margin: 6px 0 0 } .caption { font-weight: bold; margin: 8px 0 4px; break-after: avoid } .grid table { width: 100% } .one table { width: auto }
@media screen and (min-width: 701px) { .one th, .one td { padding-right: 24px } }
@media screen and (max-width: 700px) { body { padding: 0 10px; margin: 16px auto } h1 { font-size: 21px } .grid { --columns: 1 } .grid svg { max-width: min(100%, 520px) } table { font-size: 13px } th, td { padding-right: 8px } }
@media print { body { font-size: 12px; margin: 0 auto } table { font-size: 11px } .wide { overflow: visible; break-inside: avoid } .headlines { grid-template-columns: repeat(auto-fit, minmax(105px, 1fr)) } .headlines b { font-size: 16px } .headlines p { font-size: 10px } }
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
    const bool is_heading = &row == table.data();
    html += is_heading ? "<thead><tr>" : "<tr>";  // Print repeats a table's head on each page.
    for (std::size_t column = 0; column < row.size(); ++column) {
      html += fmt::format("<{0}{1}>{2}</{0}>", is_heading ? "th" : "td",
                          holds_numbers[column] ? " class=\"number\"" : "", escape_markup(row[column]));
    }
    html += is_heading ? "</tr></thead>\n" : "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string headlines_as_html(const std::vector<Headline>& headlines) {
  std::string html = "<div class=\"headlines\">\n";
  for (const auto& [label, value, detail] : headlines) {
    html += fmt::format("<div><p>{}</p><p><b>{}</b></p><p>{}</p></div>\n", escape_markup(label), escape_markup(value),
                        escape_markup(detail));
  }
  return html + "</div>\n";
}

std::string section_as_html(const PageSection& section) {
  if (section.plots.empty() && section.tables.empty()) return "";
  std::string html = section.heading.empty() ? "" : fmt::format("<h2>{}</h2>\n", escape_markup(section.heading));
  if (!section.text.empty()) html += fmt::format("<p class=\"note\">{}</p>\n", escape_markup(section.text));
  html += fmt::format("<div class=\"grid {}\">\n",
                      std::array{"one", "two", "three"}.at(static_cast<std::size_t>(section.columns)));
  for (const Plot& plot : section.plots) html += plot.svg;
  for (const auto& [caption, table] : section.tables) {
    html += "<div>";
    if (!caption.empty()) html += fmt::format("<p class=\"caption\">{}</p>", escape_markup(caption));
    html += table_as_html(table) + "</div>\n";
  }
  return html + "</div>\n";
}

std::vector<const Plot*> plots_of(const Page& page) {
  std::vector<const Plot*> plots;
  for (const PageSection& section : page.sections) {
    for (const Plot& plot : section.plots) plots.push_back(&plot);
  }
  return plots;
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

}  // namespace

std::string as_html(const Page& page) {
  std::string html = fmt::format(
      "{0}<head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>{title}</title><style>{1}</style></head><body>\n<header><h1>{title}</h1><p>{subtitle}</p></header>\n"
      "{2}<h2>Summary</h2><div class=\"summary\">\n",
      page_opening, page_style, page.headlines.empty() ? "" : headlines_as_html(page.headlines),
      fmt::arg("title", escape_markup(page.title)), fmt::arg("subtitle", escape_markup(page.subtitle)));
  for (const auto& [lead, text] : page.summary)
    html += fmt::format("<p><b>{}</b> {}</p>\n", escape_markup(lead), escape_markup(text));
  html += "</div>\n";
  if (page.table.size() > 1) html += "<h2>Results</h2>" + table_as_html(page.table);
  if (!page.table_note.empty()) html += fmt::format("<p class=\"footnote\">{}</p>\n", escape_markup(page.table_note));
  for (const PageSection& section : page.sections) html += section_as_html(section);
  for (const auto& [heading, table] : page.appendices) {
    if (table.size() > 1) html += fmt::format("<h2>{}</h2>{}", escape_markup(heading), table_as_html(table));
  }
  return html + "</body></html>\n";
}

void require_page_overwritable(const Page& page, const std::filesystem::path& folder) {
  require_overwritable(folder / "report.html", [](std::string_view start) { return start.starts_with(page_opening); });
  for (const Plot* plot : plots_of(page)) require_overwritable(plot_path(folder, *plot), is_own_chart);
  for (const PageFile& file : page.files) require_overwritable(folder / file.name, file.is_own);
}

void write_page(const Page& page, const std::filesystem::path& folder) {
  require_page_overwritable(page, folder);
  io::create_folders(folder / "plots");
  io::write_atomically(folder / "report.html", as_html(page));
  for (const Plot* plot : plots_of(page)) io::write_atomically(plot_path(folder, *plot), plot->svg);
  for (const PageFile& file : page.files) io::write_atomically(folder / file.name, file.text);
}

void publish(const Page& page, const std::filesystem::path& folder) {
  write_page(page, folder);
  print_line(fmt::format("\n{}\n{}\n", io::printable(page.title), wrapped(page.subtitle)));
  Table headlines;
  for (const auto& [label, value, detail] : page.headlines) headlines.push_back({label, value, detail});
  if (!headlines.empty()) print_line(format_columns(headlines));
  if (page.table.size() > 1) print_line(format_columns(page.table));
  for (const auto& [lead, text] : page.summary) print_line(wrapped(fmt::format("{} {}", lead, text)) + '\n');
  print_line(fmt::format("Wrote {}", io::printable((folder / "report.html").string())));
}

}  // namespace ringfuse::launch
