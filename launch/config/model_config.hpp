#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

/// Which model, of what size, from which weights, and which of its layers train.
struct ModelConfig {
  const models::ModelKind* kind = nullptr;
  bool is_named = false;   ///< By --model. Otherwise `kind` may be a program's default.
  models::ModelSize size;  ///< A 0 takes the size from `init`, else the model's default.
  std::string init;        ///< The path of the starting weights, if any.
  double dropout = 0;
  double label_smoothing = 0;
  bool sync_batch_norm = false;
  bool new_classifier = false;
  std::vector<std::string> freeze;
  std::vector<std::string> train_only;
  std::optional<double> rope_theta;
  bool unties_embeddings = false;
};

/// A flag such as --depth, and the member that it sets.
struct SizeFlag {
  std::string_view name;
  std::int64_t models::ModelSize::*field;
};

inline constexpr std::array size_flags{
    SizeFlag{"depth", &models::ModelSize::depth},          SizeFlag{"width", &models::ModelSize::width},
    SizeFlag{"heads", &models::ModelSize::heads},          SizeFlag{"context", &models::ModelSize::context},
    SizeFlag{"kv-heads", &models::ModelSize::kv_heads},    SizeFlag{"mlp-width", &models::ModelSize::mlp_width},
    SizeFlag{"patch-size", &models::ModelSize::patch_size}};

}  // namespace ringfuse::launch
