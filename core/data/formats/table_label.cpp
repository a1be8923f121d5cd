#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/formats/table_label.hpp>
#include <ringfuse/core/data/names.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

[[noreturn]] void refuse_ambiguous(const io::Extent& file, const TableColumns& table, std::int32_t one,
                                   std::int32_t other) {
  io::refuse(file.name, fmt::format("does not show whether its label is {} or {}. Pass --label-column with a name, a "
                                    "number, first or last",
                                    table.describe(one), table.describe(other)));
}

/// The values of a column, as long as they are few enough to be classes.
class Tally {
 public:
  void add(std::string_view cell) {
    if (rows_with_.size() <= most) ++rows_with_[std::string(cell.substr(0, 256))];
    ++rows_;
    const double number = value_of_cell(cell).value_or(1);
    if (number == 0) ++zeros_;
    largest_ = std::max(largest_, number);
  }

  /// Classes of -1 and 1 count, so that the other end is not taken instead.
  bool could_be_labels() const {
    std::set<double> numbers;
    std::int64_t words = 0;
    for (const auto& [cell, rows] : rows_with_) {
      const auto number = value_of_cell(cell);
      if (number && (*number < -1 || *number != std::floor(*number))) return false;
      if (number) numbers.insert(*number);
      if (!number) words += rows;
    }
    if (rows_with_.size() < 2 || rows_with_.size() > most) return false;
    if (2 * words > rows_) return std::ssize(rows_with_) < rows_;
    const auto classes = static_cast<double>(numbers.size());
    const bool counts_rows = std::ssize(numbers) == rows_ && rows_ > 16;
    return !counts_rows && largest_ - classes < std::max(17.0, classes);
  }

  /// As two pixels are: both are background, or both reach far up.
  bool is_like(const Tally& other) const {
    const auto [lower, higher] = std::minmax(largest_, other.largest_);
    return 10 * std::min(zeros_, other.zeros_) > 9 * rows_ || (lower >= 64 && 2 * lower >= higher);
  }

 private:
  static constexpr std::size_t most = 1 << 16;
  std::map<std::string, std::int64_t> rows_with_;
  std::int64_t rows_ = 0;
  std::int64_t zeros_ = 0;
  double largest_ = 0;
};

bool could_be_an_image(std::int64_t values) {
  const auto is_square = [](std::int64_t count) {
    const std::int64_t side = std::llround(std::sqrt(count));
    return side >= 8 && side * side == count;
  };
  return is_square(values) || (values % 3 == 0 && is_square(values / 3));
}

/// A column at either end, and the one beside it.
struct End {
  std::int32_t column = 0;
  std::int32_t neighbour = 0;
  Tally own{};
  Tally beside{};
};

}  // namespace

std::int32_t stated_label(const io::Extent& file, const TableColumns& table, const Columns& columns,
                          const std::string& stated) {
  const auto found = std::ranges::find(table.names, io::lower_case(stated), io::lower_case);
  const auto named = static_cast<std::int32_t>(found - table.names.begin());
  const auto number = io::to_number(stated);
  if (number && *number >= 1 && *number <= table.width && *number == std::floor(*number)) {
    const std::int32_t numbered = static_cast<std::int32_t>(*number) - 1;
    if (found == table.names.end() || named == numbered) return numbered;
    io::refuse(file.name, fmt::format("has {} and {}, so --label-column {} could mean either. Pass first or last, or "
                                      "rename the column",
                                      table.describe(numbered), table.describe(named), stated));
  }
  if (found != table.names.end()) return named;
  if (stated == "first" || stated == "last") return stated == "first" ? columns.front() : columns.back();
  io::refuse(file.name, fmt::format("has no column {}. Give --label-column a name from its header, a number from 1 to "
                                    "{}, first or last",
                                    io::quoted(stated), table.width));
}

std::optional<std::int32_t> named_label(const io::Extent& file, const TableColumns& table, const Columns& columns) {
  if (table.names.empty()) return std::nullopt;
  const auto likeness = [&](std::int32_t column) { return likeness_to_label(table.names[column]); };
  const std::int32_t best = std::ranges::max(columns, {}, likeness);
  const bool is_a_coordinate = likeness(best) == 1 && std::ranges::count(table.names, "x", io::lower_case) > 0;
  if (likeness(best) > 0 && !is_a_coordinate) {
    for (const std::int32_t column : columns) {
      if (column != best && likeness(column) == likeness(best)) refuse_ambiguous(file, table, best, column);
    }
    return best;
  }
  const auto family = [&](std::int32_t column) { return family_of(table.names[column]); };
  const std::string usual = family(columns[1]);
  const std::int64_t alike = std::ranges::count(columns, usual, family);
  if (columns.size() < 3 || alike < std::ssize(columns) - 1) return std::nullopt;
  if (family(columns.front()) != usual) return columns.front();
  if (family(columns.back()) != usual) return columns.back();
  if (usual.starts_with("pixel")) {
    io::refuse(file.name, "has only pixels, and no label. Name a file with labels, or pass --label-column");
  }
  return std::nullopt;
}

std::int32_t label_by_values(const io::Extent& file, const TableColumns& table, const Columns& columns) {
  std::array<End, 2> ends{{{columns.front(), columns[1]}, {columns.back(), columns[columns.size() - 2]}}};
  // All rows are read, since they may be sorted by class.
  for (io::CsvReader reader = read_rows(file, table.delimiter); reader.next();) {
    const std::vector<std::string_view>& cells = reader.cells();
    if (reader.line() < table.first_line || std::ssize(cells) != table.width || repeats_the_top(table, cells)) continue;
    for (End& end : ends) {
      end.own.add(cells[end.column]);
      end.beside.add(cells[end.neighbour]);
    }
  }
  const auto family = [&](std::int32_t column) { return table.names.empty() ? "" : family_of(table.names[column]); };
  const auto could_be_label = [&](const End& end) {
    const bool is_pixel = could_be_an_image(std::ssize(columns) - 1) && end.own.is_like(end.beside);
    const bool is_one_hot =
        family(end.column) == family(end.neighbour) && family(columns.front()) != family(columns.back());
    return end.own.could_be_labels() && !is_pixel && !is_one_hot;
  };
  if (std::ranges::count_if(ends, could_be_label) != 1) refuse_ambiguous(file, table, columns.front(), columns.back());
  return std::ranges::find_if(ends, could_be_label)->column;
}

}  // namespace ringfuse::data
