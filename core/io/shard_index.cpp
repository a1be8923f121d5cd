#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/filter_layout.hpp>
#include <ringfuse/core/io/shard_index.hpp>

namespace ringfuse::io {
namespace {

constexpr std::int64_t shard_index_version = 1;

bool is_consistent(const ShardIndex& index) {
  constexpr std::int64_t largest = std::int64_t{1} << 40;
  const auto divides = [&](std::int64_t size) { return size > 0 && size < largest && size % index.shards == 0; };
  const auto fits = [&](const ShardIndex::Entry& entry) {
    return entry.bucket >= 0 && entry.bucket < std::ssize(index.bucket_sizes) && entry.offset >= 0 &&
           entry.offset <= index.bucket_sizes[entry.bucket] - element_count(entry.shape) &&
           (!entry.is_channels_last || entry.shape.size() > 2);
  };
  return index.shards > 0 && std::ranges::all_of(index.bucket_sizes, divides) &&
         std::ranges::all_of(index.tensors, fits);
}

ShardIndex read_shard_index(const std::filesystem::path& path) {
  const std::string text = open_file_range(path).text(0, 64 << 20);
  ShardIndex index;
  std::int64_t version = 0;
  try {
    const auto is_shallow = [](int depth, nlohmann::json::parse_event_t /*event*/, nlohmann::json& /*value*/) {
      return depth <= 4;
    };
    const nlohmann::json object = nlohmann::json::parse(text, is_shallow);
    object.at("format_version").get_to(version);
    object.at("shards").get_to(index.shards);
    object.at("bucket_sizes").get_to(index.bucket_sizes);
    object.at("state").get_to(index.state);
    for (const nlohmann::json& each : object.at("tensors")) {
      index.tensors.push_back({each.at("name"), each.at("shape"), each.at("bucket"), each.at("offset"),
                               each.at("channels_last"), each.at("trained")});
    }
    if (version == shard_index_version && is_consistent(index)) return index;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  if (version > shard_index_version) reject(path.string(), "is from a newer release of ringfuse. Use that");
  reject_damaged(path.string(), "is not an index of shards");
}

/// The bytes of a safetensors file that is not on disk: a header, the tensors of the rest file, and those of the
/// shards.
class JoinedShards {
 public:
  JoinedShards(const std::filesystem::path& folder, bool is_model)
      : folder_(folder),
        index_(read_shard_index(folder / shard_index_name)),
        rest_(folder / (is_model ? model_rest_name : optimizer_rest_name)) {
    for (const std::int64_t size : index_.bucket_sizes)
      bucket_starts_.push_back(bucket_starts_.back() + size / index_.shards);
    std::vector<TensorInfo> infos;
    for (const auto& [name, entry] : rest_.entries()) {
      const DType type = entry.type == "I64" ? DType::int64 : entry.type == "F64" ? DType::fp64 : DType::fp32;
      if (entry.type != safetensors_name_of(type))
        reject_damaged(rest_.path().string(), "has a tensor of another type");
      add(infos.emplace_back(TensorInfo{name, type, entry.shape}), {.rest_offset = entry.offset});
    }
    for (const std::string& array : is_model ? std::vector<std::string>{shard_weights_array} : index_.state) {
      for (const ShardIndex::Entry& entry : index_.tensors) {
        if (!is_model && !entry.is_trained) continue;
        add(infos.emplace_back(TensorInfo{is_model ? entry.name : entry.name + '.' + array, DType::fp32, entry.shape}),
            {.entry = &entry, .array = array});
      }
    }
    header_ = safetensors_header(infos, rest_.metadata());
  }

  std::int64_t size() const { return std::ssize(header_) + data_bytes_; }

  void read(std::int64_t offset, std::span<std::byte> out) {
    while (!out.empty()) {
      std::size_t count = 0;
      if (offset < std::ssize(header_)) {
        count = std::min<std::size_t>(out.size(), header_.size() - offset);
        std::memcpy(out.data(), &header_[offset], count);
      } else {
        const auto& [end, part] = *parts_.upper_bound(offset - std::ssize(header_));
        count = std::min<std::size_t>(out.size(), std::ssize(header_) + end - offset);
        read_part(part, offset - std::ssize(header_) - part.start, out.first(count));
      }
      offset += static_cast<std::int64_t>(count);
      out = out.subspan(count);
    }
  }

 private:
  struct Part {
    std::int64_t start = 0;
    std::int64_t rest_offset = 0;
    const ShardIndex::Entry* entry = nullptr;  ///< Null for a tensor of the rest file.
    std::string array{};
  };

  void add(const TensorInfo& info, Part part) {
    part.start = data_bytes_;
    data_bytes_ += info.bytes();
    parts_.emplace(data_bytes_, std::move(part));
  }

  void read_part(const Part& part, std::int64_t offset, std::span<std::byte> out) {
    if (part.entry == nullptr) return rest_.read(part.rest_offset + offset, out);
    if (!part.entry->is_channels_last) return read_stored(part, offset, out);
    const std::int64_t first = offset / value_bytes;
    const Range filters =
        whole_filters({first, divide_up(offset + std::ssize(out), value_bytes) - first}, part.entry->shape);
    std::vector<float> values(filters.size);
    read_stored(part, filters.begin * value_bytes, std::as_writable_bytes(std::span(values)));
    transpose_filters(values, part.entry->shape, /*to_files=*/true);
    std::ranges::copy(std::as_bytes(std::span(values)).subspan(offset - filters.begin * value_bytes, out.size()),
                      out.begin());
  }

  void read_stored(const Part& part, std::int64_t offset, std::span<std::byte> out) {
    const std::int64_t per_shard = index_.bucket_sizes[part.entry->bucket] / index_.shards * value_bytes;
    for (offset += part.entry->offset * value_bytes; !out.empty();) {
      const std::int64_t count = std::min(std::ssize(out), per_shard - offset % per_shard);
      const std::int64_t in_array = bucket_starts_[part.entry->bucket] * value_bytes + offset % per_shard;
      const SafetensorsFile& file = shard(offset / per_shard);
      const auto array = file.entries().find(part.array);
      if (array == file.entries().end() || array->second.type != "F32" || in_array + count > array->second.size)
        reject_damaged(file.path().string(), fmt::format("does not fit {}", shard_index_name));
      file.read(array->second.offset + in_array, out.first(count));
      offset += count;
      out = out.subspan(count);
    }
  }

  const SafetensorsFile& shard(std::int64_t number) {
    if (!open_.contains(number) && std::ssize(open_) >= max_open_files() / 4) open_.clear();
    return open_.try_emplace(number, folder_ / shard_file_name(number, index_.shards)).first->second;
  }

  static constexpr std::int64_t value_bytes = sizeof(float);

  std::filesystem::path folder_;
  ShardIndex index_;
  SafetensorsFile rest_;
  std::vector<std::int64_t> bucket_starts_{0};  ///< In a shard's arrays.
  std::string header_;
  std::map<std::int64_t, Part> parts_;  ///< By their ends.
  std::int64_t data_bytes_ = 0;
  std::map<std::int64_t, SafetensorsFile> open_;
};

SafetensorsFile open_joined_shards(const std::filesystem::path& folder, bool is_model) {
  const auto shards = std::make_shared<JoinedShards>(folder, is_model);
  return {folder / shard_index_name, shards->size(), std::bind_front(&JoinedShards::read, shards)};
}

}  // namespace

std::string ShardIndex::to_json() const {
  nlohmann::ordered_json object{
      {"format_version", shard_index_version}, {"shards", shards}, {"bucket_sizes", bucket_sizes}, {"state", state}};
  for (const Entry& each : tensors) {
    object["tensors"].push_back({{"name", each.name},
                                 {"shape", each.shape},
                                 {"bucket", each.bucket},
                                 {"offset", each.offset},
                                 {"channels_last", each.is_channels_last},
                                 {"trained", each.is_trained}});
  }
  return object.dump() + '\n';
}

std::string shard_file_name(std::int64_t shard, std::int64_t shards) {
  return fmt::format("shard-{:05}-of-{:05}.safetensors", shard + 1, shards);
}

SafetensorsFile open_sharded_model(const std::filesystem::path& folder) {
  return open_joined_shards(folder, /*is_model=*/true);
}

SafetensorsFile open_sharded_optimizer(const std::filesystem::path& folder) {
  return open_joined_shards(folder, /*is_model=*/false);
}

}  // namespace ringfuse::io
