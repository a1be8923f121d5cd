#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/records.hpp>
#include <ringfuse/core/data/formats/table_header.hpp>
#include <ringfuse/core/data/stage.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// From this sample on, each is so many lines further down than its number.
struct LineShift {
  std::int64_t sample = 0;
  std::int64_t lines = 0;

  static auto fields(auto& self) { return std::tie(self.sample, self.lines); }
};

struct Index {
  Labels labels;
  std::vector<LineShift> shifts;

  static auto fields(auto& self) { return std::tie(self.labels, self.shifts); }
};

std::string row_of(const std::string& name, const std::vector<LineShift>& shifts, std::int64_t sample) {
  const auto shift = std::prev(std::ranges::upper_bound(shifts, sample, {}, &LineShift::sample));
  return fmt::format("{}: row {}", name, sample + shift->lines);
}

/// Where 2.5 is a number, 1,037 is no fraction.
class DecimalMark {
 public:
  bool fits(std::string_view number) {
    for (const char letter : number) {
      if (letter == '.' || letter == ',') return std::exchange(mark_, letter) != (letter == '.' ? ',' : '.');
    }
    return true;
  }

 private:
  char mark_ = 0;
};

/// Puts the features on the stage, as floats.
Index parse(const io::Extent& file, const TableColumns& table, std::int32_t label, Stage& stage) {
  Index index;
  const Place place = [&](std::int64_t sample) { return row_of(file.name, index.shifts, sample); };
  TextLabels labels;
  DecimalMark decimal_mark;
  std::vector<float> values(table.features.size());
  std::int64_t sample = 0;
  for (io::CsvReader reader = read_rows(file, table.delimiter); reader.next();) {
    const std::vector<std::string_view>& cells = reader.cells();
    if (reader.line() < table.first_line || repeats_the_top(table, cells)) continue;
    if (index.shifts.empty() || index.shifts.back().lines != reader.line() - sample)
      index.shifts.push_back({sample, reader.line() - sample});
    if (std::ssize(cells) != table.width) {
      io::refuse(place(sample), fmt::format("has {} value{}, but most rows have {}. Correct it, or leave it out",
                                            cells.size(), cells.size() == 1 ? "" : "s", table.width));
    }
    for (std::size_t feature = 0; feature < values.size(); ++feature) {
      const std::int32_t column = table.features[feature];
      const std::optional<double> value = value_of_cell(cells[column], table.delimiter != ',');
      if (!value || std::abs(*value) > std::numeric_limits<float>::max()) {
        io::refuse(place(sample),
                   fmt::format("has {} in {}, where a number must be. Fill one in, or leave the row or "
                               "the column out",
                               cells[column].empty() ? "nothing" : io::quoted(cells[column]), table.describe(column)));
      }
      if (table.delimiter != ',' && !decimal_mark.fits(cells[column])) {
        io::refuse(place(sample),
                   fmt::format("has {} in {}, but the file has numbers with commas and with points. Save "
                               "it without marks for thousands",
                               io::quoted(cells[column]), table.describe(column)));
      }
      values[feature] = static_cast<float>(*value);
    }
    labels.add(cells[label], place);
    stage.append({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
    if (++sample * std::ssize(values) > max_unpacked_bytes / std::int64_t{sizeof(float)})
      io::refuse(file.name, "has more than 2^31 values. Split it into numbered files, or save it as .npy");
  }
  if (sample == 0) io::refuse(file.name, "has no samples below its header. Add some");
  index.labels = std::move(labels).finish(place);
  return index;
}

Samples open_table(Opening& opening, const io::Extent& file, const TableColumns& table, std::int32_t label,
                   bool are_pixels) {
  const Shape shape{std::ssize(table.features)};
  check_sample_size(shape, file.name);
  Stage stage(opening.crew, file.name);
  const Stage::Contents staged =
      stage.finish(stage.is_written_here() ? io::encode(parse(file, table, label, stage)) : "");
  auto index = io::decode<Index>(staged.remark);
  const Place place = [name = file.name, shifts = std::make_shared<std::vector<LineShift>>(std::move(index.shifts))](
                          std::int64_t sample) { return row_of(name, *shifts, sample); };
  const io::ElementType floats{io::ElementType::Kind::real, sizeof(float), std::endian::native == std::endian::big};
  Samples samples = samples_in({.values = staged.bytes, .type = floats, .shape = shape, .are_pixels = are_pixels},
                               opening.request, place);
  samples.format = "CSV";
  samples.labels = std::move(index.labels);
  return samples;
}

bool names_pixels(const TableColumns& table) {
  if (table.names.empty() || table.features.empty()) return false;
  return io::is_among(family_of(table.names[table.features[0]]), {"pixel # ", "pixel # # ", "px # ", "# x # "});
}

}  // namespace

std::optional<Samples> open_tables(Opening& opening, const Part& part, std::optional<TableColumns>& model) {
  std::vector<Samples> pieces;
  for (const Entry& entry : part.files) {
    const io::Extent file = io::open_extent(opening.path_of(entry));
    const TableColumns table = opening.crew.from_first(
        [&] { return model ? find_columns_like(file, *model) : find_columns(file, opening.request.label_column); });
    if (!table.label && pieces.empty()) return std::nullopt;
    if (!table.label)
      io::refuse(file.name, "has no label column, as the files before it have. Add one, or move it away");
    if (!model) {
      model = table;
      const std::size_t unused = table.width - 1 - table.features.size();
      opening.notes.push_back(fmt::format("the label is {}{}", table.describe(*table.label),
                                          unused > 0 ? "; columns that name the rows are left out" : ""));
    }
    pieces.push_back(open_table(opening, file, table, *table.label, names_pixels(*model)));
  }
  return concatenate(std::move(pieces));
}

}  // namespace ringfuse::data
