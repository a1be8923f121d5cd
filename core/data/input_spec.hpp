#pragma once

#include <ringfuse/core/data/field_spec.hpp>
#include <ringfuse/core/data/options.hpp>
#include <ringfuse/core/data/resize_spec.hpp>

// Every decision that training makes about its input. Weights and checkpoints store it, so that later commands prepare
// their data the same way instead of deciding again.

namespace ringfuse::data {

/// The columns of a CSV file that a model uses.
struct ColumnSpec {
  std::vector<std::string> features;  ///< Their names in the model's order, or none without a header.
  std::int64_t count = 0;             ///< The number of features.
  std::string label;
  std::int64_t label_index = 0;  ///< The number of features before the label.

  /// For a regression or --inputs: the training table's width, and where its columns were, from 0. They apply to files
  /// without a header.
  std::int64_t width = 0;
  std::vector<std::int32_t> feature_places{};
  std::vector<std::int32_t> target_places{};  ///< Or the label's.
};

/// What a regression predicts. The model outputs (target - mean) / deviation. All three are empty for classification.
struct TargetSpec {
  std::vector<std::string> names;
  std::vector<double> mean;
  std::vector<double> deviation;

  std::int64_t count() const { return std::ssize(names); }
};

/// Recognises the data that a run was given. It is cheaper than Dataset::fingerprint.
struct DataFingerprint {
  std::string whole;
  std::string probes;  ///< Covers single training samples, or the first tokens, so it survives an edit.

  static auto fields(auto& self) { return std::tie(self.whole, self.probes); }
};

/// Which samples were held out.
struct SplitSpec {
  std::string training_split;   ///< --train-part
  std::string held_out_split;   ///< --test-part
  double fraction = 0;          ///< --holdout
  std::string files;            ///< A fingerprint of the training split's file names.
  DataFingerprint fingerprint;  ///< The training split, before --holdout is applied.
};

struct InputSpec {
  enum class Source : std::uint8_t {
    none,       ///< There are no weights, so the data decides.
    foreign,    ///< Another program saved the weights, and they say nothing.
    version_1,  ///< Old weights, with only the size, crop, normalisation and classes.
    current
  };
  Source source = Source::none;
  std::string origin;  ///< The file that this was read from, for messages.
  bool is_resumed = false;

  std::optional<ColumnSpec> columns;
  std::string axes;
  Shape sample_shape;

  std::optional<image::Size> size;  ///< 1x1 for features.
  std::int64_t channels = 0;
  bool has_16_bits = false;
  bool resized_crop = false;
  std::optional<ResizeSpec> resize;
  image::Alpha alpha = image::Alpha::blend;

  DataOptions::Values values = DataOptions::Values::automatic;
  double largest = 0;  ///< The magnitude that a typical sample's values reach, before normalisation.
  std::optional<Normalization> normalization;

  std::int64_t classes = 0;
  std::vector<std::string> class_names;  ///< Empty if the classes are only numbered.
  std::int64_t length = 0;               ///< Tokens in a sample.
  std::string tokenizer;                 ///< The tokenizer's fingerprint; empty if there is none.
  TargetSpec targets;
  FieldSpec fields;

  SplitSpec split;
  std::string flags;  ///< A fingerprint of the run's data flags.
};

}  // namespace ringfuse::data
