#pragma once

#include <ringfuse/core/data/request.hpp>

// All that training decides about its input. Weights and checkpoints carry it, and later commands follow it instead of
// judging their own data.

namespace ringfuse::data {

struct ColumnSpec {
  std::vector<std::string> features;  ///< Their names in the model's order, or none without a header.
  std::int64_t count = 0;             ///< Of the features.
  std::string label;
  std::int64_t label_place = 0;  ///< How many features come before it.
};

/// Tells the data that a run was given from other data, for less than a run's own fingerprints cost.
struct DataFingerprint {
  std::string whole;
  std::string some;  ///< Of single samples that were trained on, or of the first tokens. It outlasts an edit.

  static auto fields(auto& self) { return std::tie(self.whole, self.some); }
};

/// Which samples were held out.
struct SplitSpec {
  std::string training_split;  ///< The flags, as the next two.
  std::string held_out_split;
  double fraction = 0;
  std::string files;      ///< A fingerprint of the names in the training part.
  DataFingerprint print;  ///< Of the training part, before the fraction was taken out.
};

struct InputSpec {
  enum class Source : std::uint8_t {
    none,       ///< There are no weights, so the data decides.
    foreign,    ///< Another program saved the weights, and they say nothing.
    version_1,  ///< They have only the size, the crop, the normalisation and the classes.
    whole
  };
  Source source = Source::none;
  std::string origin;  ///< For messages.
  bool is_resumed = false;

  std::optional<ColumnSpec> columns;
  std::string axes;
  Shape sample_shape;

  std::optional<image::Size> size;  ///< 1x1 for features.
  std::int64_t channels = 0;
  bool has_16_bits = false;
  bool resized_crop = false;
  image::Alpha alpha = image::Alpha::blend;

  Request::Values values = Request::Values::automatic;
  double largest = 0;  ///< The magnitude that a typical sample's values reach, before normalisation.
  std::optional<Normalization> normalization;

  std::int64_t classes = 0;
  std::vector<std::string> class_names;  ///< Empty if they have only numbers.
  std::int64_t length = 0;               ///< Tokens in a sample.

  SplitSpec split;
  std::string flags;  ///< A fingerprint of those that the run was given for its data.
};

}  // namespace ringfuse::data
