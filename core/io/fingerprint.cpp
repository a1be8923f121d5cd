#include <fmt/format.h>
#include <xxhash.h>

#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::io {

Fingerprint& Fingerprint::add(std::span<const std::byte> bytes) {
  hash_ = XXH64(bytes.data(), bytes.size(), hash_);
  return *this;
}

std::string Fingerprint::text() const { return fmt::format("{:016x}", hash_); }

}  // namespace ringfuse::io
