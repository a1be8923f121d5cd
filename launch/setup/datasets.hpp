#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/data/datasets/classes.hpp>
#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/launch/config/data_config.hpp>
#include <ringfuse/launch/config/seed.hpp>
#include <ringfuse/launch/output/model_files.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

inline constexpr std::string_view own_format = "the program's own";
inline constexpr std::int64_t synthetic_samples = 65536;

/// The training and validation splits, and what was found out while opening them.
struct Datasets {
  std::unique_ptr<data::Dataset> training;  ///< Null for eval, and for a Trainer.
  std::unique_ptr<data::Dataset> held_out;  ///< May be null for train. For predict, the samples to predict.
  data::InputSpec spec{};
  std::string spec_origin{};                ///< The weights that `spec` comes from, if any.
  bool evaluates_training_samples = false;  ///< The weights were trained on the samples of `held_out`.
  bool is_for_prediction = false;
  std::vector<std::int64_t> known_targets{};  ///< How many samples of the first split have each target.
  double chance_loss = 0;  ///< The loss of a model that knows only how common each class is; 0 if unknown.
  std::optional<data::ImageTransform> preparation{};  ///< Unset for tokens, fields and a program's own samples.
  bool is_reshaped = false;  ///< The model's input differs in size or channels from what is stored.
  std::string format{};
  std::string description{};  ///< As in "images of 1x28x28 in 10 classes".
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
  SampleForm own_form{};                       ///< Set for a program's own samples, and for synthetic fields.
  ModelFiles tokenizer_files{};                ///< For --out, so that it can read and write text too.
  bool reads_fields = false;                   ///< From files, and normalised as `spec` says.
  std::vector<data::DatasetSource> sources{};  ///< For predict: where the coordinates of the fields are.
};

/// Makes the data set that prepares a split's inputs.
using DatasetMaker = std::function<std::unique_ptr<data::Dataset>(data::Samples samples, bool is_trained_on)>;

/// What the data is opened for.
struct DataUse {
  const models::ModelKind& model;
  DType input_type;
  std::int64_t sequence_length;  ///< Tokens in a sample; 0 for images.
  Seed seed;
  std::string init{};  ///< --init, beside which there may be a tokenizer.
};

/// Throws InputError for the first flag that is given, since none of them applies to `what`.
void reject_flags(std::initializer_list<std::pair<bool, const char*>> flags, const std::string& what);

/// Adds what was found out while opening the files to the notes and warnings.
void add_notes(Datasets& opened, const data::OpenContext& context);

/// The classes or the vocabulary, as far as the flags and the weights give them.
data::Classes stated_classes(const DataConfig& config, const DataUse& use, const data::InputSpec& trained);

}  // namespace ringfuse::launch
