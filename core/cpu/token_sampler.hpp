#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <ringfuse/core/random.hpp>

namespace ringfuse::cpu {

/// How the next token is chosen. The steps apply in this order, and mean what they do in transformers.
struct Sampling {
  double repetition_penalty = 1;
  double temperature = 0;  ///< 0 is greedy.
  std::int64_t top_k = 0;  ///< 0 keeps all tokens.
  double top_p = 1;
};

/// False if a logit is NaN or plus infinity, or none is finite. A model may rule tokens out with minus infinity.
bool are_valid_logits(std::span<const float> logits);

/// Chooses each next token from the model's logits. The same generator and logits give the same tokens on any host.
class TokenSampler {
 public:
  TokenSampler(const Sampling& sampling, Random random, std::span<const std::int32_t> prompt, std::int64_t vocabulary);

  /// The logits must be valid. They are overwritten.
  std::int32_t next(std::span<float> logits);

 private:
  struct Candidate {
    float logit;
    std::int32_t token;
    float weight = 0;  ///< Proportional to the probability.
  };

  void remember(std::int32_t token);
  void penalize(std::span<float> logits) const;
  void collect_candidates(std::span<const float> logits);
  void weigh_candidates(float largest);
  void keep_top_p();
  std::int32_t draw();

  Sampling sampling_;
  Random random_;
  std::uint64_t draws_ = 0;
  std::vector<bool> is_seen_;
  std::vector<std::int32_t> seen_;
  std::vector<Candidate> candidates_;  ///< In the order of their tokens.
};

}  // namespace ringfuse::cpu
