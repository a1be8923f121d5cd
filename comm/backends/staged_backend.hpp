#pragma once

#include <memory>

#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/core/device.hpp>

namespace ringfuse::comm {

/// For a GPU without NCCL: copies to pinned memory, runs `host` there, and copies back. `host` outlives it.
std::unique_ptr<Backend> make_staged_backend(Backend& host, Device& device, Stream& stream);

}  // namespace ringfuse::comm
