#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/core/data/crew.hpp>
#include <ringfuse/core/data/image_dataset.hpp>
#include <ringfuse/launch/options.hpp>

namespace ringfuse::launch {

struct ClassCount {
  std::int64_t count = 0;
  std::string origin;                ///< For messages.
  std::vector<std::string> names{};  ///< Sorted; empty if they are not known.
};

inline constexpr std::string_view own_format = "the program's own";

struct OpenData {
  std::unique_ptr<data::Dataset> training;  ///< Null for eval.
  std::unique_ptr<data::Dataset> held_out;  ///< May be null for train.
  std::int64_t classes = 0;
  std::vector<std::string> class_names{};  ///< Empty if they have only numbers.

  std::optional<data::Preparation> preparation{};  ///< Unset for tokens and a program's own samples.
  bool is_reshaped = false;                        ///< The size and the channels are not simply those of an array.

  std::string format{};
  std::string description{};  ///< As in "images of 1x28x28 in 10 classes".
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
  SampleForm own_form{};  ///< Of a program's own samples.
};

/// Collective. Opens and checks --data, as the model needs it. `length` is the tokens in a sample. Throws InputError.
OpenData open_data(data::Crew& crew, Job job, const Options& options, const std::optional<ClassCount>& stated,
                   std::int64_t length);

}  // namespace ringfuse::launch
