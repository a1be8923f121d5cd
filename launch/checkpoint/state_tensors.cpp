#include <algorithm>
#include <map>
#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/io/filter_layout.hpp>
#include <ringfuse/core/io/shard_index.hpp>
#include <ringfuse/launch/checkpoint/state_tensors.hpp>
#include <ringfuse/models/weights.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::launch {
namespace {

/// Loads the tensor's own part. `fill` gets an offset in the stored tensor's bytes, and a buffer for a piece from
/// there. A piece has whole filters, and is small, so that no rank needs memory for a whole tensor.
void load_in_pieces(const StateTensor& tensor, const std::function<void(std::int64_t, std::span<std::byte>)>& fill) {
  constexpr std::int64_t piece_size = std::int64_t{1} << 20;
  const Range own = tensor.elements;
  const DType type = tensor.info.type;
  std::vector<float> words;
  for (std::int64_t first = own.begin; first < own.end(); first += piece_size) {
    const Range wanted{first, std::min(piece_size, own.end() - first)};
    const Range read = tensor.is_channels_last ? io::whole_filters(wanted, tensor.info.shape) : wanted;
    words.resize(read.size * size_of(type) / sizeof(float));
    fill(read.begin * size_of(type), std::as_writable_bytes(std::span(words)));
    if (tensor.is_channels_last) io::transpose_filters(words, tensor.info.shape, /*to_files=*/false);
    Stream& stream = tensor.values.stream();
    const Tensor place = tensor.values.view(first - own.begin, {wanted.size});
    stream.copy(place.data(), &words[wanted.begin - read.begin], place.bytes(), Stream::Copy::to_device);
    stream.synchronize();
  }
  if (tensor.parameter != nullptr && tensor.parameter->half_value())
    tensor.parameter->half_value().copy_from(tensor.values);
}

[[noreturn]] void throw_missing(const std::filesystem::path& path, std::string_view missing) {
  throw InputError(
      fmt::format("{} does not fit this run: it has no {}. Move that checkpoint away, or choose another --out",
                  path.string(), missing));
}

}  // namespace

bool needs_transposing(const models::ModelParameter& each) {
  const Shape& shape = each.parameter->shape();
  return each.layout != models::Layout::same && element_count({shape.begin() + 1, shape.end() - 1}) > 1;
}

std::vector<StateTensor> model_state(const models::Module& model, const optim::ShardedParameters* shards) {
  std::vector<StateTensor> tensors;
  for (const models::ModelParameter& each : model.parameters()) {
    const io::TensorInfo info{each.name, DType::fp32, models::shape_in_files(each)};
    if (shards == nullptr) {
      tensors.push_back(
          {info, each.parameter->value(), {0, each.parameter->size()}, needs_transposing(each), each.parameter});
    } else {
      const optim::OwnPart own = shards->own_part(each.parameter->index_in_source());
      tensors.push_back({info, own.in(shards->master()), own.elements, needs_transposing(each)});
    }
  }
  return tensors;
}

std::vector<StateTensor> optimizer_state(const optim::DistributedOptimizer& optimizer, const models::Module& model) {
  std::map<const Parameter*, const models::ModelParameter*> listed;
  for (const models::ModelParameter& each : model.parameters()) listed.emplace(each.parameter, &each);
  std::vector<StateTensor> tensors;
  for (const optim::ParameterState& each : optimizer.state()) {
    const models::ModelParameter& owner = *listed.at(each.owner.parameter);
    tensors.push_back({{fmt::format("{}.{}", owner.name, each.name), each.values.type(),
                        each.is_like_weights ? models::shape_in_files(owner) : each.values.shape()},
                       each.values,
                       each.elements,
                       each.is_like_weights && needs_transposing(owner),
                       nullptr,
                       each.is_like_weights});
  }
  return tensors;
}

void copy_to_buffer(Stream& stream, const std::vector<StateTensor>& tensors, const SafetensorsBuffer& buffer) {
  for (const StateTensor& each : tensors)
    stream.copy(buffer.data_of(each.info.name), each.values.data(), each.values.bytes(), Stream::Copy::to_host);
}

void convert_to_file_layout(const std::vector<StateTensor>& tensors, const SafetensorsBuffer& buffer) {
  for (const StateTensor& each : tensors) {
    if (each.is_channels_last)
      io::transpose_filters(std::span(buffer.data_of<float>(each.info.name), each.values.size()), each.info.shape,
                            /*to_files=*/true);
  }
}

io::SafetensorsFile open_checkpoint_file(const Checkpoint& checkpoint, const std::string& name) {
  if (checkpoint.manifest.is_sharded && name == checkpoint_weights_name) return io::open_sharded_model(checkpoint.path);
  if (checkpoint.manifest.is_sharded && name == checkpoint_optimizer_name)
    return io::open_sharded_optimizer(checkpoint.path);
  if (!checkpoint.files.contains(name)) throw_missing(checkpoint.path, name);
  return io::SafetensorsFile(checkpoint.path / name);
}

const io::SafetensorsFile::Entry& find_tensor(const io::SafetensorsFile& file, const io::TensorInfo& info) {
  const std::string_view type = io::safetensors_name_of(info.type);
  const auto found = file.entries().find(info.name);
  if (found == file.entries().end() || found->second.type != type || found->second.shape != info.shape)
    throw_missing(file.path(), fmt::format("{} as {} {}", info.name, type, to_string(info.shape)));
  return found->second;
}

void restore_tensors(comm::World& world, const std::vector<StateTensor>& tensors, const Checkpoint* checkpoint,
                     const std::string& file_name) {
  std::optional<io::SafetensorsFile> file;
  std::vector<std::int64_t> offsets;
  world.run_and_sync_errors([&] {
    if (checkpoint == nullptr) return;
    file = open_checkpoint_file(*checkpoint, file_name);
    for (const StateTensor& each : tensors) offsets.push_back(find_tensor(*file, each.info).offset);
  });
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    load_in_pieces(tensors[index], [&](std::int64_t offset, std::span<std::byte> piece) {
      world.run_and_sync_errors([&] {
        const comm::Activity::Scope reading = world.activity().enter_long_phase("the resumption");
        if (file) file->read(offsets[index] + offset, piece);
      });
      world.broadcast(piece, 0);
    });
  }
}

void read_own_parts(const io::SafetensorsFile& file, const std::vector<StateTensor>& tensors) {
  for (const StateTensor& each : tensors) {
    const std::int64_t start = find_tensor(file, each.info).offset;
    load_in_pieces(each, [&](std::int64_t offset, std::span<std::byte> piece) { file.read(start + offset, piece); });
  }
}

}  // namespace ringfuse::launch
