#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::models {
namespace {

constexpr const char* version_key = "ringfuse_format";

Shape shape_in_files(const ModelParameter& each) {
  const Shape& ours = each.parameter->shape();
  return each.layout == Layout::same ? ours : Shape{ours[0], ours[3], ours[1], ours[2]};
}

/// Changes a parameter's values from our layout to the files', or back.
Tensor relayout(const ModelParameter& each, const Tensor& values, bool to_files) {
  if (each.layout == Layout::same) return values;
  const Shape& ours = each.parameter->shape();
  const std::int64_t pixels = ours[1] * ours[2];
  Tensor result = Tensor::empty(values.device(), {values.size()});
  result.stream().launch(kernels::Transpose{values.operand(), result.operand(), ours[0], to_files ? pixels : ours[3],
                                            to_files ? ours[3] : pixels});
  return result;
}

[[noreturn]] void refuse(const io::SafetensorsFile& file, const ModelKind& kind, const std::string& reason) {
  const auto saved_from = file.metadata().find("model");
  const bool is_another = saved_from != file.metadata().end() && saved_from->second != kind.name;
  throw InputError(fmt::format("{} does not fit {}: {}. {}", file.path().string(), kind.name, reason,
                               is_another ? fmt::format("It holds weights of {}; name that model", saved_from->second)
                                          : "Use weights of this model, for this image shape and class count"));
}

const io::SafetensorsFile::Entry& entry_of(const io::SafetensorsFile& file, const ModelKind& kind,
                                           const std::string& name) {
  const auto found = file.entries().find(name);
  if (found != file.entries().end()) return found->second;
  if (file.entries().contains("module." + name)) {
    throw InputError(
        fmt::format("{} has module.{} instead of {}. Save ddp_model.module.state_dict(), without the wrapper",
                    file.path().string(), name, name));
  }
  refuse(file, kind, fmt::format("it has no tensor {}", name));
}

void check_contents(const Module& model, const ModelKind& kind, const io::SafetensorsFile& file) {
  const auto version = file.metadata().find(version_key);
  if (version != file.metadata().end() && version->second != weights_format_version) {
    throw InputError(fmt::format("{} has format version {}, but this ringfuse reads {}. Use a newer release",
                                 file.path().string(), version->second, weights_format_version));
  }
  std::set<std::string> wanted;
  for (const ModelParameter& each : model.parameters()) {
    wanted.insert(each.name);
    const Shape& found = entry_of(file, kind, each.name).shape;
    if (found != shape_in_files(each)) {
      refuse(file, kind,
             fmt::format("{} has the shape {}, not {}", each.name, to_string(found), to_string(shape_in_files(each))));
    }
  }
  for (const auto& [name, entry] : file.entries()) {
    if (!wanted.contains(name)) refuse(file, kind, fmt::format("it has a tensor {} that the model has not", name));
  }
}

}  // namespace

void save_weights(const Module& model, const ModelKind& kind, const std::filesystem::path& path) {
  std::vector<io::TensorToSave> tensors;
  for (const ModelParameter& each : model.parameters()) {
    tensors.push_back({each.name, shape_in_files(each),
                       [&each] { return relayout(each, each.parameter->value(), /*to_files=*/true).to_floats(); }});
  }
  io::write_safetensors(
      path, tensors,
      {{"format", "pt"}, {"model", std::string(kind.name)}, {version_key, std::string(weights_format_version)}});
}

void load_weights(const Module& model, const ModelKind& kind, const io::SafetensorsFile& file) {
  check_contents(model, kind, file);
  for (const ModelParameter& each : model.parameters()) {
    const std::vector<float> values = file.floats(each.name);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw InputError(fmt::format("{}: {} holds NaN or infinity. Use weights from before that run diverged",
                                   file.path().string(), each.name));
    }
    const Tensor loaded = Tensor::from_floats(each.parameter->value().device(), shape_in_files(each), values);
    each.parameter->assign(relayout(each, loaded, /*to_files=*/false));
  }
}

std::int64_t classes_in(const io::SafetensorsFile& file, const ModelKind& kind) {
  const std::string name(kind.classifier);
  const io::SafetensorsFile::Entry& entry = entry_of(file, kind, name);
  // A class takes at least a byte, so a damaged shape cannot ask for a model far larger than the file.
  if (entry.shape.size() != 2 || entry.shape[0] < 1 || entry.shape[0] > std::ssize(entry.bytes)) {
    refuse(file, kind, fmt::format("{} has the shape {}, not [classes, inputs]", name, to_string(entry.shape)));
  }
  return entry.shape[0];
}

}  // namespace ringfuse::models
