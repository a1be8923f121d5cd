#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/core/data/datasets/image_dataset.hpp>
#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/data/rank_group.hpp>
#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

inline constexpr std::string_view own_format = "the program's own";

struct OpenData {
  std::unique_ptr<data::Dataset> training;  ///< Null for eval.
  std::unique_ptr<data::Dataset> held_out;  ///< May be null for train.
  data::InputSpec spec{};
  std::string follows{};                      ///< The weights that it is from, if any.
  std::string_view scored_kind = "held-out";  ///< Or "training", if the weights were trained on those samples.
  double chance_loss = 0;  ///< That of a model which knows only how common each class is; 0 if unknown.

  std::optional<data::Preparation> preparation{};  ///< Unset for tokens and a program's own samples.
  bool is_reshaped = false;                        ///< The size and the channels are not simply those of an array.

  std::string format{};
  std::string description{};  ///< As in "images of 1x28x28 in 10 classes".
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
  SampleForm own_form{};  ///< Of a program's own samples.
};

/// Collective. Opens and checks --data, as the model needs it and as its weights were trained. `length` is the tokens
/// in a sample. Throws InputError.
OpenData open_data(data::RankGroup& group, Job job, const Options& options, data::InputSpec trained,
                   std::int64_t length);

}  // namespace ringfuse::launch
