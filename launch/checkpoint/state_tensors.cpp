#include <algorithm>
#include <map>
#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/checkpoint/state_tensors.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

bool needs_transposing(const models::ModelParameter& each) {
  const Shape& shape = each.parameter->shape();
  return each.layout != models::Layout::same && element_count({shape.begin() + 1, shape.end() - 1}) > 1;
}

/// Converts between channels-last and PyTorch's layout in place, one filter at a time so that it stays in cache.
void transpose_filters(float* values, const Shape& shape, bool to_files) {
  const std::int64_t pixels = element_count({shape.begin() + 1, shape.end() - 1});
  const std::int64_t rows = to_files ? pixels : shape.back();
  const std::int64_t columns = to_files ? shape.back() : pixels;
  std::vector<float> before(rows * columns);
  for (std::int64_t filter = 0; filter < shape[0]; ++filter, values += before.size()) {
    std::copy_n(values, before.size(), before.begin());
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column)
        values[column * rows + row] = before[row * columns + column];
    }
  }
}

[[noreturn]] void throw_missing(const std::filesystem::path& path, std::string_view missing) {
  throw InputError(
      fmt::format("{} does not fit this run: it has no {}. Move that checkpoint away, or choose another --out",
                  path.string(), missing));
}

}  // namespace

std::vector<StateTensor> model_state(const models::Module& model) {
  std::vector<StateTensor> tensors;
  for (const models::ModelParameter& each : model.parameters()) {
    tensors.push_back({{each.name, DType::fp32, models::shape_in_files(each)},
                       each.parameter->value(),
                       needs_transposing(each),
                       each.parameter});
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
                       each.is_like_weights && needs_transposing(owner)});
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
      transpose_filters(buffer.data_of<float>(each.info.name), each.values.shape(), /*to_files=*/true);
  }
}

io::SafetensorsFile open_checkpoint_file(const Checkpoint& checkpoint, const std::string& name) {
  const auto found = checkpoint.files.find(name);
  if (found == checkpoint.files.end()) throw_missing(checkpoint.path, name);
  return {checkpoint.path / name, found->second};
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
    const Tensor& values = tensors[index].values;
    std::vector<float> words(values.bytes() / sizeof(float));
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(words));
    if (file) file->read(offsets[index], bytes);
    world.broadcast(bytes, 0);
    if (tensors[index].is_channels_last) transpose_filters(words.data(), values.shape(), /*to_files=*/false);
    const Tensor loaded = Tensor::from_bytes(values.device(), values.shape(), values.type(), bytes);
    if (const Parameter* parameter = tensors[index].parameter) {
      parameter->assign(loaded);
    } else {
      values.copy_from(loaded);
    }
  }
}

}  // namespace ringfuse::launch
