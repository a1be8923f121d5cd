#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <ringfuse/models/blueprint.hpp>

namespace ringfuse::models {

/// The shape of a tensor in a weight file; empty if there is none of that name.
using ShapeInFile = std::function<Shape(const std::string& name)>;

struct ModelKind {
  std::string_view name;
  std::string_view summary;

  Builder build;

  /// The layers whose shapes follow from the class count. That is the first dimension of the first one's weight.
  /// A program's own model need not name any.
  std::vector<std::string_view> classifier;

  Blueprint usual;
  ModelSize (*size_in_file)(const ShapeInFile& shape_of) = nullptr;
  std::int64_t synthetic_held_out = 1024;  ///< Few enough to score in seconds on a CPU.
  Recipe recipe;
  bool takes_features = false;  ///< Samples that are no images.
  bool is_gpt2 = false;         ///< Its weights may have the names that transformers gives them.
  bool is_own = false;          ///< A program's.
  Loss loss{};                  ///< If not the usual one.

  bool reads_tokens() const { return recipe.length > 0; }
};

std::span<const ModelKind> catalog();

/// Throws InputError for a model that no rank could hold with its gradients and moments, before memory runs out.
void check_parameter_count(const Blueprint& plan, std::int64_t about);

/// By all modules on this thread. It shows a layer that was made, but not added to its model.
std::int64_t parameters_added_so_far();

// Each model's file describes it.
ModelKind mlp();
ModelKind cnn();
ModelKind resnet20();
ModelKind resnet18();
ModelKind resnet50();
ModelKind gpt_tiny();
ModelKind gpt2();
ModelKind lstm();

}  // namespace ringfuse::models
