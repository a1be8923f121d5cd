#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include <ringfuse/core/io/safetensors_set.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/config_file.hpp>

// Weight files are safetensors with PyTorch's names and layouts, so they pass to and from `load_state_dict`.

namespace ringfuse::models {

/// The metadata of format version 2 holds the whole input specification, and that of version 1 part of it. Files from
/// other programs have no version.
inline constexpr const char* weights_format_key = "ringfuse_format";
inline constexpr std::string_view weights_format_version = "2";

// A batch norm's running statistics are stored under its name followed by these.
inline constexpr const char* mean_suffix = ".running_mean";
inline constexpr const char* variance_suffix = ".running_var";
inline constexpr const char* batches_suffix = ".num_batches_tracked";

inline constexpr const char* classes_key = "classes";  ///< The metadata's key for the class count.

// Weights with this metadata belong to a Hugging Face folder, and are saved under names that transformers loads.
inline constexpr const char* library_key = "library";
inline constexpr const char* transformers_library = "transformers";
bool is_for_transformers(const io::Metadata& metadata);

Shape shape_in_files(const ModelParameter& each);

/// Changes a parameter's values from our layout to the files', or back.
Tensor relayout(const ModelParameter& each, const Tensor& values, bool to_files);

/// The sizes that the metadata holds for this model, with their keys.
std::vector<std::pair<const char*, std::int64_t ModelSize::*>> sizes_in_metadata(const ModelKind& kind);

/// Adds the metadata that every weight file has, and the model sizes that cannot be inferred from tensor shapes.
io::Metadata complete_metadata(const ModelKind& kind, const ModelSize& size, io::Metadata metadata);

/// The tensors of a weight file with this metadata. They read the model when their values are asked for.
std::vector<io::TensorToSave> tensors_to_save(const Module& model, const io::Metadata& metadata);

void save_weights(const Module& model, const ModelKind& kind, const std::filesystem::path& path,
                  const ModelSize& size = {}, io::Metadata metadata = {}, const io::BeforeCommit& before_commit = {});

/// Loads a weight file into one kind of model. All methods throw InputError if the file does not fit it.
///
/// It accepts files as PyTorch's users save them: in shards, from inside wrappers such as DDP and torch.compile, and
/// with tied tensors stored once. It checks the config.json of a Hugging Face folder against the weights.
class WeightFile {
 public:
  WeightFile(const std::filesystem::path& path, const ModelKind& kind);

  std::string fingerprint() const { return files_.fingerprint(); }
  const io::Metadata& metadata() const { return files_.metadata(); }
  std::filesystem::path folder() const { return files_.folder(); }

  /// transformers' config.json, if one describes these weights.
  const std::optional<ConfigFile>& config() const { return config_; }

  /// Whether the tensors have names that only transformers gives them.
  bool has_transformers_names() const { return has_transformers_names_; }

  /// Looks up shapes by our names. It must not outlive this object.
  ShapeInFile shapes() const;

  /// The class count and the sizes of the saved model. The class count is 0 if neither a classifier nor the metadata
  /// gives it.
  std::int64_t classes() const;
  ModelSize size() const;

  enum class Classifier : std::uint8_t { load, keep_own };

  /// The file must have exactly the model's tensors, in their shapes and with finite values. As an exception, filters
  /// for colour images are summed into filters for grey ones; it returns whether any were. A ViT's position embeddings
  /// are interpolated to the model's image size.
  bool load_into(const Module& model, Classifier classifier = Classifier::load) const;

 private:
  using Entry = io::SafetensorsFile::Entry;

  using Stored = io::SafetensorsSet::Tensor;

  void read_config();
  void refuse_other_model_type() const;
  std::string name_in_file(const std::string& name) const;
  const Stored* find(const std::string& name) const;
  const Entry& entry_of(const std::string& name) const;
  void check_shape(const std::string& name, const Shape& wanted) const;
  void check_contents(const Module& model, Classifier classifier) const;
  bool is_in_classifier(const std::string& name) const;
  std::vector<float> finite_values(const std::string& name) const;
  [[noreturn]] void throw_mismatch(const std::string& reason, std::string_view remedy = {}) const;

  std::string path_;
  io::SafetensorsSet files_;
  const ModelKind& kind_;
  std::map<std::string, Stored> tensors_;
  /// Prefixes that all names share, shortest first. Any of them may come from a wrapper.
  std::vector<std::string> prefixes_{""};
  bool has_transformers_names_ = false;
  std::optional<ConfigFile> config_;
};

}  // namespace ringfuse::models
