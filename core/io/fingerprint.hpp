#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace ringfuse::io {

/// An incremental hash (XXH64) that tells inputs apart. It guards against mistakes, not against forgery.
class Fingerprint {
 public:
  Fingerprint& add(std::span<const std::byte> bytes);

  /// Gives the same result as one `add` of all the bytes of `source`.
  Fingerprint& add_all(const std::function<std::size_t(std::span<std::byte>)>& source);

  std::uint64_t value() const { return hash_; }

  /// Sixteen hexadecimal digits.
  std::string text() const;

 private:
  std::uint64_t hash_ = 0;
};

}  // namespace ringfuse::io
