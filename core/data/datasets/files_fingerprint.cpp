#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <utility>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/datasets/files_fingerprint.hpp>
#include <ringfuse/core/data/datasets/workers.hpp>
#include <ringfuse/core/image/decoder.hpp>
#include <ringfuse/core/io/extent.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {
namespace {

std::uint64_t print_file(const Samples& samples, std::int64_t sample, std::int64_t most_bytes) {
  try {
    const io::Extent file = samples.open(sample);
    const std::array facts{sample, file.size};
    const std::string end = file.text(std::max<std::int64_t>(file.size - most_bytes, 0), most_bytes);
    return io::Fingerprint().add(std::as_bytes(std::span(facts))).add(std::as_bytes(std::span(end))).value();
  } catch (const image::Undecodable&) {
    return 0;  // It is named or skipped when its turn comes.
  }
}

}  // namespace

std::uint64_t print_files(const Samples& samples, int rank, int ranks) {
  constexpr std::int64_t most_files = 1 << 21;
  constexpr std::int64_t files_per_task = 256;
  constexpr int threads = 8;  // They mostly wait for a file server.
  const std::int64_t stride = divide_up(samples.size(), most_files);
  const std::int64_t files = divide_up(samples.size(), stride);
  const std::int64_t first = files * rank / ranks;
  const std::int64_t end = files * (rank + 1) / ranks;
  const std::int64_t tasks = divide_up(end - first, files_per_task);

  std::atomic<std::uint64_t> sum = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  Workers(static_cast<int>(std::clamp<std::int64_t>(tasks, 1, threads)), [] {
  }).run(tasks, [&](std::int64_t task, int /*worker*/) {
    try {
      const std::int64_t from = first + task * files_per_task;
      for (std::int64_t file = from; file < std::min(from + files_per_task, end) && !has_failed; ++file)
        sum += print_file(samples, file * stride, fingerprint_bytes / files);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  return sum;
}

}  // namespace ringfuse::data
