#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/csv.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::io {

CsvReader::CsvReader(Source source, std::string name, char delimiter)
    : source_(std::move(source)), name_(std::move(name)), delimiter_(delimiter) {
  peek();
  if (buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF"))
    reject(name_, "is UTF-16. Save it as CSV in UTF-8, or convert it with iconv -f UTF-16 -t UTF-8");
  if (buffer_.starts_with("PK\x03\x04")) reject(name_, "is a zip archive or a workbook. Unpack it, or save it as CSV");
}

void CsvReader::reject_row(std::string_view problem) const { reject(fmt::format("{}: row {}", name_, line_), problem); }

inline int CsvReader::peek() {
  if (position_ == buffer_.size()) {
    buffer_ = read_up_to(source_, 1U << 16U);
    position_ = 0;
    if (buffer_.empty()) return end_of_file;
  }
  return static_cast<unsigned char>(buffer_[position_]);
}

inline void CsvReader::keep(int letter) {
  if (letter == 0) reject_row("is not text: it has a zero byte. Save the file as CSV in UTF-8");
  if (row_.size() == max_row_bytes)
    reject_row(fmt::format("is longer than {} MiB. Look for a quote that is not closed", max_row_bytes >> 20U));
  row_ += static_cast<char>(letter);
}

void CsvReader::read_quoted() {
  while (true) {
    const int letter = peek();
    if (letter == end_of_file) reject_row("opens a quote that is never closed. Close it");
    ++position_;
    if (letter == '"') {
      if (peek() != '"') return;
      ++position_;
    }
    if (letter == '\n' || (letter == '\r' && peek() != '\n')) ++next_line_;
    keep(letter);
  }
}

bool CsvReader::read_row() {
  row_.clear();
  cell_ends_.clear();
  line_ = next_line_;
  if (peek() == end_of_file) return false;
  for (bool cell_is_blank = true;;) {
    const int letter = peek();
    if (letter != end_of_file) ++position_;
    if (letter == end_of_file || letter == '\n' || letter == '\r') {
      if (letter == '\r' && peek() == '\n') ++position_;
      ++next_line_;
      cell_ends_.push_back(static_cast<std::uint32_t>(row_.size()));
      return true;
    }
    if (letter == ' ' && cell_is_blank) continue;
    if (letter == delimiter_) {
      if (cell_ends_.size() == max_cells) reject_row("has more than 2^20 values. Scale the images down");
      cell_ends_.push_back(static_cast<std::uint32_t>(row_.size()));
    } else if (letter == '"' && cell_is_blank) {
      read_quoted();
    } else {
      keep(letter);
    }
    cell_is_blank = letter == delimiter_;
    // A byte-order mark may start any row of files that were joined.
    if (letter == 0xBF && cell_ends_.empty() && row_ == "\xEF\xBB\xBF") {
      row_.clear();
      cell_is_blank = true;
    }
  }
}

bool CsvReader::next() {
  cells_.clear();
  line_of_empty_cells_ = 0;
  while (cells_.empty()) {
    const bool is_quoted = peek() == '"';
    if (!read_row()) break;
    std::uint32_t begin = 0;
    for (const std::uint32_t end : cell_ends_) {
      cells_.push_back(trimmed({row_.data() + begin, end - begin}));
      begin = end;
    }
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
    if (cells_.empty() && (width() > 1 || is_quoted) && line_of_empty_cells_ == 0) line_of_empty_cells_ = line_;
  }
  return !cells_.empty();
}

}  // namespace ringfuse::io
