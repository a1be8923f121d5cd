#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace ringfuse::data {

inline constexpr std::int64_t max_classes = 1'000'000;
inline constexpr std::int64_t max_samples = std::int64_t{1} << 30;

/// Says where a sample is, as in "train.csv, row 12".
using Place = std::function<std::string(std::int64_t sample)>;

struct Labels {
  std::vector<std::int32_t> numbers;
  std::vector<std::string> names;  ///< If the classes have names: what the numbers stand for.

  /// Renumbers the classes to follow these sorted names, which include its own.
  void sort_into(const std::vector<std::string>& sorted_names);

  static auto fields(auto& self) { return std::tie(self.numbers, self.names); }
};

/// Throws InputError unless the value is the number of a class.
std::int32_t to_label(double value, const Place& place, std::int64_t sample);

/// Collects labels that are text: numbers if all spell one, and else names, which are sorted.
class TextLabels {
 public:
  /// Both throw InputError.
  void add(std::string_view text, const Place& place);
  Labels finish(const Place& place) &&;

 private:
  std::map<std::string, std::int32_t, std::less<>> known_;
  Labels labels_;
};

}  // namespace ringfuse::data
