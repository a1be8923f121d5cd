#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <ringfuse/models/blueprint.hpp>
#include <ringfuse/models/decoder.hpp>
#include <ringfuse/models/families/rope.hpp>

namespace ringfuse::models {

struct LlamaConfig {
  /// Throws InputError for a blueprint that cannot be built.
  explicit LlamaConfig(const Blueprint& plan);

  std::int64_t vocabulary = 0;
  std::int64_t depth = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  std::int64_t mlp_width = 0;
  float attention_dropout = 0;
  float eps = 0;
  bool ties_embeddings = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  std::optional<std::int64_t> padding_token;  ///< nn.Embedding's padding_idx.
  Rope rope;
};

/// Generates text with the parameters of a Llama, and a key-value cache for `capacity` tokens.
std::unique_ptr<Decoder> make_llama_decoder(const Module& model, const LlamaConfig& config, std::int64_t capacity);

}  // namespace ringfuse::models
