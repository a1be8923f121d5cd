#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/comm/backends/backend.hpp>

// What the NCCL module exports. This header needs no NCCL.

namespace ringfuse {
class Device;
class Stream;
}  // namespace ringfuse

namespace ringfuse::comm {

struct NcclModule {
  static constexpr std::string_view name = "nccl";
  static constexpr std::string_view library = "NCCL";

  struct Membership {
    int member = 0;
    int members = 1;
    Backend& host;  ///< Of the same ranks, for NCCL's id.
    bool wants_ring = false;
    std::string mpi_setting;  ///< For messages.
  };

  /// As in "NCCL 2.28.9 (any algorithm)", or with what NCCL_ALGO says.
  std::string (*description)();

  /// It connects in its first work.
  std::unique_ptr<Backend> (*make_backend)(const Membership& membership, Device& device, Stream& stream);
};

}  // namespace ringfuse::comm
