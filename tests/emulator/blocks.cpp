#include <algorithm>
#include <array>
#include <vector>

#include <boost/context/detail/fcontext.hpp>
#include <boost/core/demangle.hpp>
#include <sys/mman.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#endif

#include "emulator/language.hpp"
#include "emulator/machine.hpp"

// Each thread of a block is a fiber. A warp runs as far ahead as it can, up to a barrier, before the next one starts,
// and every other block goes through its warps and lanes backwards: that is what shows a missing barrier.

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

namespace context = boost::context::detail;

constexpr unsigned warp_size = 32;
constexpr unsigned max_threads = 1024;
constexpr std::size_t stack_bytes = std::size_t{64} << 10U;

enum class State : std::uint8_t { runnable, at_shuffle, at_barrier, returned };

struct Stack {
  const void* bottom = nullptr;
  std::size_t size = 0;
};

struct Fiber {
  context::fcontext_t context = nullptr;
  Stack stack;
  State state = State::returned;
  std::uint64_t offered = 0;
  std::uint64_t received = 0;
  unsigned partner = 0;
};

std::array<Fiber, max_threads> fibers;
Fiber scheduler;
const std::function<void()>* kernel = nullptr;

/// AddressSanitizer must be told of each change of stack. `left` is set to the stack that we come back from.
void arrive([[maybe_unused]] void* fake_stack, [[maybe_unused]] Stack& left) {
#if defined(__SANITIZE_ADDRESS__)
  __sanitizer_finish_switch_fiber(fake_stack, &left.bottom, &left.size);
#endif
}

void switch_to(Fiber& other) {
  void* fake_stack = nullptr;
#if defined(__SANITIZE_ADDRESS__)
  __sanitizer_start_switch_fiber(&fake_stack, other.stack.bottom, other.stack.size);
#endif
  other.context = context::jump_fcontext(other.context, nullptr).fctx;
  arrive(fake_stack, other.stack);
}

void pause(State state) {
  fibers.at(threadIdx.x).state = state;
  switch_to(scheduler);
}

[[noreturn]] void run_threads(context::transfer_t from) {
  scheduler.context = from.fctx;
  arrive(nullptr, scheduler.stack);
  while (true) {
    (*kernel)();
    pause(State::returned);
  }
}

void resume(unsigned thread) {
  Fiber& fiber = fibers.at(thread);
  if (fiber.context == nullptr) {
    // The odd offsets keep the stacks' tops out of each other's cache sets.
    const std::size_t size = stack_bytes - 256 * std::size_t{thread % 64};
    void* stack = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fiber.stack = {stack, size};
    fiber.context = context::make_fcontext(static_cast<char*>(stack) + size, size, run_threads);
  }
  threadIdx = {thread, 0, 0};
  switch_to(fiber);
}

std::ptrdiff_t count(std::span<const Fiber> threads, State state) {
  return std::ranges::count(threads, state, &Fiber::state);
}

void run_warp(unsigned first, bool backwards) {
  const std::span<Fiber> warp(&fibers.at(first), warp_size);
  while (true) {
    for (unsigned lane = 0; lane < warp_size; ++lane) resume(first + (backwards ? warp_size - 1 - lane : lane));
    const std::ptrdiff_t shuffling = count(warp, State::at_shuffle);
    if (shuffling == 0) return;
    require(shuffling == warp_size, "only part of a warp reached a shuffle");
    for (Fiber& fiber : warp) fiber.received = warp[fiber.partner].offered;
  }
}

void run_block(bool backwards) {
  const std::span<const Fiber> block(fibers.data(), blockDim.x);
  while (true) {
    for (unsigned first = 0; first < blockDim.x; first += warp_size) {
      run_warp(backwards ? blockDim.x - warp_size - first : first, backwards);
    }
    const std::ptrdiff_t waiting = count(block, State::at_barrier);
    if (waiting == 0) return;
    require(waiting == blockDim.x, "only part of a block reached __syncthreads");
  }
}

}  // namespace

std::uint64_t shuffle_xor(unsigned mask, std::uint64_t bits, int distance) {
  require(mask == 0xFFFFFFFFU && distance > 0 && distance < static_cast<int>(warp_size), "an unsupported shuffle");
  Fiber& fiber = fibers.at(threadIdx.x);
  fiber.offered = bits;
  fiber.partner = (threadIdx.x % warp_size) ^ static_cast<unsigned>(distance);
  pause(State::at_shuffle);
  return fiber.received;
}

/// Any word that is the address of mapped memory is taken for a pointer.
void check_parameter(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(big_lock());
  for (std::size_t offset = 0; offset + sizeof(void*) <= bytes.size(); offset += sizeof(void*)) {
    char* word = nullptr;
    std::memcpy(&word, &bytes[offset], sizeof word);
    const auto address = reinterpret_cast<std::uintptr_t>(word);
    const bool is_mapped = address >> 46U == 1 && msync(word - address % 4096, 1, MS_ASYNC) == 0;
    require(!is_mapped || is_device_memory(word, 0), "a kernel was given a host pointer");
  }
}

void launch(const cudaLaunchConfig_t& config, const std::type_info& first_parameter, std::int64_t bytes,
            std::function<void()> thread) {
  const Cost cost{boost::core::demangle(first_parameter.name()), bytes};
  const Call call("kernel", name_of(config.stream), cost);
  require(config.gridDim.x > 0 && config.blockDim.x > 0 && config.blockDim.x <= max_threads &&
              config.blockDim.x % warp_size == 0 && config.dynamicSmemBytes == 0 &&
              config.gridDim.y * config.gridDim.z * config.blockDim.y * config.blockDim.z == 1,
          "a launch configuration that is invalid, or that the emulator does not run");
  const std::string broken = setting("RINGFUSE_EMULATOR_BROKEN");
  if (!broken.empty() && cost.what.find(broken) != std::string::npos) return;
  const auto run_grid = [config, thread = std::move(thread)] {
    static bool backwards = false;
    kernel = &thread;
    // A small grid makes each block take several jobs, as it does on large inputs.
    gridDim = dim3(std::min(config.gridDim.x, 5U));
    blockDim = config.blockDim;
    for (unsigned block = 0; block < gridDim.x; ++block) {
      blockIdx = {block, 0, 0};
      run_block(backwards = !backwards);
    }
  };
  if (setting("RINGFUSE_EMULATOR_AUDIT").empty()) return compute(config.stream, run_grid);
  enqueue(config.stream, [run_grid, cost] {
    trace("touched", std::to_string(bytes_touched_by(run_grid)), cost);
    return true;
  });
}

}  // namespace emulator

void __syncthreads() { emulator::pause(emulator::State::at_barrier); }  // NOLINT(bugprone-reserved-identifier)
