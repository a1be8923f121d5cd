#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <ringfuse/comm/reducer.hpp>

// What the NCCL module exports. This header needs no NCCL.

namespace ringfuse::comm {

struct NcclModule {
  static constexpr std::string_view name = "nccl";
  static constexpr std::string_view library = "NCCL";

  struct Membership {
    std::string id;
    int rank = 0;
    int ranks = 1;
  };

  /// As in "2.28.9".
  std::string (*version)();

  /// One rank makes the id, and all connect with it.
  std::string (*make_id)();

  /// Collective. No reduction on a 16-bit wire may have more than `most_packed` values.
  std::unique_ptr<Reducer> (*connect)(const Membership& membership, Device& device, Stream& stream,
                                      std::int64_t most_packed);
};

}  // namespace ringfuse::comm
