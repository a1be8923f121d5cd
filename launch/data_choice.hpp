#pragma once

#include <memory>
#include <optional>
#include <string>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/launch/options.hpp>

namespace ringfuse::launch {

struct ClassCount {
  std::int64_t count = 0;
  std::string origin;  ///< For messages.
};

struct OpenData {
  std::unique_ptr<data::Dataset> training;  ///< Null for eval.
  std::unique_ptr<data::Dataset> held_out;  ///< May be null for train.
  models::ImageSize image;
  std::int64_t classes = 0;

  /// As in "images of 1x28x28 in 10 classes".
  std::string description;
};

/// Opens and checks --data, as the model needs it. `length` is the tokens in a sample. Throws InputError.
OpenData open_data(Job job, const Options& options, const std::optional<ClassCount>& stated, std::int64_t length);

}  // namespace ringfuse::launch
