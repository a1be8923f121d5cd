#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/text/tokenizer.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {

/// The language model that --init names, without any data. Only `load` reads the weights' values, so that bad input is
/// refused before that. All methods throw InputError.
class SavedLanguageModel {
 public:
  /// The settings must outlive it.
  explicit SavedLanguageModel(const RunConfig& config);

  const models::WeightFile& weights() const { return weights_; }
  /// Where the tokenizer and the generation settings are.
  std::filesystem::path folder() const;
  std::optional<std::int32_t> tokenizer_eos() const { return tokenizer_ ? tokenizer_->eos_id() : std::nullopt; }
  std::int64_t vocabulary() const { return plan_.classes; }

  /// The most tokens in a sequence; 0 if there is no limit.
  std::int64_t context() const;

  /// The tokens in a training sample, or the model's default if the weights do not say.
  std::int64_t trained_length() const { return plan_.input.at(0); }

  /// How many positions training has reached, where that is known to be less than the context; else 0.
  std::int64_t trained_positions() const;

  std::vector<std::int32_t> encode(std::string_view text) const;

  /// It may end within a character.
  std::string bytes_of(std::int32_t token) const;

  std::unique_ptr<models::Model> load(Device& device) const;

 private:
  const RunConfig& config_;
  models::WeightFile weights_;
  data::InputSpec spec_;
  models::Blueprint plan_;
  std::shared_ptr<const text::Tokenizer> tokenizer_;  ///< Null for a model of bytes.
};

}  // namespace ringfuse::launch
