#include <algorithm>
#include <exception>

#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/core/image/decoder.hpp>

namespace ringfuse::data {

BatchReader::BatchReader(const Dataset& dataset, const ReadOptions& options)
    : dataset_(dataset),
      options_(options),
      input_bytes_(dataset.layout().input_bytes()),
      label_count_(element_count(dataset.layout().labels)),
      samples_per_task_(dataset.samples_per_task()),
      scratch_(options.workers),
      workers_(options.workers, options.on_thread_start) {}

std::vector<std::string> BatchReader::gather(std::span<const std::int64_t> samples, std::int64_t epoch,
                                             std::byte* inputs, std::int32_t* labels) {
  const auto input_at = [&](std::size_t position) { return std::span(inputs + position * input_bytes_, input_bytes_); };
  const auto labels_at = [&](std::size_t position) {
    return std::span(labels + position * label_count_, label_count_);
  };
  std::vector<std::exception_ptr> errors(samples.size());
  workers_.run(divide_up(std::ssize(samples), samples_per_task_), [&](std::int64_t task, int worker) {
    const std::int64_t end = std::min((task + 1) * samples_per_task_, std::ssize(samples));
    for (std::int64_t position = task * samples_per_task_; position < end && !is_cancelled_; ++position) {
      try {
        dataset_.read(samples[position], epoch, input_at(position), labels_at(position), scratch_[worker]);
      } catch (...) {
        errors[position] = std::current_exception();
      }
    }
    if (options_.on_progress) options_.on_progress();
  });

  std::vector<std::string> skipped;
  skipped_positions_.clear();
  for (std::size_t position = 0; position < samples.size(); ++position) {
    if (errors[position]) {
      try {
        std::rethrow_exception(errors[position]);
      } catch (const image::Undecodable& error) {
        if (!options_.skips_corrupt)
          throw CorruptSample(std::string(error.what()).append(". ").append(options_.remedy));
        skipped.emplace_back(error.what());
        skipped_positions_.push_back(static_cast<std::int64_t>(position));
      }
    } else if (!skipped.empty()) {
      std::ranges::copy(input_at(position), input_at(position - skipped.size()).begin());
      std::ranges::copy(labels_at(position), labels_at(position - skipped.size()).begin());
    }
  }
  skipped_so_far_ += std::ssize(skipped);
  for (Scratch& scratch : scratch_) scratch.names_corrupt_samples = skipped_so_far_ < max_named_skips;
  return skipped;
}

}  // namespace ringfuse::data
