#pragma once

#include <cstdint>
#include <memory>

#include <ringfuse/core/cuda/modules.hpp>

namespace ringfuse::cuda {

enum class Priority : std::uint8_t { normal, high };

/// Makes a stream that never synchronises with CUDA's default stream, and has a memory pool of its own. `other` is the
/// pool of another stream of this GPU, if there is one.
std::unique_ptr<Stream> make_stream(int gpu, const Gpu& properties, Priority priority, MemoryPool* other);

std::unique_ptr<Event> make_event(int gpu, bool is_timed = false);

}  // namespace ringfuse::cuda
