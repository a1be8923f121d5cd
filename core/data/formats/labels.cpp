#include <algorithm>
#include <cmath>
#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/labels.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/unicode.hpp>

namespace ringfuse::data {

void Labels::sort_into(const std::vector<std::string>& sorted_names) {
  std::vector<std::int32_t> renumbered;
  renumbered.reserve(names.size());
  for (const std::string& name : names)
    renumbered.push_back(
        static_cast<std::int32_t>(std::ranges::lower_bound(sorted_names, name) - sorted_names.begin()));
  for (std::int32_t& number : numbers) number = renumbered[number];
  names = sorted_names;
}

std::int32_t to_label(double value, const SampleLocator& location, std::int64_t sample) {
  if (value >= 0 && value < max_classes && value == std::floor(value)) return static_cast<std::int32_t>(value);
  throw InputError(
      fmt::format("{} has the label {}. Number the classes with whole numbers from 0 to below {}; measurements in a "
                  "table or an array need --task regression",
                  location(sample), value, max_classes));
}

std::int32_t label_of_row(std::span<const double> row, const SampleLocator& location, std::int64_t sample) {
  if (row.size() == 1) return to_label(row[0], location, sample);
  const auto hot = std::ranges::find(row, 1.0);
  if (hot != row.end() && std::ranges::count(row, 0.0) == std::ssize(row) - 1)
    return static_cast<std::int32_t>(hot - row.begin());
  throw InputError(
      location(sample) +
      " is not one-hot. Give each sample exactly one class, or pass --task regression if the columns are targets");
}

void TextLabels::add(std::string_view text, const SampleLocator& location) {
  constexpr std::size_t longest_name = 256;
  const auto reject = [&](std::string_view problem) {
    throw InputError(fmt::format("{} {}", location(std::ssize(labels_.numbers)), problem));
  };
  text = io::trimmed(text);
  if (text.empty()) reject("has no label. Give it one, or leave it out");
  if (text.size() > longest_name) reject(fmt::format("has a label of more than {} bytes. Shorten it", longest_name));
  if (std::ssize(labels_.numbers) == max_samples) reject("is past the limit of 2^30 samples. Use fewer");
  auto found = known_.find(text);
  if (found == known_.end()) {
    if (std::ssize(known_) == max_classes)
      reject("brings the classes past a million. Check which values are the labels");
    found = known_.emplace(text, known_.size()).first;
    labels_.names.emplace_back(text);
  }
  labels_.numbers.push_back(found->second);
}

Labels TextLabels::finish(const SampleLocator& location) && {
  std::vector<std::optional<double>> values;
  values.reserve(labels_.names.size());
  for (const std::string& name : labels_.names) {
    const std::string plain = io::canonical(name);
    values.push_back(io::to_number(plain, plain.find(',') == std::string::npos ? '.' : ','));
  }
  std::vector<std::int32_t>& numbers = labels_.numbers;
  // Up to 10% of words among numbers count as mistakes, not as names. So does any share of "NA".
  const auto is_name = [&](std::int32_t name) { return !values[name] && !io::means_missing(labels_.names[name]); };
  if (10 * std::ranges::count_if(numbers, is_name) > std::ssize(numbers) ||
      std::ranges::none_of(values, [](const auto& value) { return value.has_value(); })) {
    std::vector<std::string> sorted = labels_.names;
    std::ranges::sort(sorted);
    labels_.sort_into(sorted);
    return std::move(labels_);
  }
  for (std::int64_t sample = 0; sample < std::ssize(numbers); ++sample) {
    const std::optional<double> value = values[numbers[sample]];
    if (!value) {
      throw InputError(fmt::format("{} has the label {}, but the others are numbers. Correct it, or leave it out",
                                   location(sample), io::quoted(labels_.names[numbers[sample]])));
    }
    numbers[sample] = to_label(*value, location, sample);
  }
  return {std::move(numbers), {}};
}

}  // namespace ringfuse::data
