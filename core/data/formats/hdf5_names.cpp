#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/hdf5_names.hpp>
#include <ringfuse/core/data/formats/variable_spec.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

using DatasetList = std::vector<io::Hdf5Dataset>;

/// Those of the entry's split, by their names within it. Coordinates are left out.
DatasetList datasets_of(io::Hdf5Reader& file, const Entry& entry) {
  DatasetList found;
  for (io::Hdf5Dataset& each : file.list()) {
    const DatasetName name = divide_dataset_name(each.name);
    if (each.is_scale || (!entry.member.empty() && name.role != split_role_of({entry.member}))) continue;
    if (!entry.member.empty()) each.name = name.rest;
    found.push_back(std::move(each));
  }
  return found;
}

std::string list_datasets(const DatasetList& datasets) {
  constexpr std::size_t max_shown = 20;
  std::vector<std::string> shown;
  for (const io::Hdf5Dataset& each : std::span(datasets).first(std::min(datasets.size(), max_shown)))
    shown.push_back(fmt::format("{} {}", io::quoted(each.name), to_string(each.shape)));
  return fmt::format("{}{}", datasets.empty() ? "no datasets" : fmt::format("{}", fmt::join(shown, ", ")),
                     datasets.size() > max_shown ? " and more" : "");
}

/// The weights' datasets may be named in any order, or be replaced by others at their places.
std::vector<std::string> stated_or_known(const OpenContext& context, std::vector<std::string> stated,
                                         const std::vector<VariableSpec>& variables, std::string_view flag) {
  std::vector<std::string> known;
  known.reserve(variables.size());
  for (const VariableSpec& each : variables) known.push_back(each.name);
  for (std::string& name : stated) name.erase(0, name.find_first_not_of('/'));
  if (stated.empty() || std::ranges::is_permutation(stated, known)) return known;
  for (std::size_t each = 0; each < std::min(stated.size(), known.size()); ++each) {
    if (stated[each] == known[each] || std::ranges::count(known, stated[each]) == 0) continue;
    throw InputError(fmt::format("{} has {} at another place than {}, which has {}. Give them in that order", flag,
                                 io::quoted(stated[each]), context.weights_spec.origin, fmt::join(known, ",")));
  }
  return stated;
}

/// Fills in a side that has no names, if just one dataset could be meant.
void complete_names(DatasetNames& names, DatasetList datasets, bool needs_targets) {
  std::vector<std::string> taken = names.inputs;
  taken.insert(taken.end(), names.targets.begin(), names.targets.end());
  const auto is_taken = [&](const io::Hdf5Dataset& each) { return std::ranges::count(taken, each.name) > 0; };
  const auto hint_of = [](const io::Hdf5Dataset& each) { return content_hint_of({"", FileKind::hdf5, each.name}); };
  // Only datasets with as many samples as a named one, or else as the largest one, are candidates.
  auto anchor = std::ranges::find_if(datasets, is_taken);
  if (taken.empty())
    anchor =
        std::ranges::max_element(datasets, {}, [](const io::Hdf5Dataset& each) { return element_count(each.shape); });
  if (anchor == datasets.end()) return;
  std::erase_if(datasets, [&, samples = anchor->rows()](const io::Hdf5Dataset& each) {
    return is_taken(each) || each.shape.empty() || each.rows() != samples;
  });
  if (names.inputs.empty() && names.targets.empty() && needs_targets) {
    if (datasets.size() != 2) return;
    const auto is_labels = [&](std::size_t each) {
      const io::Hdf5Dataset& other = datasets[1 - each];
      return hint_of(other) != ContentHint::labels && other.shape.size() > 1 &&
             (hint_of(datasets[each]) == ContentHint::labels ||
              (datasets[each].shape.size() == 1 && datasets[each].type.is_text()));
    };
    if (is_labels(0) != is_labels(1))
      names = {{datasets[is_labels(0) ? 1 : 0].name}, {datasets[is_labels(0) ? 0 : 1].name}};
    return;
  }
  if (!needs_targets)
    std::erase_if(datasets, [&](const io::Hdf5Dataset& each) { return hint_of(each) == ContentHint::labels; });
  if (datasets.size() == 1) (names.inputs.empty() ? names.inputs : names.targets) = {datasets[0].name};
}

}  // namespace

DatasetNames choose_datasets(const OpenContext& context, const Entry& entry) {
  const DataOptions& options = context.options;
  const FieldSpec& known = known_variables(context);
  const bool needs_targets = !options.is_for_prediction;
  DatasetNames names{stated_or_known(context, options.input_columns, known.inputs, "--inputs")};
  if (needs_targets) {
    names.targets = stated_or_known(
        context, options.label_column.empty() ? options.target_columns : std::vector{options.label_column},
        known.targets, "--targets");
  }
  const auto is_complete = [&] { return !names.inputs.empty() && (!needs_targets || !names.targets.empty()); };
  if (is_complete()) return names;
  const std::string path = context.path_of(entry);
  const std::unique_ptr<io::Hdf5Reader> file = io::open_hdf5(path);
  for (const std::string& name : names.inputs) find_dataset(*file, path, entry, name, "--inputs");
  for (const std::string& name : names.targets) find_dataset(*file, path, entry, name, "--targets");
  const DatasetList datasets = datasets_of(*file, entry);
  complete_names(names, datasets, needs_targets);
  if (is_complete()) return names;
  io::reject(path, fmt::format("has {}. Name the datasets to read with --inputs{}", list_datasets(datasets),
                               needs_targets ? ", and those to predict with --targets" : ""));
}

io::Hdf5Dataset find_dataset(io::Hdf5Reader& file, const std::string& path, const Entry& entry, const std::string& name,
                             std::string_view flag) {
  std::optional<io::Hdf5Dataset> found = entry.member.empty() ? file.describe(name) : std::nullopt;
  if (found) return *found;
  // A file that has only x_test gives x too.
  DatasetList matches = file.list();
  std::erase_if(matches, [&](const io::Hdf5Dataset& each) {
    const auto [role, rest] = divide_dataset_name(each.name);
    return role == SplitRole::none || io::lower_case(rest) != io::lower_case(name);
  });
  // Case counts only if a split has several spellings, such as T and t.
  std::map<SplitRole, int> spellings;
  bool does_case_count = false;
  for (const io::Hdf5Dataset& each : matches) does_case_count |= ++spellings[divide_dataset_name(each.name).role] > 1;
  std::erase_if(matches, [&](const io::Hdf5Dataset& each) {
    const auto [role, rest] = divide_dataset_name(each.name);
    return (!entry.member.empty() && role != split_role_of({entry.member})) || (does_case_count && rest != name);
  });
  if (matches.size() == 1) found = file.describe(matches[0].name);
  if (found) return *found;
  io::reject(path, fmt::format("has no dataset {}{}, but {}. Name one of those with {}", io::quoted(name),
                               entry.member.empty() ? "" : " for its " + entry.member + " split",
                               list_datasets(datasets_of(file, entry)), flag));
}

}  // namespace ringfuse::data
