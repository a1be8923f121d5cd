#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/comm/backends/backend.hpp>

// The entry points of the NCCL backend, a shared library that is loaded on first use. This header needs no NCCL.

namespace ringfuse {
class Device;
class Stream;
}  // namespace ringfuse

namespace ringfuse::comm {

struct NcclModule {
  static constexpr std::string_view name = "nccl";
  static constexpr std::string_view library = "NCCL";

  /// This rank's index in a process set, the set's size, and its settings.
  struct Membership {
    int member = 0;
    int members = 1;
    Backend& host;  ///< The set's host backend, which broadcasts NCCL's unique id.
    bool wants_ring = false;
    std::string mpi_setting;  ///< The flag or variable that selects MPI, for error messages.
  };

  /// As in "NCCL 2.28.9 (any algorithm)", or with what NCCL_ALGO says.
  std::string (*description)();

  /// Whether this version's calls block, as they do while they connect.
  bool (*blocks)();

  /// The backend connects during its first collective.
  std::unique_ptr<Backend> (*make_backend)(const Membership& membership, Device& device, Stream& stream);
};

}  // namespace ringfuse::comm
