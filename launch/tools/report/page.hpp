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
  std::string name;  ///< Of its file.
  std::string svg;
};

/// A report, in plain text throughout but for the plots. The terminal gets the verdict and the main table.
struct Page {
  std::string title;
  std::string subtitle;
  std::vector<Paragraph> verdict;
  Table table;
  std::vector<Plot> plots;
  std::vector<std::pair<std::string, Table>> appendices;
};

std::string as_html(const Page& page);

/// Throws InputError if a file that is not ours has the name of one of the page's.
void require_room_for(const Page& page, const std::filesystem::path& folder);

/// Checks that, writes report.html and plots/, and prints the rest.
void publish(const Page& page, const std::filesystem::path& folder);

}  // namespace ringfuse::launch
