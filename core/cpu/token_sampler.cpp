#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include <ringfuse/core/cpu/rows.hpp>
#include <ringfuse/core/cpu/token_sampler.hpp>
#include <ringfuse/core/kernels/math.hpp>
#include <ringfuse/core/simd.hpp>

// A vocabulary is too large to sort for each token, so every step here takes linear time.

namespace ringfuse::cpu {
namespace {

constexpr float largest_float = std::numeric_limits<float>::max();

float largest_of(std::span<const float> values) {
  return fold(
      std::ssize(values), -largest_float, [&](std::int64_t i) { return values[i]; },
      [](float a, float b) { return b > a ? b : a; });
}

float kth_largest(std::span<const float> values, std::int64_t k) {
  std::vector<float> top(k);
  std::ranges::partial_sort_copy(values, top, std::greater());
  return top.back();
}

double total_weight(const auto& candidates) {
  double total = 0;
  for (const auto& each : candidates) total += each.weight;
  return total;
}

}  // namespace

bool are_valid_logits(std::span<const float> logits) {
  const float invalid =
      sum_over(std::ssize(logits), [&](std::int64_t i) { return logits[i] < INFINITY ? 0.0F : 1.0F; });
  return invalid == 0 && std::ranges::any_of(logits, [](float logit) { return logit > -INFINITY; });
}

TokenSampler::TokenSampler(const Sampling& sampling, Random random, std::span<const std::int32_t> prompt,
                           std::int64_t vocabulary)
    : sampling_(sampling), random_(random), is_seen_(vocabulary) {
  for (const std::int32_t token : prompt) remember(token);
}

std::int32_t TokenSampler::next(std::span<float> logits) {
  if (sampling_.repetition_penalty != 1) penalize(logits);
  const float largest = largest_of(logits);
  std::int32_t token = 0;
  if (sampling_.temperature == 0) {
    token = static_cast<std::int32_t>(std::ranges::find(logits, largest) - logits.begin());
  } else {
    collect_candidates(logits);
    weigh_candidates(largest);
    if (sampling_.top_p < 1) keep_top_p();
    token = draw();
  }
  remember(token);
  return token;
}

void TokenSampler::remember(std::int32_t token) {
  if (!is_seen_.at(token)) seen_.push_back(token);
  is_seen_[token] = true;
}

void TokenSampler::penalize(std::span<float> logits) const {
  const double penalty = sampling_.repetition_penalty;
  for (const std::int32_t token : seen_) {
    const double logit = logits[token];
    logits[token] = static_cast<float>(
        std::clamp<double>(logit < 0 ? logit * penalty : logit / penalty, -largest_float, largest_float));
  }
}

/// As in transformers, tokens that tie with the last of the top k stay too.
void TokenSampler::collect_candidates(std::span<const float> logits) {
  const bool keeps_all = sampling_.top_k == 0 || sampling_.top_k >= std::ssize(logits);
  const float least = std::max(-largest_float, keeps_all ? -largest_float : kth_largest(logits, sampling_.top_k));
  candidates_.resize(logits.size());
  std::size_t count = 0;
  for (std::int32_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= least) candidates_[count++] = {logits[token], token};
  }
  candidates_.resize(count);
}

void TokenSampler::weigh_candidates(float largest) {
  const auto factor =
      static_cast<float>(std::clamp<double>(1 / sampling_.temperature, 1 / largest_float, largest_float));
  vectorized(best_simd(), [&] {
    for (Candidate& each : candidates_) each.weight = kernels::exponential((each.logit - largest) * factor);
  });
}

/// Keeps the likeliest tokens up to the one with which their probabilities reach top_p, which it finds by bisection.
void TokenSampler::keep_top_p() {
  const auto is_likelier = [](const Candidate& a, const Candidate& b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
  };
  const double total = total_weight(candidates_);
  // Tokens below this have less than 1 - top_p together, however many they are. The likeliest has a weight of 1.
  const double negligible = std::min(1.0, (1 - sampling_.top_p) * total / static_cast<double>(candidates_.size()));
  std::erase_if(candidates_, [&](const Candidate& each) { return each.weight < negligible; });

  std::vector<Candidate> ranked = candidates_;
  std::span<Candidate> range = ranked;
  double missing = sampling_.top_p * total;
  while (range.size() > 1) {
    const std::span<Candidate> likelier = range.first(range.size() / 2);
    std::ranges::nth_element(range, range.begin() + std::ssize(likelier), is_likelier);
    const double weight = total_weight(likelier);
    range = weight >= missing ? likelier : range.subspan(likelier.size());
    if (weight < missing) missing -= weight;
  }
  std::erase_if(candidates_, [&](const Candidate& each) { return is_likelier(range[0], each); });
}

std::int32_t TokenSampler::draw() {
  const double uniform = static_cast<double>(random_.bits(draws_++) >> 11U) * 0x1p-53;
  const double point = uniform * total_weight(candidates_);
  double sum = 0;
  for (const Candidate& each : candidates_) {
    sum += each.weight;
    if (sum > point) return each.token;
  }
  return candidates_.back().token;  // Not reached: the last sum is the total, which is above the point.
}

}  // namespace ringfuse::cpu
