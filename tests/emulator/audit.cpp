#include <csignal>
#include <cstdint>

#include <sys/mman.h>
#include <ucontext.h>

#include "emulator/machine.hpp"

// Measures a kernel's memory traffic: device memory stays protected, and each page is opened when the kernel faults on
// it.

namespace emulator {
namespace {

constexpr std::int64_t page_bytes = 4096;

volatile std::int64_t faults = 0;

bool is_write([[maybe_unused]] const void* context) {
#if defined(__x86_64__)
  return (static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2) != 0;
#else
  fail("RINGFUSE_EMULATOR_AUDIT needs x86-64");
#endif
}

/// A page that is read and then written faults twice. One that is written first is in cache when it is read.
void open_page(int /*signal*/, siginfo_t* fault, void* context) {
  char* page = static_cast<char*>(fault->si_addr) - reinterpret_cast<std::uintptr_t>(fault->si_addr) % page_bytes;
  require(is_device_memory(fault->si_addr, 0), "a kernel touched memory that is not the device's");
  mprotect(page, page_bytes, is_write(context) ? PROT_READ | PROT_WRITE : PROT_READ);
  faults = faults + 1;
}

}  // namespace

std::int64_t bytes_touched_by(const std::function<void()>& work) {
  struct sigaction ours {};
  struct sigaction before {};
  ours.sa_sigaction = open_page;
  ours.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &ours, &before);
  faults = 0;
  work();
  sigaction(SIGSEGV, &before, nullptr);
  const DeviceAccess closes_all_pages_again;
  return faults * page_bytes;
}

}  // namespace emulator
