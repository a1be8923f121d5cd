#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/tools/report/canvas.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view svg_opening = R"(<svg xmlns="http://www.w3.org/2000/svg" width=")";
constexpr std::string_view svg_attributes =
    R"(role="img" font-family="Helvetica, Arial, sans-serif" font-size="13"><title>)";

/// A byte that is not UTF-8 counts as a character.
std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size()))
    characters.push_back(text.substr(0, std::max<std::size_t>(io::first_character(text).length, 1)));
  return characters;
}

/// Enough for the wide sans-serif fonts of Linux, at 13 px.
double width_of_character(std::string_view character) {
  const char32_t code = io::first_character(character).code;
  if (code >= 0x2600) return code > 0xFFFF ? 17 : 13;  // Emoji; Chinese, Japanese and Korean.
  if (character.find_first_of("MWmw@%") != std::string_view::npos) return 12.8;
  if (character.find_first_of("ijl.,:;'/ ") != std::string_view::npos) return 4.4;
  return code >= 'A' && code <= 'Z' ? 9.4 : 7.4;
}

}  // namespace

std::string escape_markup(std::string_view text) {
  const auto is_allowed = [](io::Character each) {
    return each.code == '\n' || each.code == '\t' ||
           (each.is_printable() && each.code != 0xFFFE && each.code != 0xFFFF);
  };
  std::string escaped;
  for (const char letter : io::as_utf8(text, is_allowed)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

bool is_own_chart(std::string_view start) {
  return start.starts_with(svg_opening) && start.substr(0, 256).find(svg_attributes) != std::string_view::npos;
}

double width_of_text(std::string_view text) {
  double width = 0;
  for (const std::string_view character : characters_of(text)) width += width_of_character(character);
  return width;
}

std::string elide(std::string_view text, double width) {
  if (width_of_text(text) <= width) return std::string(text);
  const std::vector<std::string_view> characters = characters_of(text);
  const auto bytes_that_fit = [&](auto next, const auto& end) {
    std::size_t bytes = 0;
    for (double room = (width - 13) / 2; next != end && width_of_character(*next) <= room; ++next) {
      room -= width_of_character(*next);
      bytes += next->size();
    }
    return bytes;
  };
  return fmt::format("{}…{}", text.substr(0, bytes_that_fit(characters.begin(), characters.end())),
                     text.substr(text.size() - bytes_that_fit(characters.rbegin(), characters.rend())));
}

double PlotArea::at_x(double value) const { return std::lerp(left, right, x.position_of(value)); }
double PlotArea::at_y(double value) const { return std::lerp(bottom, top, y.position_of(value)); }

Canvas::Canvas(std::string title, double width) : title_(std::move(title)), width_(width) {
  text(margin, 24, elide(title_, (width - 2 * margin) / 1.3), R"( font-size="15" font-weight="bold")");
}

void Canvas::text(double x, double y, std::string_view words, std::string_view attributes) {
  add(fmt::format(R"(<text x="{:.1f}" y="{:.1f}"{}>{}</text>)", x, y, attributes, escape_markup(words)));
}

void Canvas::line(double x1, double y1, double x2, double y2, const char* colour, std::string_view attributes) {
  add(fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"{}/>)", x1, y1, x2, y2, colour, attributes));
}

void Canvas::box(double x, double y, double width, double height, std::string_view colour) {
  add(fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)", x, y, width, height,
                  colour));
}

void Canvas::left_title(double y, std::string_view words) {
  const double size = std::min(13.0, std::floor(13 * 2 * (y - 28) / width_of_text(words)));  // It ends below the title.
  text(-y, 24, words, fmt::format(R"svg( text-anchor="middle" font-size="{}" transform="rotate(-90)")svg", size));
}

void Canvas::bottom_axis(const AxisLayout& layout, const std::string& title, double left, double right, double top,
                         double bottom) {
  double free_from = 0;
  for (const auto& [value, label] : layout.ticks) {
    const double x = std::lerp(left, right, layout.position_of(value));
    line(x, top, x, bottom + 4, "#ddd");
    if (x - width_of_text(label) / 2 < free_from) continue;
    text(x, bottom + 19, label, R"( text-anchor="middle")");
    free_from = x + width_of_text(label) / 2 + 4;
  }
  line(left, bottom, right, bottom, "#000");
  text((left + right) / 2, bottom + 39, title + layout.title_suffix, R"( text-anchor="middle")");
  y_ = bottom + 64;
}

PlotArea Canvas::axes(const AxisLayout& x, const std::string& x_title, const AxisLayout& y, const std::string& y_title,
                      double height) {
  PlotArea area{.x = x, .y = y, .left = 64, .right = width_ - 28, .top = 44, .bottom = 44 + height};
  for (const auto& tick : y.ticks) area.left = std::max(area.left, 40 + 1.1 * width_of_text(tick.second));
  for (const auto& [value, label] : y.ticks) {
    line(area.left - 4, area.at_y(value), area.right, area.at_y(value), "#ddd");
    text(area.left - 8, area.at_y(value) + 4, label, R"( text-anchor="end")");
  }
  bottom_axis(x, x_title, area.left, area.right, area.top, area.bottom);
  line(area.left, area.top, area.left, area.bottom, "#000");
  left_title((area.top + area.bottom) / 2, y_title + y.title_suffix);
  return area;
}

std::pair<double, double> Canvas::legend_entry(const std::string& label) {
  const std::string shown = elide(label, width_ - 70);
  if (x_ > margin && x_ + 30 + width_of_text(shown) > width_ - margin) new_line();
  text(x_ + 30, y_, shown);
  return {std::exchange(x_, x_ + 44 + width_of_text(shown)), y_ - 4.5};
}

std::string Canvas::finish(const std::string& note) {
  if (x_ > margin) new_line();
  std::vector<std::string> lines;
  for (const std::string& word : io::split(note, ' ')) {
    if (word.empty()) continue;
    if (lines.empty() || width_of_text(lines.back() + word) * 12 / 13 > width_ - 2 * margin) {
      lines.push_back(word);
    } else {
      lines.back() += ' ' + word;
    }
  }
  for (const std::string& each : lines) {
    text(margin, y_, each, R"( fill="#555" font-size="12")");
    y_ += 17;
  }
  return fmt::format(
      R"({4}{0}" height="{1:.0f}" viewBox="0 0 {0} {1:.0f}" {5}{2}</title><rect width="100%" height="100%" fill="#fff"/>)"
      "\n{3}</svg>\n",
      width_, y_ - 8, escape_markup(title_), body_, svg_opening, svg_attributes);
}

void Canvas::new_line() {
  x_ = margin;
  y_ += 20;
}

}  // namespace ringfuse::launch
