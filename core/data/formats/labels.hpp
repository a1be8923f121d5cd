#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace ringfuse::data {

inline constexpr std::int64_t max_classes = 1'000'000;
inline constexpr std::int64_t max_samples = std::int64_t{1} << 30;

/// Gives a sample's location for messages, as in "train.csv: row 12".
using SampleLocator = std::function<std::string(std::int64_t sample)>;

/// The class number of each sample.
struct Labels {
  std::vector<std::int32_t> numbers;
  std::vector<std::string> names;  ///< The name of each class; empty if the classes are only numbered.

  /// Renumbers the classes to match `sorted_names`, which must include all of `names`.
  void sort_into(const std::vector<std::string>& sorted_names);

  static auto fields(auto& self) { return std::tie(self.numbers, self.names); }
};

/// Throws InputError unless the value is the number of a class.
std::int32_t to_label(double value, const SampleLocator& location, std::int64_t sample);

/// The class that one number or a one-hot row stands for. Throws InputError.
std::int32_t label_of_row(std::span<const double> row, const SampleLocator& location, std::int64_t sample);

/// Collects text labels. They become class numbers if they are numeric, and otherwise class names, in sorted order.
class TextLabels {
 public:
  /// Both throw InputError.
  void add(std::string_view text, const SampleLocator& location);
  Labels finish(const SampleLocator& location) &&;

 private:
  std::map<std::string, std::int32_t, std::less<>> known_;
  Labels labels_;
};

}  // namespace ringfuse::data
