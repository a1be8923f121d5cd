#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::io {

using Metadata = std::map<std::string, std::string>;

/// A safetensors file. All of its header is checked on opening; values are read when they are asked for. Throws
/// InputError.
class SafetensorsFile {
 public:
  static constexpr std::uint64_t max_header_bytes = 100'000'000;  ///< The safetensors library's limit.

  struct Entry {
    std::string type;  ///< As the file spells it: "F32", "BF16", "I64".
    Shape shape;
    std::int64_t offset = 0;  ///< In the file.
    std::int64_t size = 0;    ///< In bytes.
  };

  explicit SafetensorsFile(const std::filesystem::path& path);
  SafetensorsFile(std::filesystem::path path, const Bytes& contents);

  /// A file of `size` bytes that `read` makes up.
  using Reader = std::function<void(std::int64_t offset, std::span<std::byte> out)>;
  SafetensorsFile(std::filesystem::path path, std::int64_t size, Reader read);

  const std::filesystem::path& path() const { return path_; }
  const std::map<std::string, Entry>& entries() const { return entries_; }
  const Metadata& metadata() const { return metadata_; }

  void read(std::int64_t offset, std::span<std::byte> out) const { read_(offset, out); }
  std::vector<std::byte> bytes_of(const Entry& entry) const;

  /// Reads the whole file from its start.
  Source source() const;

  /// The values of an F64, F32, F16 or BF16 entry.
  std::vector<float> floats(const std::string& name) const;

  /// The value of a scalar counter. It may be a float, if a tool has converted the whole file.
  std::int64_t count(const std::string& name) const;

 private:
  void read_header();

  std::filesystem::path path_;
  std::int64_t size_ = 0;
  Reader read_;
  std::map<std::string, Entry> entries_;
  Metadata metadata_;
};

/// As files spell it: "F32".
std::string_view safetensors_name_of(DType type);

struct TensorInfo {
  std::string name;
  DType type = DType::fp32;
  Shape shape;

  std::int64_t bytes() const { return size_of(type) * element_count(shape); }
};

/// The bytes that precede the values, which must follow in the order of `tensors`. The size is a multiple of 8.
std::string safetensors_header(std::span<const TensorInfo> tensors, const Metadata& metadata);

/// `values` is called when the tensor's turn comes, so that only one is in host memory at a time.
struct TensorToSave {
  std::string name;
  Shape shape;
  std::function<std::vector<float>()> values;
  std::int64_t count = 0;  ///< Without `values`, the tensor is this I64 scalar.
};

/// Writes atomically. Values are F32.
void write_safetensors(const std::filesystem::path& path, std::span<const TensorToSave> given, const Metadata& metadata,
                       const BeforeCommit& before_commit = {});

}  // namespace ringfuse::io
