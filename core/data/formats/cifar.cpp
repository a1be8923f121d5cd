#include <fmt/format.h>

#include <ringfuse/core/data/formats/fixed_size_records.hpp>
#include <ringfuse/core/data/formats/formats.hpp>

namespace ringfuse::data {
namespace {

constexpr std::int64_t image_bytes = std::int64_t{3} * 32 * 32;

/// CIFAR-100's records have a coarse label before the fine one.
Samples open_batch(OpenContext& context, const Entry& entry) {
  const io::FileRange file = io::open_file_range(context.path_of(entry));
  const bool is_called_batch = entry.path.find("batch") != std::string::npos;
  const std::int64_t label_bytes = is_called_batch || file.size % (image_bytes + 1) == 0 ? 1 : 2;
  const std::int64_t record_bytes = label_bytes + image_bytes;
  if (file.size == 0 || file.size % record_bytes != 0) {
    io::reject(file.name,
               fmt::format("has {} bytes, which is not a whole number of CIFAR's records of {}. Copy or download "
                           "it again{}",
                           file.size, image_bytes + 1,
                           is_called_batch ? "" : "; if it holds tokens, pass a language model as --model"));
  }
  if (file.size / record_bytes > max_samples) io::reject(file.name, "has more than 2^30 samples. Use fewer");
  Samples samples = samples_in({.values = file.slice(label_bytes, file.size - label_bytes),
                                .shape = {3, 32, 32},
                                .has_fixed_axes = true,
                                .gap = label_bytes},
                               context, locate_by_index(file.name));
  samples.are_pixels = true;
  samples.format = label_bytes == 1 ? "CIFAR-10" : "CIFAR-100";
  if (context.options.is_for_prediction) {
    samples.unlabelled_count = file.size / record_bytes;
    return samples;
  }
  samples.labels = context.group.from_rank_0([&] {
    Labels labels;
    for (std::int64_t at = label_bytes - 1; at < file.size; at += record_bytes) {
      const auto label = static_cast<std::uint8_t>(file.text(at, 1)[0]);
      if (label >= (label_bytes == 1 ? 10 : 100)) {
        io::reject_damaged(samples.location(at / record_bytes),
                           fmt::format("has the label {}, which {} does not have", label, samples.format));
      }
      labels.numbers.push_back(label);
    }
    return labels;
  });
  return samples;
}

}  // namespace

Samples open_cifar(OpenContext& context, const Split& split) {
  std::vector<Samples> pieces;
  pieces.reserve(split.files.size());
  for (const Entry& entry : split.files) pieces.push_back(open_batch(context, entry));
  return concatenate(std::move(pieces));
}

}  // namespace ringfuse::data
