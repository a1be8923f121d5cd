#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/half.hpp>
#include <ringfuse/core/io/safetensors.hpp>

namespace ringfuse::io {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian, and is read as it lies");

constexpr std::string_view metadata_key = "__metadata__";

/// What is wrong with a file, as the end of a sentence that starts with its name.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Zero for a type that this reader does not know.
std::int64_t bytes_per_value(std::string_view type) {
  if (type == "F64" || type == "I64" || type == "U64") return 8;
  if (type == "F32" || type == "I32" || type == "U32") return 4;
  if (type == "F16" || type == "BF16" || type == "I16" || type == "U16") return 2;
  return type == "I8" || type == "U8" || type == "BOOL" ? 1 : 0;
}

std::string header_of(const Source& file, std::uint64_t file_size) {
  std::uint64_t size = 0;
  if (file_size <= sizeof size) throw FormatError("is truncated: it ends inside its header");
  const std::string start = read_up_to(file, 32);
  if (start[sizeof size] != '{') {
    throw FormatError(start.starts_with("version https://git-lfs")
                          ? "is a Git LFS pointer, not the weights; `git lfs pull` fetches them"
                          : "is not a safetensors file");
  }
  std::memcpy(&size, start.data(), sizeof size);
  if (size > file_size - sizeof size) throw FormatError("is truncated: it ends inside its header");
  if (size > SafetensorsFile::max_header_bytes) {
    throw FormatError(
        fmt::format("has a header of {} bytes; the limit is {}", size, SafetensorsFile::max_header_bytes));
  }
  return read_up_to(with_prefix(start.substr(sizeof size), file), size);
}

json parse_header(const std::string& header) {
  return json::parse(header, [](int depth, json::parse_event_t /*event*/, json& /*value*/) {
    if (depth > 8) throw FormatError("has a damaged header: it is nested too deeply");
    return true;
  });
}

Shape sizes_in(const json& list) {
  Shape sizes;
  for (const json& size : list.get_ref<const json::array_t&>()) {
    if (!size.is_number_unsigned() || size.get<std::uint64_t>() > max_elements) {
      throw FormatError(fmt::format("has a damaged header: {:.40} is not a size", size.dump()));
    }
    sizes.push_back(size.get<std::int64_t>());
  }
  return sizes;
}

SafetensorsFile::Entry read_entry(const std::string& name, const json& fields, Range data) {
  SafetensorsFile::Entry entry{fields.at("dtype").get<std::string>(), sizes_in(fields.at("shape"))};
  const Shape offsets = sizes_in(fields.at("data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) throw FormatError(fmt::format("has bad offsets for {}", name));
  if (offsets[1] > data.size) {
    throw FormatError(fmt::format("is truncated: {} ends at byte {} of {} bytes of data", name, offsets[1], data.size));
  }
  entry.offset = data.begin + offsets[0];
  entry.size = offsets[1] - offsets[0];

  const std::int64_t value_size = bytes_per_value(entry.type);
  std::int64_t bytes = value_size;
  bool overflow = false;
  for (const std::int64_t size : entry.shape) overflow = __builtin_mul_overflow(bytes, size, &bytes) || overflow;
  if (value_size != 0 && (overflow || bytes != entry.size)) {
    throw FormatError(
        fmt::format("gives {} {} bytes, which do not fit {} {}", name, entry.size, entry.type, to_string(entry.shape)));
  }
  return entry;
}

/// The format has no alignment, so values are copied out one by one.
template <class Stored, class Convert>
std::vector<float> unpack(std::span<const std::byte> bytes, const Convert& convert) {
  std::vector<float> values(bytes.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, &bytes[i * sizeof stored], sizeof stored);
    values[i] = convert(stored);
  }
  return values;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : path_(path) {
  FileRange file = open_file_range(path);
  size_ = file.size;
  read_ = std::bind_front(&FileRange::read, std::move(file));
  read_header();
}

SafetensorsFile::SafetensorsFile(std::filesystem::path path, const Bytes& contents)
    : SafetensorsFile(std::move(path), std::ssize(contents.view),
                      [contents](std::int64_t offset, std::span<std::byte> out) {
                        std::ranges::copy(contents.view.subspan(offset, out.size()), out.begin());
                      }) {}

SafetensorsFile::SafetensorsFile(std::filesystem::path path, std::int64_t size, Reader read)
    : path_(std::move(path)), size_(size), read_(std::move(read)) {
  read_header();
}

Source SafetensorsFile::source() const {
  return [read = read_, size = size_, at = std::make_shared<std::int64_t>()](std::span<std::byte> out) {
    const std::int64_t count = std::min(std::ssize(out), size - *at);
    read(std::exchange(*at, *at + count), out.first(count));
    return static_cast<std::size_t>(count);
  };
}

std::vector<std::byte> SafetensorsFile::bytes_of(const Entry& entry) const {
  std::vector<std::byte> bytes(entry.size);
  read(entry.offset, bytes);
  return bytes;
}

void SafetensorsFile::read_header() {
  const auto make_error = [&](std::string_view problem) {
    return InputError(
        fmt::format("{} {}. Copy it again, or save the weights with safetensors' save_file", path_.string(), problem));
  };
  try {
    const std::string header = header_of(source(), size_);
    const std::int64_t start = std::int64_t{sizeof(std::uint64_t)} + std::ssize(header);
    const Range data{start, size_ - start};
    const json fields = parse_header(header);
    for (const auto& [name, value] : fields.items()) {
      if (name != metadata_key) {
        entries_[name] = read_entry(name, value, data);
      } else if (!value.is_null()) {
        metadata_ = value.get<Metadata>();
      }
    }
  } catch (const FormatError& problem) {
    throw make_error(problem.what());
  } catch (const json::exception& error) {
    throw make_error(fmt::format("has a damaged header ({:.120})", error.what()));
  }
}

std::vector<float> SafetensorsFile::floats(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  if (entry.type == "F32") {
    std::vector<float> values(entry.size / sizeof(float));
    read(entry.offset, std::as_writable_bytes(std::span(values)));
    return values;
  }
  if (entry.type == "F64")
    return unpack<double>(bytes_of(entry), [](double value) { return static_cast<float>(value); });
  if (entry.type == "F16") return unpack<std::uint16_t>(bytes_of(entry), fp16_to_float);
  if (entry.type == "BF16") return unpack<std::uint16_t>(bytes_of(entry), bf16_to_float);
  throw InputError(
      fmt::format("{} holds {} as {}. Save it as F32, F16, BF16 or F64", path_.string(), name, entry.type));
}

std::int64_t SafetensorsFile::count(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  if (entry.type != "I64") return static_cast<std::int64_t>(std::fmin(std::fmax(floats(name).at(0), 0.0F), 1e18F));
  std::int64_t value = 0;
  read(entry.offset,
       std::as_writable_bytes(std::span(&value, 1)).first(std::min<std::size_t>(sizeof value, entry.size)));
  return value;
}

std::string_view safetensors_name_of(DType type) {
  constexpr std::array names{"F32", "F16", "BF16", "U8", "I32", "F64", "I8", "I16", "I64", "BOOL"};
  return names.at(static_cast<std::size_t>(type));
}

std::string safetensors_header(std::span<const TensorInfo> tensors, const Metadata& metadata) {
  json fields = {{metadata_key, metadata}};
  std::int64_t offset = 0;
  for (const TensorInfo& tensor : tensors) {
    const std::int64_t end = offset + tensor.bytes();
    fields[tensor.name] = {
        {"dtype", safetensors_name_of(tensor.type)}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = fields.dump();
  header.resize(round_up(std::ssize(header), 8), ' ');  // Aligns the data, for readers that map it.
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header;
}

void write_safetensors(const std::filesystem::path& path, std::span<const TensorToSave> given, const Metadata& metadata,
                       const BeforeCommit& before_commit) {
  std::vector<TensorToSave> tensors;  // The counts come first, which keeps all aligned.
  std::ranges::copy_if(given, std::back_inserter(tensors), [](const TensorToSave& each) { return !each.values; });
  std::ranges::copy_if(given, std::back_inserter(tensors),
                       [](const TensorToSave& each) { return each.values != nullptr; });
  std::vector<TensorInfo> headings;
  headings.reserve(tensors.size());
  for (const TensorToSave& tensor : tensors)
    headings.push_back({tensor.name, tensor.values ? DType::fp32 : DType::int64, tensor.shape});

  const auto fill = [&](File& file) {
    file.write(safetensors_header(headings, metadata));
    for (const TensorToSave& tensor : tensors) {
      if (!tensor.values) {
        file.write(std::as_bytes(std::span(&tensor.count, 1)));
        continue;
      }
      const std::vector<float> values = tensor.values();
      if (std::ssize(values) != element_count(tensor.shape)) {
        throw Error(
            fmt::format("{} has {} values for the shape {}", tensor.name, values.size(), to_string(tensor.shape)));
      }
      file.write(std::as_bytes(std::span(values)));
    }
  };
  write_atomically(path, fill, before_commit);
}

}  // namespace ringfuse::io
