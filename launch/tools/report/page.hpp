#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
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

/// A result that is set large, at the top of the page.
struct Headline {
  std::string label;
  std::string value;
  std::string detail{};
};

/// Plots and tables under one heading, side by side where there is room.
struct PageSection {
  enum class Columns : std::uint8_t { one, two, three };

  std::string heading;
  std::string text{};
  std::vector<Plot> plots{};
  std::vector<std::pair<std::string, Table>> tables{};  ///< Each with its caption.
  Columns columns = Columns::two;
};

/// A file that goes beside the page, such as a table as CSV.
struct PageFile {
  std::string name;
  std::string text;
  bool (*is_own)(std::string_view start);
};

/// The contents of a report. All but the plots is plain text. The headlines, the summary and the main table are also
/// printed.
struct Page {
  std::string title;
  std::string subtitle;
  std::vector<Headline> headlines;
  std::vector<Paragraph> summary;
  Table table;
  std::string table_note;
  std::vector<PageSection> sections;
  std::vector<std::pair<std::string, Table>> appendices;
  std::vector<PageFile> files;
};

std::string as_html(const Page& page);

/// Throws InputError if writing the page would overwrite a file that ringfuse did not write.
void require_page_overwritable(const Page& page, const std::filesystem::path& folder);

/// Writes report.html, plots/ and the other files after that check.
void write_page(const Page& page, const std::filesystem::path& folder);

/// As `write_page`, and prints the results.
void publish(const Page& page, const std::filesystem::path& folder);

}  // namespace ringfuse::launch
