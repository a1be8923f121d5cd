#pragma once

#include <memory>
#include <optional>

#include <ringfuse/comm/c/context.hpp>
#include <ringfuse/comm/engine/collectives.hpp>

/// Either a named collective or a group's operation.
struct ringfuse_request {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<ringfuse_engine> context;
  std::optional<ringfuse::comm::Handle> named;
  ringfuse::comm::GroupOperationPtr of_group{};
};

namespace ringfuse::comm::c {

/// Throws an InputError for an invalid op or wire type.
ReduceOptions reduce_options(const ringfuse_call& call);

}  // namespace ringfuse::comm::c
