#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/metadata_text.hpp>

namespace ringfuse::launch {

std::string escaped(const std::string& name) {
  std::string text;
  for (const char letter : name) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != ',' && letter != '%';
    text += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return text;
}

std::string unescaped(const std::string& text) {
  std::string name;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto letter = static_cast<unsigned char>(text[at]);
    if (letter == '%' && at + 2 < text.size()) {
      std::from_chars(&text[at + 1], &text[at + 3], letter, 16);
      at += 2;
    }
    name += static_cast<char>(letter);
  }
  return name;
}

std::string escaped(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text.append(&name == names.data() ? "" : ",").append(escaped(name));
  return text;
}

std::string MetadataReader::text(const std::string& key) {
  const auto found = metadata_.find(key_ = key);
  return found == metadata_.end() ? "" : found->second;
}

std::vector<std::string> MetadataReader::names(const std::string& key) {
  std::vector<std::string> found = text(key).empty() ? std::vector<std::string>() : io::split(text(key), ',');
  for (std::string& name : found) name = unescaped(name);
  return found;
}

std::vector<double> MetadataReader::numbers(const std::string& list, char separator, double least, double most) const {
  std::vector<double> found;
  for (const std::string& item : list.empty() ? std::vector<std::string>() : io::split(list, separator)) {
    const double number = found.emplace_back(io::to_number(item).value_or(NAN));
    require(number >= least && number <= most);
  }
  return found;
}

double MetadataReader::number(const std::string& key, double most) {
  return numbers(text(key).empty() ? "0" : text(key), 0, 0, most).at(0);
}

std::int64_t MetadataReader::count(const std::string& key, double most) { return std::llround(number(key, most)); }

std::vector<std::int32_t> MetadataReader::places(const std::string& key, std::int64_t width) {
  std::vector<std::int32_t> found;
  for (const double place : numbers(text(key), ',', 0, static_cast<double>(width - 1)))
    found.push_back(static_cast<std::int32_t>(place));
  return found;
}

Shape MetadataReader::sides(const std::string& list) const {
  const std::vector<double> found = numbers(list, 'x', 1, data::max_sample_values);
  require(found.size() <= 3);
  return {found.begin(), found.end()};
}

void MetadataReader::require(bool holds) const {
  if (holds) return;
  throw InputError(fmt::format(
      "{} has a damaged {} in its metadata. Copy it again, or save its tensors without metadata", origin_, key_));
}

}  // namespace ringfuse::launch
