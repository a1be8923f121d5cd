#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/data/options.hpp>
#include <ringfuse/core/data/own_samples.hpp>
#include <ringfuse/launch/program.hpp>

namespace ringfuse::launch {

/// Where the samples come from, and how they are prepared.
struct DataConfig {
  bool is_for_estimate = false;  ///< Only the shapes of the samples matter.
  data::DataOptions files;
  data::ImageOptions images;
  std::optional<std::int64_t> classes;  ///< Or the vocabulary.
  std::string class_names;              ///< The path of a file.
  std::string tokenizer;                ///< The path of a tokenizer.json, or of its folder.
  std::optional<std::int64_t> sequence_length;
  std::optional<std::int64_t> workers;

  // The parser folds these two into `images`, once it has seen all flags.
  std::optional<std::int64_t> crop_padding;
  data::Normalization mean_and_std;

  // Either of these replaces the built-in formats.
  decltype(Program::open_data) open_own_data;
  std::optional<SampleForm> trainer_samples;  ///< A Trainer has no data set: the program hands it each batch.
  data::Normalization trainer_target_scale;   ///< --target-mean and --target-std

  bool is_synthetic() const { return files.path == "synthetic"; }
};

/// What all ranks must agree on before they open the data together; the path may differ. Weights store a fingerprint of
/// these values, so their order and spelling must stay.
comm::Settings data_settings(const DataConfig& config, std::string_view model_name);

}  // namespace ringfuse::launch
