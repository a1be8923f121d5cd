#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/classes.hpp>
#include <ringfuse/core/data/formats/table_cells.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/unicode.hpp>

namespace ringfuse::data {
namespace {

using Names = std::vector<std::string>;
using Source = InputSpec::Source;

constexpr const char* class_names_advice = "pass --class-names FILE, with a line for each class in the model's order";

/// -1 unless the name is a number, as "7" and "007" are.
std::int64_t number_in(const std::string& name) {
  const bool is_number = !name.empty() && name.size() < 16 && name.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? std::stoll(name) : -1;
}

bool is_number(const std::string& name) { return number_in(name) >= 0; }
std::string exact_spelling(const std::string& name) { return name; }
std::string canonical_spelling(const std::string& name) { return io::canonical(name); }
std::string folded_spelling(const std::string& name) {
  return is_number(name) ? std::to_string(number_in(name)) : io::folded(name);
}

std::string location_of_class(const Samples& samples, std::int64_t number) {
  const auto found = std::ranges::find(samples.labels.numbers, number);
  return samples.label_location(found == samples.labels.numbers.end() ? 0 : found - samples.labels.numbers.begin());
}

/// Spellings that look the same are one class. Whether "Cat" is "cat" is for the user to say: "A" is not "a".
Names distinct_names(const Samples& samples) {
  const Names& all = samples.labels.names;
  std::map<std::string, std::int64_t> seen;
  Names names;
  for (std::int64_t number = 0; number < std::ssize(all); ++number) {
    const std::string& name = all[number];
    if (samples.storage != Samples::Storage::image_files && io::means_missing(name) &&
        !io::is_among(io::lower_case(name), {"none", "-"})) {
      io::reject(location_of_class(samples, number),
                 fmt::format("has the label {}, which usually stands for a missing one. Correct "
                             "it or leave it out; or, if it is a class, {}",
                             io::quoted(name), class_names_advice));
    }
    const auto [other, is_new] = seen.emplace(folded_spelling(name), number);
    if (is_new) names.push_back(name);
    if (canonical_spelling(all[other->second]) == canonical_spelling(name)) continue;
    throw InputError(fmt::format("{} has the class {}, and {} has {}. If they are one class, spell it alike; or {}",
                                 location_of_class(samples, other->second), io::quoted(all[other->second]),
                                 location_of_class(samples, number), io::quoted(name), class_names_advice));
  }
  if (std::ranges::all_of(names, is_number)) std::ranges::sort(names, {}, number_in);
  return names;
}

/// Whether the names count up from 0, as "class_00", "class_01" and so on.
bool are_numbered_in_order(const Names& names) {
  const std::string stem = names[0].substr(0, names[0].find_last_not_of("0123456789") + 1);
  std::int64_t next = 0;
  return std::ranges::all_of(names, [&](const std::string& name) {
    return name.starts_with(stem) && number_in(name.substr(stem.size())) == next++;
  });
}

/// Chooses class names for a model that has none. The result is empty if the labels' names are the class numbers.
Names names_for(const Samples& samples, const Classes& classes, bool is_for_training) {
  Names names = distinct_names(samples);
  if (classes.weights == Source::none) return names;
  Names sorted = names;
  std::ranges::sort(sorted);
  const bool could_be_numbers = std::ranges::all_of(names, is_number) && number_in(names.back()) < classes.count;
  const bool is_foreign = classes.weights == Source::foreign;
  if (could_be_numbers && !is_foreign) return {};
  if (!is_foreign && std::ssize(names) == classes.count && are_numbered_in_order(sorted)) return sorted;
  if (is_for_training || std::ssize(names) > classes.count) return sorted;
  // torchvision sorts folders as text, which puts 10 before 2.
  if (is_foreign && std::ssize(names) == classes.count && (sorted == names || !could_be_numbers)) return sorted;
  const std::size_t digits = std::to_string(classes.count - 1).size();
  if (could_be_numbers && std::ranges::all_of(names, [&](const std::string& name) { return name.size() >= digits; }))
    return {};
  throw InputError(
      fmt::format("{} has the class {}, but {} does not say which of its {} classes that is. To say it, {}",
                  location_of_class(samples, 0), io::quoted(samples.labels.names[0]), classes.origin, classes.count,
                  class_names_advice));
}

/// The index in `known` of each name; -1 if it matches none, or several.
std::vector<std::int64_t> match(const Names& names, const Names& known) {
  std::vector<std::int64_t> found(names.size(), -1);
  for (const auto spelling : {exact_spelling, canonical_spelling, folded_spelling}) {
    if (std::ranges::count(found, -1) == 0) break;
    std::multimap<std::string, std::int64_t> numbers;
    for (const std::string& name : known) numbers.emplace(spelling(name), std::ssize(numbers));
    for (std::size_t each = 0; each < names.size(); ++each) {
      if (const std::string key = spelling(names[each]); found[each] < 0 && numbers.count(key) == 1)
        found[each] = numbers.find(key)->second;
    }
  }
  return found;
}

void renumber(Samples& samples, const Classes& classes, bool are_from_training_split) {
  Labels& labels = samples.labels;
  if (labels.names.empty() && std::ranges::none_of(classes.names, is_number)) {
    if (classes.names.empty() || classes.are_listed) return;
    io::reject(samples.label_location(0),
               fmt::format("has a number as its label, but {} has names. Label them alike; or {}, as a name or as its "
                           "number here",
                           are_from_training_split ? "the training split" : classes.origin, class_names_advice));
  }
  if (labels.names.empty()) {
    const std::int32_t largest = std::ranges::max(labels.numbers);
    for (std::int32_t number = 0; number <= largest; ++number) labels.names.push_back(std::to_string(number));
  }
  std::vector<std::int64_t> numbers = match(labels.names, classes.names);
  if (classes.names.empty()) std::ranges::transform(labels.names, numbers.begin(), number_in);
  for (std::int64_t sample = 0; sample < samples.size(); ++sample) {
    std::int32_t& label = labels.numbers[sample];
    if (numbers[label] < 0 || numbers[label] >= max_classes) {
      io::reject(
          samples.label_location(sample),
          fmt::format("has the class {}, which {} does not have. {}", io::quoted(labels.names[label]),
                      classes.origin.empty() || are_from_training_split ? "the training split" : classes.origin,
                      classes.names.empty() ? fmt::format("Its classes have only numbers: {}", class_names_advice)
                      : classes.weights == Source::none ? "Use the same classes throughout"
                                                        : "Use that run's classes, or train with --new-classifier"));
    }
    label = static_cast<std::int32_t>(numbers[label]);
  }
  labels.names = classes.names;
}

/// Names the classes after labels such as 2007, 2008 and 2009, which would leave outputs unused. The result is empty
/// for labels that count from 0 or 1, even with a gap or a stray one.
Names names_of_numbers(const Samples& samples) {
  const std::set<std::int32_t> used(samples.labels.numbers.begin(), samples.labels.numbers.end());
  if (used.empty() || *used.rbegin() <= std::ssize(used)) return {};
  if (used.size() > 2 && *std::next(used.rbegin()) < std::ssize(used)) return {};
  Names names;
  for (const std::int32_t label : used) names.push_back(std::to_string(label));
  return names;
}

/// One more than the largest label, if the labels look like the numbers of classes.
std::int64_t count_classes(const Samples& samples, bool are_stated) {
  const std::vector<std::int32_t>& labels = samples.labels.numbers;
  const auto [least, largest] = std::ranges::minmax(labels);
  const std::int64_t classes = std::int64_t{largest} + 1;
  std::vector<bool> is_used(classes);
  for (const std::int32_t label : labels) is_used[label] = true;
  const std::int64_t used = std::count(is_used.begin(), is_used.end(), true);
  constexpr std::int64_t gaps_in_a_small_subset = 16;
  constexpr std::int64_t usual_classes = 32;
  const bool are_called_classes =
      is_name_of_label(samples.label_name) && io::lower_case(samples.label_name) != "target";
  const bool are_sparse = samples.size() < 10 * used;
  const bool are_of_a_format =
      samples.storage == Samples::Storage::image_files || (samples.are_pixels && samples.format != "CSV");
  const bool are_many =
      used > usual_classes && (samples.are_features ? !are_called_classes || are_sparse
                                                    : !are_called_classes && are_sparse && !are_of_a_format);
  if (!are_stated && (are_many || least > gaps_in_a_small_subset)) {
    io::reject(
        location_of_class(samples, largest),
        fmt::format(
            "has the label {}, among {} different ones from {} up, which look like a "
            "measurement. {}. If each is a class, pass --task classification, or --classes {} to keep their numbers",
            largest, used, least,
            samples.storage == Samples::Storage::image_files ? "Group them into classes"
                                                             : "Pass --task regression to predict it",
            classes));
  }
  if (classes - used <= std::max(used, gaps_in_a_small_subset)) return classes;
  io::reject(
      location_of_class(samples, largest),
      fmt::format("has the label {}, which looks out of range: only {} different labels occur. Correct it, or pass "
                  "--classes {} if it is correct",
                  largest, used, classes));
}

void check_labels(const Samples& samples, const Classes& classes) {
  const std::int32_t largest = std::ranges::max(samples.labels.numbers);
  if (largest < classes.count) return;
  io::reject(
      location_of_class(samples, largest),
      fmt::format("has the label {}, which is out of range for the {} classes (0 to {}) of {}. Correct the label, or "
                  "use a model with more classes",
                  largest, classes.count, classes.count - 1, classes.origin));
}

}  // namespace

Classes resolve_classes(StoredSplits& stored, Classes classes, bool is_for_training) {
  // If the weights know the classes, evaluation opens a training split only for its columns or its values.
  const bool needs_training =
      is_for_training || !stored.held_out || classes.weights == Source::none || classes.weights == Source::foreign;
  const Samples& first = needs_training ? stored.first() : stored.held_out.value();
  // Training may give the outputs another meaning.
  if (is_for_training && first.labels.names.empty() && !classes.are_listed &&
      std::ranges::none_of(classes.names, is_number))
    classes.names.clear();
  const bool takes_names =
      classes.names.empty() && (!first.labels.names.empty() || (classes.are_stated && classes.count == 0));
  if (takes_names)
    classes.names = first.labels.names.empty() ? names_of_numbers(first) : names_for(first, classes, is_for_training);
  if (classes.count > 0 && std::ssize(classes.names) > classes.count) {
    throw InputError(fmt::format("{} classes are named, but there are {} in {}. Use a model with that many",
                                 classes.names.size(), classes.count, classes.origin));
  }
  if (first.labels.numbers.empty()) return classes;
  if (stored.training && needs_training) renumber(*stored.training, classes, takes_names);
  if (stored.held_out) renumber(*stored.held_out, classes, takes_names && stored.training);
  if (classes.count == 0) {
    classes.count = classes.names.empty() ? count_classes(first, classes.are_stated) : std::ssize(classes.names);
    classes.origin = "the training labels (see --classes)";
  }
  if (stored.training && (is_for_training || !stored.held_out)) check_labels(*stored.training, classes);
  if (stored.held_out) check_labels(*stored.held_out, classes);
  return classes;
}

std::vector<std::string> read_class_names(const std::string& path) {
  constexpr std::int64_t max_bytes = 64 << 20;
  const io::FileRange file = io::open_file_range(path);
  const std::string text = file.text(0, max_bytes + 1);
  if (file.size > max_bytes || text.find('\0') != std::string::npos)
    io::reject(path, "is not UTF-8 text of up to 64 MiB. Give --class-names a file with a line for each class");
  Names names;
  std::set<std::string> seen;
  for (const std::string& line : io::split(io::trimmed(text), '\n')) {
    const std::string& name = names.emplace_back(io::canonical(io::trimmed(line)));
    if (name.empty() || !seen.insert(name).second || std::ssize(names) > max_classes) {
      io::reject(path + ":",
                 fmt::format("line {} {}. Give each class one line, up to a million", names.size(),
                             name.empty() ? "is empty" : "has " + io::quoted(name) + ", which is one too many"));
    }
  }
  return names;
}

}  // namespace ringfuse::data
