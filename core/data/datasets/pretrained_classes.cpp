#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/pretrained_classes.hpp>
#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/unicode.hpp>

namespace ringfuse::data {
namespace {

constexpr std::size_t imagenet_class_count = 1000;

bool is_all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_wordnet_id(std::string_view name) {
  return name.size() == 9 && name[0] == 'n' && is_all_digits(name.substr(1));
}

/// In their usual order, which is that of their WordNet ids.
bool are_imagenet_classes(const std::vector<std::string>& names) {
  return names.size() == imagenet_class_count && names.front().starts_with("tench") &&
         names.back().starts_with("toilet");
}

/// Finds the classes that a label may mean, by the closest spelling that gives any.
class ClassIndex {
 public:
  ClassIndex(const std::vector<std::string>& names, bool has_synonyms) {
    for (std::int32_t id = 0; id < std::ssize(names); ++id) {
      exact_[names[id]].insert(id);
      folded_[io::folded(names[id])].insert(id);
      if (!has_synonyms) continue;
      synonyms_[loose_spelling(names[id])].insert(id);
      for (const std::string& synonym : io::split(names[id], ',')) synonyms_[loose_spelling(synonym)].insert(id);
    }
  }

  void add(const std::string& name, std::int32_t id) { exact_[name].insert(id); }

  std::set<std::int32_t> find(const std::string& label) const {
    if (exact_.contains(label)) return exact_.at(label);
    if (folded_.contains(io::folded(label))) return folded_.at(io::folded(label));
    const std::string key = loose_spelling(label);
    return synonyms_.contains(key) ? synonyms_.at(key) : std::set<std::int32_t>();
  }

 private:
  /// Folders often have underscores for spaces.
  static std::string loose_spelling(std::string name) {
    std::ranges::replace(name, '_', ' ');
    return io::folded(name);
  }

  using Index = std::map<std::string, std::set<std::int32_t>>;
  Index exact_;
  Index folded_;
  Index synonyms_;
};

void number_by_index(Samples& samples, const ClassIndex& index, const Classes& classes) {
  Labels& labels = samples.labels;
  std::vector<std::set<std::int32_t>> found;
  found.reserve(labels.names.size());
  for (const std::string& name : labels.names) found.push_back(index.find(name));
  for (std::int64_t sample = 0; !found.empty() && sample < std::ssize(labels.numbers); ++sample) {
    std::int32_t& label = labels.numbers[sample];
    const std::set<std::int32_t>& ids = found[label];
    if (ids.size() != 1) {
      const std::string& name = labels.names[label];
      io::reject(
          samples.label_location(sample),
          fmt::format("has the class {}, which {} of {}{}. To use that classifier, pass --class-names FILE, with your "
                      "name for each of its {} classes on a line, in its order{}. For classes of your own, train with "
                      "--new-classifier",
                      io::quoted(name), ids.empty() ? "is not a class" : "names several classes", classes.origin,
                      ids.empty() ? fmt::format(", whose first is {}", io::quoted(classes.names.front()))
                                  : fmt::format(", such as {} and {}", *ids.begin(), *ids.rbegin()),
                      classes.names.size(), is_wordnet_id(name) ? " (for ImageNet, all WordNet ids, sorted)" : ""));
    }
    label = *ids.begin();
  }
  labels.names.clear();
}

}  // namespace

void match_pretrained_classes(StoredSplits& stored, Classes& classes, bool is_for_training) {
  const bool is_imagenet = are_imagenet_classes(classes.names);
  if (classes.are_listed || classes.names.empty() || std::ranges::any_of(classes.names, is_all_digits) ||
      (classes.weights != InputSpec::Source::foreign && !is_imagenet))
    return;
  const std::vector<std::string>& given = stored.first().labels.names;
  if (given.empty()) {
    classes.are_listed = !is_for_training;  // Numbers are ids, but training may give them another meaning.
    return;
  }
  if (std::ranges::all_of(given, is_all_digits)) return classes.names.clear();

  ClassIndex index(classes.names, is_imagenet);
  if (is_imagenet && given.size() == imagenet_class_count && std::ranges::all_of(given, is_wordnet_id)) {
    std::int32_t id = 0;
    for (const std::string& name : std::set(given.begin(), given.end())) index.add(name, id++);
  }
  for (std::optional<Samples>* split : {&stored.training, &stored.held_out}) {
    if (*split) number_by_index(**split, index, classes);
  }
  classes.are_listed = true;
}

}  // namespace ringfuse::data
