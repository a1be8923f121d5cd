#pragma once

#include <string>
#include <vector>

#include <ringfuse/core/io/safetensors.hpp>

// Names, numbers and shapes as the values of a weight file's metadata.

namespace ringfuse::launch {

/// Percent-encodes as in a URL, since a name may hold any bytes and the metadata must be UTF-8.
std::string escaped(const std::string& name);
std::string unescaped(const std::string& text);

/// With commas between the names.
std::string escaped(const std::vector<std::string>& names);

/// Throws InputError for a value that makes no sense.
class MetadataReader {
 public:
  MetadataReader(const io::Metadata& metadata, const std::string& origin) : metadata_(metadata), origin_(origin) {}

  /// Empty if the key is absent. A later error names this key.
  std::string text(const std::string& key);
  std::vector<std::string> names(const std::string& key);
  std::vector<double> numbers(const std::string& list, char separator, double least, double most) const;

  /// 0 if the key is absent.
  double number(const std::string& key, double most);
  std::int64_t count(const std::string& key, double most);

  /// Columns of a table of this width.
  std::vector<std::int32_t> places(const std::string& key, std::int64_t width);
  Shape sides(const std::string& list) const;

  void require(bool holds) const;

 private:
  const io::Metadata& metadata_;
  const std::string& origin_;
  std::string key_;
};

}  // namespace ringfuse::launch
