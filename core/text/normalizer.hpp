#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ringfuse/core/text/tokenizer_spec.hpp>

namespace ringfuse::text {

/// Unicode normalisation by ICU. As in Hugging Face's tokenizers, NFC and its kin leave out what is newer than
/// Unicode 9.
class Normalizer {
 public:
  explicit Normalizer(std::vector<Normalization> steps) : steps_(std::move(steps)) {}

  /// Returns `text` itself if there are no steps, and else a view of `buffer`.
  std::string_view normalize(std::string_view text, std::string& buffer) const;

  /// What one character becomes; nothing if it may combine or change places with the text before it.
  std::optional<std::string> normalize_alone(std::string_view character) const;

 private:
  std::vector<Normalization> steps_;
};

}  // namespace ringfuse::text
