#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/tools/report/table_files.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view latex_opening = "% Written by ringfuse, which replaces this file. Edit a copy.\n";

std::string latex_text(std::string_view text) {
  std::string escaped;
  for (std::size_t place = 0; place < text.size(); ++place) {
    const char letter = text[place];
    if (letter == '-' && place > 0 && place + 1 < text.size() &&
        std::isdigit(static_cast<unsigned char>(text[place - 1])) != 0) {
      escaped += "--";
    } else if (std::string_view("%&#$_{}").find(letter) != std::string_view::npos) {
      escaped += {'\\', letter};
    } else if (letter == '[' || letter == '*' || text.substr(place).starts_with("--")) {
      escaped += {'{', letter, '}'};  // They would form a dash, or an argument of the line break before them.
    } else {
      const bool is_plain =
          letter >= ' ' && letter < '~' && std::string_view("\\^<>|\"").find(letter) == std::string_view::npos;
      escaped += is_plain ? letter : '?';
    }
  }
  return escaped;
}

/// A heading's words are stacked, so that the table fits a page.
std::string latex_heading(std::string_view text) {
  const std::size_t space = text.rfind(' ');
  if (space == std::string_view::npos) return latex_text(text);
  return fmt::format(R"(\shortstack[r]{{{}\\{}}})", latex_text(text.substr(0, space)),
                     latex_text(text.substr(space + 1)));
}

std::string latex_table(const std::string& caption, const Table& table) {
  std::string rows;
  for (const std::vector<std::string>& row : table) {
    const bool is_heading = &row == table.data();
    std::vector<std::string> cells(row.size());
    std::ranges::transform(row, cells.begin(), is_heading ? latex_heading : latex_text);
    rows += fmt::format("    {} \\\\{}\n", fmt::join(cells, " & "), is_heading ? " \\hline\\noalign{\\smallskip}" : "");
  }
  return fmt::format(R"(\begin{{table}}[htbp]
  \centering\footnotesize\setlength{{\tabcolsep}}{{4pt}}
  \caption{{{}}}
  \smallskip
  \begin{{tabular}}{{l{}}}
    \hline\noalign{{\smallskip}}
{}    \hline
  \end{{tabular}}
\end{{table}}
)",
                     latex_text(caption), std::string(table[0].size() - 1, 'r'), rows);
}

}  // namespace

PageFile latex_file(std::string name, const std::vector<std::pair<std::string, Table>>& tables) {
  std::string text(latex_opening);
  for (const auto& [caption, table] : tables) text += latex_table(caption, table);
  return {std::move(name), text, [](std::string_view start) { return start.starts_with(latex_opening); }};
}

}  // namespace ringfuse::launch
