#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ringfuse::launch {

/// The first row has the headings.
using Table = std::vector<std::vector<std::string>>;

struct Paragraph {
  std::string lead;  ///< Set in bold; it may be empty.
  std::string text;
};

struct Plot {
  std::string name;  ///< The file's name, without the extension.
  std::string svg;
};

/// The contents of a report. All but the plots is plain text. The summary and the main table are also printed.
struct Page {
  std::string title;
  std::string subtitle;
  std::vector<Paragraph> summary;
  Table table;
  std::vector<Plot> plots;
  std::vector<std::pair<std::string, Table>> appendices;
};

std::string as_html(const Page& page);

/// Throws InputError if writing the page would overwrite a file that ringfuse did not write.
void require_page_overwritable(const Page& page, const std::filesystem::path& folder);

/// Writes report.html and plots/ after that check, and prints the main table and the summary.
void publish(const Page& page, const std::filesystem::path& folder);

}  // namespace ringfuse::launch
