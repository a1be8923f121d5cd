#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace ringfuse::io {

/// Tells inputs apart by their content. It guards against mistakes, not against forgery.
class Fingerprint {
 public:
  Fingerprint& add(std::span<const std::byte> bytes);

  /// Sixteen hexadecimal digits.
  std::string text() const;

 private:
  std::uint64_t hash_ = 0;
};

}  // namespace ringfuse::io
