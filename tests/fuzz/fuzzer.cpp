#include <cstdint>

#include <unistd.h>

#include "fuzz/readers.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const auto folder = std::filesystem::temp_directory_path() / ("fuzz-" + std::to_string(getpid()));
  ringfuse::testing::try_reader({reinterpret_cast<const char*>(bytes), size}, folder);
  return 0;
}
