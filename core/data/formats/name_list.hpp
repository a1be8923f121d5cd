#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

/// The names of images. They share one string: a million separate strings would take three times the memory.
struct NameList {
  std::string text;
  std::vector<std::uint32_t> ends;

  std::int64_t size() const { return std::ssize(ends); }

  std::string_view at(std::int64_t index) const {
    const std::uint32_t begin = index == 0 ? 0 : ends[index - 1];
    return std::string_view(text).substr(begin, ends[index] - begin);
  }

  /// Throws InputError, which names `source`, past 2 GiB.
  void add(std::string_view name, std::string_view source) {
    text += name;
    if (text.size() > 1U << 31U)
      io::reject(source,
                 "brings the names of the images past 2 GiB. Pack them into WebDataset shards to train on them, or "
                 "predict them in parts");
    ends.push_back(static_cast<std::uint32_t>(text.size()));
  }

  static auto fields(auto& self) { return std::tie(self.text, self.ends); }
};

}  // namespace ringfuse::data
