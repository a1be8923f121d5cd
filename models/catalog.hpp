#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <ringfuse/models/blueprint.hpp>

namespace ringfuse::models {

struct Family;

/// The shape of a tensor in a weight file; empty if there is none of that name.
using ShapeInFile = std::function<Shape(const std::string& name)>;

/// What --model selects: a model's name, builder and defaults, and how to read its weight files.
struct ModelKind {
  std::string_view name;
  std::string_view summary;

  Builder build;

  /// The layers whose shapes depend on the class count, which is the first dimension of the first layer's weight. It
  /// may be empty for a user's model.
  std::vector<std::string_view> classifier;

  /// The default data shape and sizes.
  Blueprint usual;
  /// Optional: infers the sizes from the shapes in a weight file.
  ModelSize (*size_in_file)(const ShapeInFile& shape_of) = nullptr;
  /// Synthetic validation samples: few enough to evaluate in seconds on a CPU.
  std::int64_t synthetic_held_out = 1024;
  Recipe recipe;
  bool takes_features = false;  ///< It accepts feature vectors as well as images.
  bool is_own = false;          ///< Defined by a user's program, not built in.
  Loss loss{};                  ///< Optional: replaces the default loss.

  const Family* family = nullptr;  ///< Set if it passes to and from transformers.
  double fine_tuning_rate = 0;     ///< If set, it replaces the recipe's learning rate in a run with --init.
  /// Optional: replaces `build` for a model whose layers are those of a weight file.
  Builder (*builder_for_file)(const ShapeInFile& shape_of) = nullptr;

  bool maps_fields = false;  ///< Its targets must be fields on the grid of its inputs.

  bool reads_tokens() const { return recipe.length > 0; }
};

/// The built-in models.
std::span<const ModelKind> catalog();

/// Throws InputError, before memory runs out, if the ranks could not hold about this many parameters with their
/// gradients and optimizer state.
void check_parameter_count(const Blueprint& plan, std::int64_t estimate);

// Each is defined in its model's file.
ModelKind mlp();
ModelKind cnn();
ModelKind resnet20();
ModelKind resnet18();
ModelKind resnet34();
ModelKind resnet50();
ModelKind resnet101();
ModelKind resnet152();
ModelKind resnet();
ModelKind gpt_tiny();
ModelKind gpt2();
ModelKind lstm();
ModelKind llama();
ModelKind vit();
ModelKind unet();

}  // namespace ringfuse::models
