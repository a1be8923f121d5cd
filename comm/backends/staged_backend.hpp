#pragma once

#include <memory>

#include <ringfuse/comm/backends/backend.hpp>
#include <ringfuse/core/device.hpp>

namespace ringfuse::comm {

/// The backend for GPU tensors without NCCL. It copies them to pinned memory, runs `host` on that, and copies back.
/// `host` must outlive it.
std::unique_ptr<Backend> make_staged_backend(Backend& host, Device& device, Stream& stream);

}  // namespace ringfuse::comm
