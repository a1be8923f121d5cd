#include <algorithm>
#include <array>
#include <atomic>
#include <cfloat>
#include <exception>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/core/data/datasets/fingerprints.hpp>
#include <ringfuse/core/data/datasets/workers.hpp>
#include <ringfuse/core/image/decoder.hpp>
#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {
namespace {

using Storage = Samples::Storage;

/// Values count as fp32, so that it makes no difference which floating type a file has.
void add_sample(io::Fingerprint& hash, const Samples& samples, std::int64_t sample, Buffer& scratch) {
  if (samples.read_input_fields) {
    return samples.read_input_fields(
        sample, scratch, [&](std::int64_t /*channel*/, std::int64_t /*point*/, std::span<const double> values) {
          hash.add(std::as_bytes(values));
        });
  }
  try {
    const std::span<const std::uint8_t> stored = samples.read(sample, scratch);
    if (samples.storage != Storage::doubles) return static_cast<void>(hash.add(std::as_bytes(stored)));
    std::vector<float> values(stored.size() / sizeof(double));
    std::ranges::transform(as_doubles(stored), values.begin(),
                           [](double x) { return static_cast<float>(std::clamp<double>(x, -FLT_MAX, FLT_MAX)); });
    hash.add(std::as_bytes(std::span(values)));
  } catch (const image::Undecodable&) {  // NOLINT(bugprone-empty-catch): the loader reports or skips it.
  }
}

/// One fingerprint for each of up to `max_count` samples, independent of the stored type.
std::vector<std::string> sample_fingerprints(Samples samples, std::int64_t max_count) {
  store_as_doubles(samples);
  if (samples.read_input_fields)
    max_count = std::min(max_count, std::max<std::int64_t>((1 << 23) / element_count(samples.shape), 4));
  std::vector<std::string> fingerprints;
  Buffer scratch;
  for (const std::int64_t sample : evenly_spaced(samples.size(), max_count)) {
    io::Fingerprint hash;
    add_sample(hash, samples, sample, scratch);
    fingerprints.push_back(hash.text());
  }
  return fingerprints;
}

std::uint64_t fingerprint_file(const Samples& samples, std::int64_t sample, std::int64_t max_bytes) {
  try {
    const io::FileRange file = samples.open(sample);
    const std::array facts{sample, file.size};
    const std::string end = file.text(std::max<std::int64_t>(file.size - max_bytes, 0), max_bytes);
    return io::Fingerprint().add(std::as_bytes(std::span(facts))).add(std::as_bytes(std::span(end))).value();
  } catch (const image::Undecodable&) {
    return 0;  // The loader reports or skips it.
  }
}

}  // namespace

std::string fingerprint_of(const Samples& samples) {
  io::Fingerprint hash;
  hash.add(std::as_bytes(std::span(samples.shape)));
  hash.add(std::as_bytes(std::span(samples.labels.numbers)));
  constexpr std::int64_t max_files = 64;
  const std::int64_t bytes =
      samples.size() * element_count(samples.shape) * (samples.storage == Storage::doubles ? 4 : 1);
  const std::int64_t stride = samples.storage == Storage::image_files ? divide_up(samples.size(), max_files)
                                                                      : divide_up(bytes, fingerprint_bytes);
  Buffer scratch;
  for (std::int64_t sample = 0; sample < samples.size(); sample += stride) add_sample(hash, samples, sample, scratch);
  for (const std::string& name : samples.labels.names) hash.add(std::as_bytes(std::span(name.data(), name.size() + 1)));
  hash.add(std::as_bytes(std::span(samples.index_fingerprint)));
  return hash.text();
}

std::string quick_fingerprint(const Samples& samples) {
  io::Fingerprint hash;
  for (const std::string& each : sample_fingerprints(samples, 32)) hash.add(std::as_bytes(std::span(each)));
  return fmt::format("{}-{}", samples.size(), hash.text());
}

std::string probe_fingerprints(const Samples& samples) {
  // If many samples are duplicates, unrelated data may have them too, so they identify nothing.
  const std::vector<std::string> many =
      sample_fingerprints(samples, samples.storage == Storage::image_files ? 32 : 1024);
  if (10 * std::set(many.begin(), many.end()).size() < 9 * many.size()) return "";
  return fmt::format("{}", fmt::join(sample_fingerprints(samples, 32), ","));
}

bool contains_probed_samples(const Samples& samples, const std::string& fingerprints) {
  if (fingerprints.empty()) return false;
  const std::int64_t max_count = samples.storage == Storage::image_files
                                     ? 4096
                                     : std::min<std::int64_t>((1 << 26) / element_count(samples.shape), 1 << 18);
  std::set<std::string> shared;
  for (const std::string& each : sample_fingerprints(samples, max_count)) {
    if (fingerprints.find(each) != std::string::npos) shared.insert(each);
  }
  return shared.size() >= 3;  // One or two may be copies by chance.
}

std::uint64_t fingerprint_files(const Samples& samples, int rank, int ranks) {
  constexpr std::int64_t max_files = 1 << 21;
  constexpr std::int64_t files_per_task = 256;
  constexpr int threads = 8;  // They mostly wait for a file server.
  const std::int64_t stride = divide_up(samples.size(), max_files);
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
        sum += fingerprint_file(samples, file * stride, fingerprint_bytes / files);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  return sum;
}

}  // namespace ringfuse::data
