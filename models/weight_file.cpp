#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/families/family.hpp>
#include <ringfuse/models/patch_grid.hpp>
#include <ringfuse/models/read_tensor.hpp>
#include <ringfuse/models/weights.hpp>
#include <ringfuse/models/weights_path.hpp>

namespace ringfuse::models {
namespace {

bool is_grey_of(const ModelKind& kind, const ModelParameter& each, const Shape& found) {
  const Shape ours = shape_in_files(each);
  return !kind.maps_fields && each.layout == Layout::channels_last && ours.size() == 4 && ours[1] == 1 &&
         found == Shape{ours[0], 3, ours[2], ours[3]};
}

/// Sums filters over their three colours. On a grey image they then give what they gave on three copies of it.
std::vector<float> sum_colours(const std::vector<float>& colour, std::size_t pixels) {
  std::vector<float> grey(colour.size() / 3);
  for (std::size_t i = 0; i < colour.size(); ++i) grey[i / (3 * pixels) * pixels + i % pixels] += colour[i];
  return grey;
}

/// Removes the names of PyTorch's wrappers, which may be around any layer.
std::string strip_wrappers(const std::string& name) {
  std::string plain;
  for (const std::string& part : io::split(name, '.')) {
    if (!io::is_among(part, {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}))
      plain.append(plain.empty() ? "" : ".").append(part);
  }
  return plain;
}

}  // namespace

WeightFile::WeightFile(const std::filesystem::path& path, const ModelKind& kind)
    : path_(path), files_(checked_weights_path(path)), kind_(kind) {
  const auto version = metadata().find(weights_format_key);
  if (version != metadata().end() && version->second != "1" && version->second != weights_format_version) {
    throw InputError(fmt::format("{} has format version {}, but this ringfuse reads {}. Use a newer release", path_,
                                 version->second, weights_format_version));
  }
  for (const auto& [name, stored] : files_.tensors()) {
    if (name == "n_averaged") continue;  // A buffer of PyTorch's AveragedModel.
    if (!tensors_.emplace(strip_wrappers(name), stored).second)
      throw_mismatch(fmt::format("it has {} twice, once inside a wrapper", strip_wrappers(name)));
  }
  if (tensors_.empty()) return;
  const std::string& first = tensors_.begin()->first;
  for (std::size_t dot = first.find('.'); dot != std::string::npos && prefixes_.size() < 8;
       dot = first.find('.', dot + 1)) {
    if (tensors_.rbegin()->first.starts_with(first.substr(0, dot + 1))) prefixes_.push_back(first.substr(0, dot + 1));
  }
  if (kind.family == nullptr) return;

  const auto rename = [this](const auto& new_name) {
    for (const auto& [old_name, stored] : std::exchange(tensors_, {})) {
      const std::string name = new_name(old_name);
      if (name.empty()) continue;
      const auto [other, is_new] = tensors_.emplace(name, stored);
      if (is_new || other->second.bytes() == stored.bytes()) continue;
      throw_mismatch(
          fmt::format("{} differs from {}, but the model has them as one tensor", other->second.name, stored.name),
          kind_.family->needs_config && kind_.reads_tokens() ? "Set tie_word_embeddings to false in its config.json"
          : kind_.reads_tokens()                             ? "Use weights with tied embeddings"
                                                             : "");
    }
  };
  has_transformers_names_ = has_telling_name(*kind.family, files_);
  if (has_transformers_names_ || kind.family->telling_name.empty()) {
    // Our name for a tensor does not depend on whether the family's own prefix is taken for a wrapper's.
    const std::size_t shared = std::exchange(prefixes_, {""}).back().size();
    rename([&](const std::string& name) { return kind.family->our_name(name.substr(shared)); });
  }
  read_config();
  if (!kind.family->needs_config || !has_tied_embeddings(size())) return;
  const std::string embedding = fmt::format("{}.weight", kind.classifier.front());
  rename([&](const std::string& name) { return name == output_layer ? embedding : name; });
}

std::int64_t WeightFile::classes() const {
  if (kind_.maps_fields) return 0;
  if (kind_.classifier.empty()) {
    const auto stated = metadata().find(classes_key);
    if (stated == metadata().end()) return 0;
    const std::string& text = stated->second;
    std::int64_t count = 0;
    std::from_chars(text.data(), text.data() + text.size(), count);
    if (count < 1 || count > std::int64_t{1} << 28)
      throw_mismatch(fmt::format("its metadata gives '{:.20}' as the class count", text));
    return count;
  }
  const std::string name = fmt::format("{}.weight", kind_.classifier.front());
  const Entry& entry = entry_of(name);
  // A class takes at least a byte, so a damaged shape cannot ask for a model far larger than the file.
  if (entry.shape.size() != 2 || entry.shape[0] < 1 || entry.shape[0] > entry.size) {
    throw_mismatch(fmt::format("{} has the shape {}, not [classes, inputs]", name, to_string(entry.shape)));
  }
  return entry.shape[0];
}

ShapeInFile WeightFile::shapes() const {
  return [this](const std::string& name) {
    const Entry* entry = find(name) != nullptr ? &entry_of(name) : nullptr;
    const auto is_plausible = [entry](std::int64_t side) {
      return side >= 1 && side <= std::min<std::int64_t>(entry->size, 1 << 20);
    };
    return entry != nullptr && std::ranges::all_of(entry->shape, is_plausible) ? entry->shape : Shape();
  };
}

bool WeightFile::load_into(const Module& model, Classifier classifier) const {
  check_contents(model, classifier);
  bool summed_colours = false;
  for (const ModelParameter& each : model.parameters()) {
    if (classifier == Classifier::keep_own && is_in_classifier(each.name)) continue;
    const bool is_written_in_place = !each.parameter->is_sharded() && !each.parameter->half_value();
    const bool is_interpolated = !shape_before_interpolation(model, each).empty();
    if (each.layout == Layout::same && is_written_in_place && !is_interpolated &&
        read_if_finite(*find(each.name), each.parameter->value()))
      continue;
    std::vector<float> values = finite_values(each.name);
    if (is_interpolated) values = interpolate_positions(model, values);
    if (const Shape& found = entry_of(each.name).shape; is_grey_of(kind_, each, found)) {
      values = sum_colours(values, found[2] * found[3]);
      summed_colours = true;
    }
    const Tensor loaded = Tensor::from_floats(each.parameter->device(), shape_in_files(each), values);
    each.parameter->assign(relayout(each, loaded, /*to_files=*/false));
  }
  for (const auto& [layer, running] : model.statistics()) {
    const std::vector<float> variances = finite_values(layer + variance_suffix);
    if (std::ranges::min(variances) < 0) throw_mismatch(fmt::format("{}{} is negative", layer, variance_suffix));
    Device& device = running->mean.device();
    running->mean.copy_from(Tensor::from_floats(device, running->mean.shape(), finite_values(layer + mean_suffix)));
    running->variance.copy_from(Tensor::from_floats(device, running->mean.shape(), variances));
    if (const Stored* batches = find(layer + batches_suffix)) running->batches = batches->file->count(batches->name);
  }
  return summed_colours;
}

const WeightFile::Stored* WeightFile::find(const std::string& name) const {
  for (const std::string& prefix : prefixes_) {
    if (const auto found = tensors_.find(prefix + name); found != tensors_.end()) return &found->second;
  }
  return nullptr;
}

const WeightFile::Entry& WeightFile::entry_of(const std::string& name) const {
  if (const Stored* stored = find(name)) return stored->entry();
  const bool lacks_classifier = has_transformers_names_ && !kind_.reads_tokens() && is_in_classifier(name);
  throw_mismatch(fmt::format("it has no tensor {}", name_in_file(name)),
                 lacks_classifier ? "It has no classifier, so train one with --new-classifier" : "");
}

void WeightFile::check_shape(const std::string& name, const Shape& wanted) const {
  const Shape& found = entry_of(name).shape;
  if (found == wanted) return;
  const bool only_classes_differ = is_in_classifier(name) && found.size() == wanted.size() &&
                                   std::equal(found.begin() + 1, found.end(), wanted.begin() + 1);
  throw_mismatch(fmt::format("{} has the shape {}, not {}", name_in_file(name), to_string(found), to_string(wanted)),
                 only_classes_differ ? "To train it for another class count, pass --new-classifier" : "");
}

void WeightFile::check_contents(const Module& model, Classifier classifier) const {
  std::set<const Entry*> wanted;
  const auto want = [&](const std::string& name) {
    if (const Stored* stored = find(name)) wanted.insert(&stored->entry());
  };
  for (const ModelParameter& each : model.parameters()) {
    want(each.name);
    if (classifier == Classifier::keep_own && is_in_classifier(each.name)) continue;
    const Shape saved = shape_before_interpolation(model, each);
    if (!is_grey_of(kind_, each, entry_of(each.name).shape))
      check_shape(each.name, saved.empty() ? shape_in_files(each) : saved);
  }
  for (const auto& [layer, running] : model.statistics()) {
    for (const char* suffix : {mean_suffix, variance_suffix}) check_shape(layer + suffix, running->mean.shape());
    if (find(layer + batches_suffix) != nullptr) check_shape(layer + batches_suffix, {});  // Old files have none.
    for (const char* suffix : {mean_suffix, variance_suffix, batches_suffix}) want(layer + suffix);
  }
  for (const auto& [name, stored] : tensors_) {
    if (!wanted.contains(&stored.entry()))
      throw_mismatch(fmt::format("it has a tensor {} that the model does not have", stored.name));
  }
}

std::string WeightFile::name_in_file(const std::string& name) const {
  return has_transformers_names_ && kind_.family->saved_name != nullptr ? kind_.family->saved_name(name) : name;
}

bool WeightFile::is_in_classifier(const std::string& name) const {
  return std::ranges::any_of(kind_.classifier, [&](std::string_view layer) { return is_within(name, layer); });
}

std::vector<float> WeightFile::finite_values(const std::string& name) const {
  std::vector<float> values = find(name)->file->floats(find(name)->name);
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return values;
  throw InputError(fmt::format("{}: {} holds NaN or infinity. Use weights from before that run diverged", path_,
                               name_in_file(name)));
}

void WeightFile::throw_mismatch(const std::string& reason, std::string_view remedy) const {
  const auto saved_from = metadata().find("model");
  std::string advice(remedy.empty() ? "Use weights of this model, for this image shape and class count" : remedy);
  if (remedy.empty() && kind_.reads_tokens()) advice = "Use weights of this model";
  if (remedy.empty() && kind_.is_own) advice = "Use weights of this model, with the data and the flags of their run";
  if (saved_from != metadata().end() && saved_from->second != kind_.name)
    advice = fmt::format("It holds weights of {0}; pass --model {0}", saved_from->second);
  if (saved_from == metadata().end() && !config_) refuse_other_model_type();
  throw InputError(fmt::format("{} does not fit {}: {}. {}", path_, kind_.name, reason, advice));
}

}  // namespace ringfuse::models
