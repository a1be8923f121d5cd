#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/column_order.hpp>
#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/table_columns.hpp>
#include <ringfuse/core/data/formats/table_matching.hpp>
#include <ringfuse/core/data/formats/table_rows.hpp>
#include <ringfuse/core/data/formats/task.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

Columns label_columns(const Table& table) { return table.label ? Columns{*table.label} : table.targets; }

std::string list_columns(const Table& table, const Columns& columns) {
  constexpr std::size_t max_shown = 8;
  std::vector<std::string> shown;
  for (const std::int32_t column : std::span(columns).first(std::min(columns.size(), max_shown)))
    shown.push_back(table.describe(column));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     shown.size() < columns.size() ? fmt::format(" and {} more", columns.size() - shown.size()) : "");
}

LabelOrigin origin_of_labels(const Table& table, const DataOptions& options) {
  if (!options.target_columns.empty()) return LabelOrigin::targets;
  if (!table.label || !options.label_column.empty()) return LabelOrigin::named;
  const std::string name = table.names.empty() ? "" : io::lower_case(table.names[*table.label]);
  const bool names_classes = is_name_of_label(name) && !io::is_among(name, {"label", "labels", "target"});
  return table.is_label_guessed || names_classes ? LabelOrigin::guessed : LabelOrigin::named;
}

Task task_of_table(const io::FileRange& file, const Table& table, const DataOptions& options) {
  const Columns columns = label_columns(table);
  TaskEvidence evidence;
  std::vector<double> values(columns.size());
  for_each_sample(file, table, [&](const io::CsvReader& row) {
    for (std::size_t each = 0; each < columns.size(); ++each) {
      const std::string_view cell = row.cell(columns[each]);
      const std::optional<double> value = value_of_cell(cell, options.decimal_mark);
      values[each] = value.value_or(NAN);
      // True and False name two classes.
      const bool is_name = value ? cell.back() == 'e' || cell.back() == 'E' : !is_missing_target(cell);
      if (!is_name || columns.size() > 1) continue;
      evidence.add_word();
      values[each] = NAN;
    }
    evidence.add(values);
    return !evidence.is_enough();
  });
  return evidence.decide(std::ssize(columns), origin_of_labels(table, options), file.name,
                         list_columns(table, columns));
}

/// Decides the task if it is open, and leaves the table with either a label or targets.
void settle_task(OpenContext& context, const io::FileRange& file, Table& table) {
  if (!context.task)
    context.task = context.group.from_rank_0([&] { return task_of_table(file, table, context.options); });
  const Columns columns = label_columns(table);
  if (context.task == Task::regression) {
    table.targets = columns;
    table.label.reset();
    return;
  }
  if (columns.size() > 1) {
    throw InputError(
        fmt::format("--targets gives {} columns, but {} one label. Name one, or train a regression{}", columns.size(),
                    context.options.task ? "classification has" : context.weights_spec.origin + " classifies by",
                    context.options.task ? "" : " with --new-classifier"));
  }
  table.label = columns[0];
  table.targets.clear();
}

std::vector<std::string> names_of_targets(const io::FileRange& file, const Table& table) {
  std::vector<std::string> names = numbered_targets(std::ssize(table.targets));
  std::set<std::string> seen;
  for (std::size_t each = 0; each < names.size() && !table.names.empty(); ++each) {
    names[each] = table.names[table.targets[each]];
    if (names[each].empty() || !seen.insert(names[each]).second)
      io::reject(file.name, fmt::format("has no name of its own for the target in {}. Give it one in the header",
                                        table.describe(table.targets[each])));
  }
  return names;
}

/// Records the label or the targets, which --new-classifier may have changed.
void record_labels(const Table& table, bool records_places, ColumnSpec& spec) {
  const Columns labels = label_columns(table);
  if (!table.names.empty()) spec.label = labels.size() == 1 ? table.names[labels[0]] : "";
  if (!records_places) return;
  spec.label_index = std::ranges::count_if(table.features, [&](std::int32_t each) { return each < labels[0]; });
  spec.width = table.width;
  spec.feature_places = table.features;
  spec.target_places = labels;
}

/// The first table fixes the columns of the later ones, and those that the weights will store.
void record_columns(OpenContext& context, const io::FileRange& file, const Table& table) {
  InputSpec& spec = context.resolved_spec;
  const Columns labels = label_columns(table);
  const bool is_new = !spec.columns;
  if (is_new) {
    spec.columns = {.count = std::ssize(table.features),
                    .label_index = std::ranges::count_if(
                        table.features, [&](std::int32_t each) { return labels.empty() || each < labels[0]; })};
    for (const std::int32_t column : table.names.empty() ? Columns() : table.features)
      spec.columns->features.push_back(table.names[column]);
  }
  if (context.options.is_for_prediction) return;
  const bool is_chosen =
      !table.targets.empty() || !context.options.input_columns.empty() || !context.options.target_columns.empty();
  record_labels(table, is_chosen || spec.columns->width > 0, *spec.columns);
  if (!table.targets.empty() && (is_new || spec.targets.names.empty()))
    spec.targets.names = names_of_targets(file, table);
}

std::string describe_columns(const Table& table) {
  std::vector<bool> is_used(table.width);
  for (const Columns& columns : {table.features, label_columns(table)}) {
    for (const std::int32_t column : columns) is_used[column] = true;
  }
  Columns left_out;
  for (std::int32_t column = 0; column < table.width; ++column) {
    if (!is_used[column]) left_out.push_back(column);
  }
  std::string text = fmt::format("the samples start in row {}", table.first_line);
  if (table.label) text += "; the label is " + table.describe(*table.label);
  if (!table.targets.empty())
    text +=
        (table.targets.size() == 1 ? "; the target is " : "; the targets are ") + list_columns(table, table.targets);
  return left_out.empty() ? text : text + "; left out: " + list_columns(table, left_out);
}

/// What the files of a split have below their headers that is not a sample.
class SkippedRowNotes {
 public:
  void add(const std::string& file, const Table& table, const SkippedRows& skipped) {
    if (table.units_line > 0 && files_with_units_++ == 0) units_ = fmt::format("row {} of {}", table.units_line, file);
    repeated_ += skipped.repeated;
    empty_ = skipped.line_of_empty_cells > 0 ? fmt::format("row {} of {}", skipped.line_of_empty_cells, file) : "";
  }

  void write(OpenContext& context) const {
    if (files_with_units_ > 0) {
      context.notes.push_back(fmt::format(
          "skipped as units: {}{}", units_,
          files_with_units_ > 1 ? fmt::format(", and such a row in {} more of the files", files_with_units_ - 1) : ""));
    }
    if (!context.options.is_for_prediction) return;
    if (repeated_ > 0) context.notes.push_back(fmt::format("rows skipped as copies of the header: {}", repeated_));
    if (!empty_.empty())
      context.notes.push_back(fmt::format("not predicted: the empty cells from {} to its end", empty_));
  }

 private:
  std::string units_;
  std::string empty_;
  std::int64_t files_with_units_ = 0;
  std::int64_t repeated_ = 0;
};

Table columns_of_table(const OpenContext& context, const io::FileRange& file) {
  const InputSpec& spec = context.resolved_spec;
  if (!spec.columns) return find_columns(file, context.options, context.weights_spec);
  // The flags describe the first table. Later ones follow it.
  DataOptions options = context.options;
  if (context.has_read_table && !options.is_for_prediction) {
    options.input_columns.clear();
    options.target_columns.clear();
    if (spec.columns->width > 0) options.label_column.clear();
  }
  const std::string origin = context.weights_spec.columns ? context.weights_spec.origin
                             : options.is_for_prediction  ? "the first file"
                                                          : "the first training file";
  return find_columns_like(file, options, {*spec.columns, spec.targets.names, origin});
}

}  // namespace

std::optional<Samples> open_tables(OpenContext& context, const Split& split) {
  const bool predicts = context.options.is_for_prediction;
  std::vector<Samples> pieces;
  SkippedRowNotes notes;
  for (const Entry& entry : split.files) {
    const io::FileRange file = io::open_file_range(context.path_of(entry));
    Table table = context.group.from_rank_0([&] {
      Table found = columns_of_table(context, file);
      if (is_read_by_position(context, found)) require_plausible_positions(context, file, found);
      return found;
    });
    if (!predicts && label_columns(table).empty()) {
      if (pieces.empty()) return std::nullopt;
      io::reject(file.name, fmt::format("has no {}, as the files before it have. Add {}, or move it away",
                                        context.task == Task::regression ? "targets" : "label column",
                                        context.task == Task::regression ? "them" : "one"));
    }
    if (!predicts) settle_task(context, file, table);
    const bool is_first = !std::exchange(context.has_read_table, true);
    if (is_first) record_columns(context, file, table);
    if (predicts) {
      table.label.reset();
      table.targets.clear();
    }
    if (is_first) context.notes.push_back(describe_columns(table));
    if (is_first && !table.names.empty() && is_read_by_position(context, table)) {
      context.warnings.push_back(fmt::format(
          "{} has no names for its inputs, so it reads those of {} in their order: {}. --inputs gives another",
          context.weights_spec.origin, file.name, list_columns(table, table.features)));
    }
    SkippedRows skipped;
    pieces.push_back(read_table(context, file, table, skipped));
    if (predicts && skipped.line_of_empty_cells > 0 && pieces.size() < split.files.size())
      reject_empty_cells(file.name, table, skipped.line_of_empty_cells);
    notes.add(entry.name(), table, skipped);
  }
  notes.write(context);
  Samples samples = concatenate(std::move(pieces));
  const ColumnSpec& columns = context.resolved_spec.columns.value();
  samples.are_pixels = are_names_of_pixels(columns.features);
  samples.label_name = columns.label;
  return samples;
}

}  // namespace ringfuse::data
