#include <algorithm>
#include <utility>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::models {

std::vector<std::pair<const char*, std::int64_t ModelSize::*>> sizes_in_metadata(const ModelKind& kind) {
  if (!kind.is_own) return {{"heads", &ModelSize::heads}};
  return {{"heads", &ModelSize::heads},          {"depth", &ModelSize::depth},
          {"width", &ModelSize::width},          {"context", &ModelSize::context},
          {"kv_heads", &ModelSize::kv_heads},    {"mlp_width", &ModelSize::mlp_width},
          {"patch_size", &ModelSize::patch_size}};
}

Tensor relayout(const ModelParameter& each, const Tensor& values, bool to_files) {
  if (each.layout == Layout::same) return values;
  const Shape& ours = each.parameter->shape();
  const std::int64_t pixels = element_count({ours.begin() + 1, ours.end() - 1});
  Tensor result = Tensor::empty(values.device(), {values.size()});
  result.stream().launch(kernels::Transpose{values.operand(), result.operand(), ours[0],
                                            to_files ? pixels : ours.back(), to_files ? ours.back() : pixels});
  return result;
}

Shape shape_in_files(const ModelParameter& each) {
  Shape shape = each.parameter->shape();
  if (each.layout != Layout::same) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

bool is_for_transformers(const io::Metadata& metadata) {
  const auto library = metadata.find(library_key);
  return library != metadata.end() && library->second == transformers_library;
}

io::Metadata complete_metadata(const ModelKind& kind, const ModelSize& size, io::Metadata metadata) {
  metadata.insert(
      {{"format", "pt"}, {"model", std::string(kind.name)}, {weights_format_key, std::string(weights_format_version)}});
  for (const auto& [key, field] : sizes_in_metadata(kind)) {
    if (size.*field > 0) metadata[key] = std::to_string(size.*field);
  }
  return metadata;
}

std::vector<io::TensorToSave> tensors_to_save(const Module& model, const io::Metadata& metadata) {
  std::vector<io::TensorToSave> tensors;
  for (const ModelParameter& each : model.parameters()) {
    tensors.push_back({each.name, shape_in_files(each),
                       [&each] { return relayout(each, each.parameter->value(), /*to_files=*/true).to_floats(); }});
  }
  for (const NamedStatistics& each : model.statistics()) {
    const RunningStatistics& running = *each.statistics;
    tensors.push_back(
        {each.layer + mean_suffix, running.mean.shape(), [&running] { return running.mean.to_floats(); }});
    tensors.push_back(
        {each.layer + variance_suffix, running.mean.shape(), [&running] { return running.variance.to_floats(); }});
    tensors.push_back({.name = each.layer + batches_suffix, .count = running.batches});
  }
  if (!is_for_transformers(metadata)) return tensors;
  const auto kind = std::ranges::find(catalog(), metadata.at("model"), &ModelKind::name);
  if (kind != catalog().end() && kind->family != nullptr && kind->family->saved_name != nullptr) {
    for (io::TensorToSave& tensor : tensors) tensor.name = kind->family->saved_name(tensor.name);
  }
  return tensors;
}

void save_weights(const Module& model, const ModelKind& kind, const std::filesystem::path& path, const ModelSize& size,
                  io::Metadata metadata, const io::BeforeCommit& before_commit) {
  metadata = complete_metadata(kind, size, std::move(metadata));
  io::write_safetensors(path, tensors_to_save(model, metadata), metadata, before_commit);
}

}  // namespace ringfuse::models
