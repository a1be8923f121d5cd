#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/column_order.hpp>
#include <ringfuse/core/data/formats/table_columns.hpp>
#include <ringfuse/core/data/formats/table_matching.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/unicode.hpp>

namespace ringfuse::data {
namespace {

template <class Value>
bool are_same_set(const std::vector<Value>& some, const std::vector<Value>& others) {
  return std::multiset(some.begin(), some.end()) == std::multiset(others.begin(), others.end());
}

/// Hands out each of a header's columns once: by its exact name, or else in any letter case and spacing, unless that
/// exact name is `wanted` too. Columns of one name keep their order.
class ColumnsByName {
 public:
  ColumnsByName(const Table& table, const std::set<std::string>& wanted, const Columns& left_out)
      : width_(table.width), taken_(left_out.begin(), left_out.end()) {
    for (std::int32_t column = 0; column < table.width; ++column) {
      exactly_.emplace(table.names[column], column);
      if (!wanted.contains(table.names[column])) loosely_.emplace(io::folded(table.names[column]), column);
    }
  }

  bool has_exactly(const std::string& name) const { return exactly_.contains(name); }

  std::optional<std::int32_t> take(const std::string& name) {
    auto& named = has_exactly(name) ? exactly_ : loosely_;
    const std::string key = &named == &exactly_ ? name : io::folded(name);
    for (auto found = named.lower_bound(key); found != named.end() && found->first == key; found = named.erase(found)) {
      if (taken_.insert(found->second).second) return found->second;
    }
    return std::nullopt;
  }

  Columns rest() const {
    Columns others;
    for (std::int32_t column = 0; column < width_; ++column) {
      if (!taken_.contains(column)) others.push_back(column);
    }
    return others;
  }

 private:
  std::int32_t width_;
  std::multimap<std::string, std::int32_t> exactly_;
  std::multimap<std::string, std::int32_t> loosely_;
  std::set<std::int32_t> taken_;
};

class ColumnMatcher {
 public:
  ColumnMatcher(const io::FileRange& file, DataOptions options, const KnownColumns& known)
      : file_(file),
        options_(std::move(options)),
        known_(known),
        wanted_(known.columns),
        stated_inputs_(options_.input_columns) {
    if ((!known.targets.empty() || wanted_.width > 0) && !options_.label_column.empty()) {
      options_.target_columns = {std::exchange(options_.label_column, {})};
      targets_flag_ = "--label-column";
    }
    // Flags that repeat the known names need no such columns in this file.
    if (are_same_set(options_.input_columns, wanted_.features)) options_.input_columns.clear();
    if (are_same_set(options_.target_columns, known.targets.empty() ? std::vector{wanted_.label} : known.targets))
      options_.target_columns.clear();
  }

  Table match() && {
    read_header();
    if (table_.names.empty() && !options_.has_header.has_value() && starts_with_known_names()) {
      options_.has_header = true;
      read_header();
    }
    // One file may count its pixels from 0, and the other from 1.
    const auto has = [&](const std::string& name) { return std::ranges::count(table_.names, name) > 0; };
    const bool counts_otherwise = are_names_of_pixels(wanted_.features) && are_names_of_pixels(table_.names) &&
                                  !(has(wanted_.features.front()) && has(wanted_.features.back()));
    if (!wanted_.features.empty() && !table_.names.empty() && !counts_otherwise) {
      match_by_name();
    } else {
      if (options_.is_for_prediction && options_.input_columns.empty() && table_.width == wanted_.count)
        require_one_order(file_.name, wanted_, known_.origin);
      if (!match_by_place()) match_by_order();
    }
    if (!options_.is_for_prediction && are_labels_blank()) {
      table_.label.reset();
      table_.targets.clear();
    }
    return std::move(table_);
  }

 private:
  void read_header() {
    std::optional<Table> single = options_.is_for_prediction ? read_single_column(file_, options_) : std::nullopt;
    // Above several inputs, a single name that is not one of theirs is a title.
    if (single && wanted_.count > 1 &&
        (single->names.empty() || std::ranges::count(wanted_.features, io::folded(single->names[0]), io::folded) == 0))
      single.reset();
    // A row of units may follow the header, which is the row with a known name.
    const bool needs_no_label = options_.is_for_prediction || (wanted_.label.empty() && wanted_.width > 0);
    const std::string& name = needs_no_label && !wanted_.features.empty() ? wanted_.features[0] : wanted_.label;
    table_ = single ? *single : read_table_header(file_, options_, name);
  }

  /// Names may be numbers, such as wavelengths, and without a label's name beside them they look like a sample.
  bool starts_with_known_names() const {
    bool has_all = false;
    for_each_sample(file_, table_, [&](const io::CsvReader& row) {
      const std::set<std::string_view> cells(row.cells().begin(), row.cells().end());
      has_all = std::ranges::all_of(wanted_.features, [&](const std::string& name) { return cells.contains(name); });
      return !has_all &&
             std::ranges::none_of(cells, [](std::string_view cell) { return value_of_cell(cell).has_value(); });
    });
    return has_all && !wanted_.features.empty();
  }

  void match_by_name() {
    std::set<std::string> wanted_names(wanted_.features.begin(), wanted_.features.end());
    wanted_names.insert(known_.targets.begin(), known_.targets.end());
    wanted_names.insert(wanted_.label);
    ColumnsByName named(table_, wanted_names, left_out_namesakes());
    const std::string& stated = options_.label_column;
    const bool is_renamed = named.has_exactly(stated) && !io::to_number(stated);
    const bool takes_label =
        known_.targets.empty() && options_.target_columns.empty() && (is_renamed || wanted_.target_places.size() <= 1);
    for (std::int64_t position = 0; position <= wanted_.count; ++position) {
      if (position == wanted_.label_index && takes_label)
        table_.label = named.take(is_renamed ? stated : wanted_.label);
      if (position == wanted_.count) break;
      const std::optional<std::int32_t> column = named.take(wanted_.features[position]);
      if (!column) {
        io::reject(file_.name,
                   fmt::format("has no column {}{}, but that is an input of {}. Add it, or rename a column to that",
                               io::quoted(wanted_.features[position]), table_.label ? " beside its label" : "",
                               known_.origin));
      }
      table_.features.push_back(*column);
    }
    if (is_renamed && takes_label && !table_.label) {
      io::reject(file_.name,
                 fmt::format("has {} as an input of {}, so it cannot be the label. Leave --label-column out",
                             io::quoted(stated), known_.origin));
    }
    if (!known_.targets.empty()) take_targets(named);
    require_no_namesakes(named.rest(), wanted_names);
    apply_flags();
    if (known_.targets.empty() && table_.targets.empty() && !table_.label && !options_.is_for_prediction)
      table_.label = label_by_name(file_, table_, named.rest());
  }

  /// The columns that --ignore-columns gives by number.
  Columns ignored_places() const {
    Columns places;
    for (const std::string& stated : options_.ignored_columns) {
      const double number = io::to_number(stated).value_or(0);
      if (number >= 1 && number <= table_.width) places.push_back(static_cast<std::int32_t>(number) - 1);
    }
    return places;
  }

  /// The columns that share their name with another, and that a flag leaves out, or training did in such a table.
  Columns left_out_namesakes() const {
    Columns left_out = ignored_places();
    const auto name_at = [&](std::int32_t place) -> const std::string& { return table_.names[place]; };
    if (left_out.empty() && table_.width == wanted_.width &&
        std::ranges::equal(wanted_.feature_places, wanted_.features, {}, name_at)) {
      std::set<std::int32_t> used(wanted_.feature_places.begin(), wanted_.feature_places.end());
      used.insert(wanted_.target_places.begin(), wanted_.target_places.end());
      for (std::int32_t column = 0; column < table_.width; ++column) {
        if (!used.contains(column)) left_out.push_back(column);
      }
    }
    std::multiset<std::string> names;
    for (const std::string& name : table_.names) names.insert(io::folded(name));
    std::erase_if(left_out, [&](std::int32_t column) { return names.count(io::folded(name_at(column))) < 2; });
    return left_out;
  }

  /// Throws if a column that was not taken has the name of one that was, and matches as well.
  void require_no_namesakes(const Columns& rest, const std::set<std::string>& wanted_names) const {
    const auto key_of = [&](std::int32_t column) {
      const std::string& name = table_.names[column];
      return wanted_names.contains(name) ? std::pair(true, name) : std::pair(false, io::folded(name));
    };
    std::map<std::pair<bool, std::string>, std::int32_t> taken;
    for (const std::int32_t column : table_.features) taken.emplace(key_of(column), column);
    if (!options_.is_for_prediction) {
      for (const std::int32_t column : table_.label ? Columns{*table_.label} : table_.targets)
        taken.emplace(key_of(column), column);
    }
    for (const std::int32_t column : rest) {
      const auto first = taken.find(key_of(column));
      if (first == taken.end() || table_.names[column].empty()) continue;
      io::reject(file_.name,
                 fmt::format("has {} and {}, and either could be that of {}. Rename one, or give its number "
                             "to --ignore-columns",
                             table_.describe(first->second), table_.describe(column), known_.origin));
    }
  }

  void take_targets(ColumnsByName& named) {
    const std::string* lacking = nullptr;
    for (const std::string& name : known_.targets) {
      if (const std::optional<std::int32_t> column = named.take(name)) {
        table_.targets.push_back(*column);
      } else if (lacking == nullptr) {
        lacking = &name;
      }
    }
    if (lacking == nullptr || table_.targets.empty() || options_.is_for_prediction) return;
    io::reject(file_.name,
               fmt::format("has no column {}, but that is a target of {}. Add it, with blanks if it is unknown",
                           io::quoted(*lacking), known_.origin));
  }

  /// The columns that a flag gives, where "first" and "last" are the ends of the data, as in training.
  Columns columns_of(const std::vector<std::string>& stated, std::string_view flag) const {
    Table whole = table_;
    DataOptions plain;
    plain.ignored_columns = options_.ignored_columns;
    whole.features.clear();
    whole.targets.clear();
    whole.label.reset();
    const auto is_an_end = [](const std::string& name) { return name == "first" || name == "last"; };
    if (std::ranges::none_of(stated, is_an_end)) return stated_columns(file_, whole, stated, flag);
    plain.target_columns = stated;
    if (stated != stated_inputs_) plain.input_columns = stated_inputs_;
    list_features(file_, plain, whole);
    return whole.targets;
  }

  /// --inputs must agree with the known columns, and so must --targets unless the task is still open.
  void apply_flags() {
    const auto require_same = [&](const std::vector<std::string>& stated, const Columns& found, std::string_view flag,
                                  std::string_view remedy) {
      if (stated.empty() || are_same_set(columns_of(stated, flag), found)) return;
      throw InputError(fmt::format("{} gives other columns of {} than {} was trained with. Leave it out{}", flag,
                                   file_.name, known_.origin, remedy));
    };
    require_same(options_.input_columns, table_.features, "--inputs", "");
    if (!known_.targets.empty())
      return require_same(options_.target_columns, table_.targets, targets_flag_, ", or train with --new-classifier");
    if (options_.target_columns.empty()) return;
    table_.label.reset();
    table_.targets = columns_of(options_.target_columns, targets_flag_);
    require_distinct_roles(file_, table_);
  }

  /// Matches a table that has the training table's columns, or those without its targets. Returns false for any other.
  bool match_by_place() {
    const Columns& targets = wanted_.target_places;
    // Tuning on arrays may have changed the targets since.
    if (wanted_.width == 0 || (!known_.targets.empty() && targets.size() != known_.targets.size())) return false;
    if (table_.width == wanted_.width) {
      const bool are_named_anew =
          !table_.names.empty() && !(options_.input_columns.empty() && options_.target_columns.empty());
      const bool are_placed_anew =
          !options_.input_columns.empty() && columns_of(options_.input_columns, "--inputs") != wanted_.feature_places;
      const Columns ignored = ignored_places();
      if (are_named_anew || are_placed_anew ||
          std::ranges::find_first_of(ignored, wanted_.feature_places) != ignored.end())
        return false;
      table_.features = wanted_.feature_places;
      if (!known_.targets.empty()) table_.targets = targets;
      if (known_.targets.empty() && targets.size() == 1) table_.label = targets[0];
      apply_flags();
      return true;
    }
    // A table that is this wide may instead lack the columns that training left out.
    const bool is_ambiguous = table_.width == wanted_.count + std::ssize(targets);
    if (table_.width != wanted_.width - std::ssize(targets) || is_ambiguous || !options_.input_columns.empty())
      return false;
    for (const std::int32_t place : wanted_.feature_places) {
      const auto removed = std::ranges::count_if(targets, [&](std::int32_t target) { return target < place; });
      table_.features.push_back(place - static_cast<std::int32_t>(removed));
    }
    return true;
  }

  /// Takes the columns of data in their order, or in that of --inputs.
  void match_by_order() {
    if (options_.input_columns.empty() && !std::ranges::is_sorted(wanted_.feature_places)) reject_order();
    if (options_.is_for_prediction && table_.names.empty() && table_.width == wanted_.count &&
        options_.input_columns.empty() && options_.ignored_columns.empty()) {
      table_.features.resize(table_.width);
      return std::iota(table_.features.begin(), table_.features.end(), 0);
    }
    DataOptions by_position = options_;
    if (options_.input_columns.empty()) by_position.label_column.clear();
    list_features(file_, by_position, table_);
    if (!table_.label && table_.targets.empty() && known_.targets.size() <= 1) take_label_by_position();
    if (!known_.targets.empty() && table_.label) table_.targets = {*std::exchange(table_.label, {})};
    const bool has_all_targets =
        known_.targets.empty() || table_.targets.empty() || table_.targets.size() == known_.targets.size();
    if (std::ssize(table_.features) == wanted_.count && (has_all_targets || options_.is_for_prediction)) return;
    io::reject(file_.name,
               fmt::format("has {} columns of data, but {} has {} and {}. Use files of one data set{}",
                           table_.features.size() + table_.targets.size() + (table_.label ? 1 : 0), known_.origin,
                           wanted_.count,
                           known_.targets.empty() ? "a label" : fmt::format("{} to predict", known_.targets.size()),
                           known_.targets.empty() ? "" : ", or give the columns with --inputs and --targets"));
  }

  void take_label_by_position() {
    if (!options_.input_columns.empty()) return;
    // A blank column counts as left out, but it is a missing input unless it stands where the label does.
    const bool has_blank_input = options_.is_for_prediction && table_.names.empty() &&
                                 options_.ignored_columns.empty() && table_.width == wanted_.count + 1 &&
                                 std::ssize(table_.features) == wanted_.count && table_.features[0] == 0;
    if (has_blank_input) {
      table_.features.resize(table_.width);
      std::iota(table_.features.begin(), table_.features.end(), 0);
    }
    if (std::ssize(table_.features) != wanted_.count + 1) return;
    // Training left columns out by --inputs, so the spare one need not be the label.
    if (wanted_.width > wanted_.count + 1 && table_.width > wanted_.count + 1 && table_.width < wanted_.width)
      reject_order();
    table_.label = table_.features[wanted_.label_index];
    std::erase(table_.features, *table_.label);
  }

  [[noreturn]] void reject_order() const {
    io::reject(file_.name,
               fmt::format("has {} columns, where the table of {} had {}, and they cannot be matched by name. "
                           "Give them by number, with --inputs and --targets",
                           table_.width, known_.origin, wanted_.width));
  }

  /// Whether the table has columns for the label or the targets, but nothing in them.
  bool are_labels_blank() const {
    const Columns columns = table_.label ? Columns{*table_.label} : table_.targets;
    const auto lacks_numbers = [&](std::int32_t column) {
      return std::ranges::binary_search(table_.text_columns, column);
    };
    if (columns.empty() || !std::ranges::all_of(columns, lacks_numbers)) return false;
    bool are_blank = true;
    for_each_sample(file_, table_, [&](const io::CsvReader& row) {
      are_blank = std::ranges::all_of(columns, [&](std::int32_t column) {
        return known_.targets.empty() ? row.cell(column).empty() : is_missing_target(row.cell(column));
      });
      return are_blank;
    });
    return are_blank;
  }

  const io::FileRange& file_;
  DataOptions options_;
  const KnownColumns& known_;
  const ColumnSpec& wanted_;
  std::vector<std::string> stated_inputs_;
  std::string_view targets_flag_ = "--targets";
  Table table_;
};

}  // namespace

Table find_columns_like(const io::FileRange& file, const DataOptions& options, const KnownColumns& known) {
  return ColumnMatcher(file, options, known).match();
}

}  // namespace ringfuse::data
