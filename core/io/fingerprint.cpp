#include <memory>
#include <vector>

#include <fmt/format.h>
#include <xxhash.h>

#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::io {

Fingerprint& Fingerprint::add(std::span<const std::byte> bytes) {
  hash_ = XXH64(bytes.data(), bytes.size(), hash_);
  return *this;
}

Fingerprint& Fingerprint::add_all(const std::function<std::size_t(std::span<std::byte>)>& source) {
  const std::unique_ptr<XXH64_state_t, decltype(&XXH64_freeState)> state(XXH64_createState(), XXH64_freeState);
  if (!state) throw std::bad_alloc();
  XXH64_reset(state.get(), hash_);
  std::vector<std::byte> piece(1U << 20U);
  while (const std::size_t count = source(piece)) XXH64_update(state.get(), piece.data(), count);
  hash_ = XXH64_digest(state.get());
  return *this;
}

std::string Fingerprint::text() const { return fmt::format("{:016x}", hash_); }

}  // namespace ringfuse::io
