#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>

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

/// Hands out each of a header's columns once: by its exact name, or else in any letter case and spacing. Columns of one
/// name keep their order.
class ColumnsByName {
 public:
  explicit ColumnsByName(const Table& table) : width_(table.width) {
    for (std::int32_t column = 0; column < table.width; ++column) {
      exactly_.emplace(table.names[column], column);
      loosely_.emplace(io::folded(table.names[column]), column);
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
      : file_(file), options_(std::move(options)), known_(known), wanted_(known.columns) {
    if (!known.targets.empty() && !options_.label_column.empty())
      options_.target_columns = {std::exchange(options_.label_column, {})};
    // Flags that repeat the known names need no such columns in this file.
    if (are_same_set(options_.input_columns, wanted_.features)) options_.input_columns.clear();
    if (are_same_set(options_.target_columns, known.targets.empty() ? std::vector{wanted_.label} : known.targets))
      options_.target_columns.clear();
  }

  Table match() && {
    std::optional<Table> single;
    if (options_.is_for_prediction && wanted_.count == 1) single = read_single_column(file_, options_.has_header);
    const bool has_label_name = !wanted_.label.empty() || wanted_.width == 0 || wanted_.features.empty();
    table_ = single
                 ? *single
                 : read_table_header(file_, options_.has_header, has_label_name ? wanted_.label : wanted_.features[0]);
    // One file may count its pixels from 0, and the other from 1.
    const auto has = [&](const std::string& name) { return std::ranges::count(table_.names, name) > 0; };
    const bool counts_otherwise = are_names_of_pixels(wanted_.features) && are_names_of_pixels(table_.names) &&
                                  !(has(wanted_.features.front()) && has(wanted_.features.back()));
    if (!wanted_.features.empty() && !table_.names.empty() && !counts_otherwise) {
      match_by_name();
    } else if (!match_by_place()) {
      match_by_order();
    }
    if (!options_.is_for_prediction && are_labels_blank()) {
      table_.label.reset();
      table_.targets.clear();
    }
    return std::move(table_);
  }

 private:
  void match_by_name() {
    ColumnsByName named(table_);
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
    apply_flags();
    if (takes_label && !table_.label && !options_.is_for_prediction)
      table_.label = label_by_name(file_, table_, named.rest());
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
      return require_same(options_.target_columns, table_.targets, "--targets", ", or train with --new-classifier");
    if (options_.target_columns.empty()) return;
    table_.label.reset();
    table_.targets = columns_of(options_.target_columns, "--targets");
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
      if (are_named_anew || are_placed_anew) return false;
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
  Table table_;
};

}  // namespace

Table find_columns_like(const io::FileRange& file, const DataOptions& options, const KnownColumns& known) {
  return ColumnMatcher(file, options, known).match();
}

}  // namespace ringfuse::data
