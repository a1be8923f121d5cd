#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

/// What a program asks of a Trainer.
struct TrainerRequest {
  std::optional<OwnModel> model;  ///< Without one, --model or --init names a built-in one.
  SampleForm form;
  std::vector<std::string> flags;
  Shape written_input{};  ///< For messages: `form.input` in the program's own order, if that may differ.
};

/// A Trainer's settings, and the model that they point to.
class TrainerConfig {
 public:
  /// Parses and checks the flags. Throws InputError.
  explicit TrainerConfig(const TrainerRequest& request);

  const RunConfig& run() const { return run_; }

 private:
  Registry registry_;
  models::ModelKind kind_;
  RunConfig run_;
};

}  // namespace ringfuse::launch
