#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <set>

#include <fmt/format.h>

#include <ringfuse/core/data/field_spec.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/data/sampler.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/image/decoder.hpp>

namespace ringfuse::data {
namespace {

using Storage = Samples::Storage;

/// Forwards the functions of `samples` to other Samples. `locate` maps an index to those, and to the index within them.
template <class Locate>
void redirect(Samples& samples, const Locate& locate) {
  samples.read = [locate](std::int64_t sample, Buffer& scratch) {
    const auto [source, index] = locate(sample);
    return source->read(index, scratch);
  };
  samples.open = [locate](std::int64_t sample) {
    const auto [source, index] = locate(sample);
    return source->open(index);
  };
  if (samples.target_count > 0) {
    samples.read_targets = [locate](std::int64_t sample, TargetBuffer& buffer) {
      const auto [source, index] = locate(sample);
      return source->read_targets(index, buffer);
    };
  }
  for (const auto read : {&Samples::read_input_fields, &Samples::read_target_fields}) {
    if (!(samples.*read)) continue;
    samples.*read = [locate, read](std::int64_t sample, Buffer& scratch, const FieldVisitor& visit) {
      const auto [source, index] = locate(sample);
      (source->*read)(index, scratch, visit);
    };
  }
  for (const auto location : {&Samples::location, &Samples::label_location}) {
    samples.*location = [locate, location](std::int64_t sample) {
      const auto [source, index] = locate(sample);
      return (source->*location)(index);
    };
  }
}

Samples subset(const std::shared_ptr<const Samples>& source, const Labels& labels, std::vector<std::int32_t> chosen) {
  Samples samples = *source;
  samples.labels.names = labels.names;
  if (labels.numbers.empty()) {
    samples.unlabelled_count = std::ssize(chosen);
  } else {
    for (const std::int32_t index : chosen) samples.labels.numbers.push_back(labels.numbers[index]);
  }
  redirect(samples, [source, indices = std::make_shared<std::vector<std::int32_t>>(std::move(chosen))](
                        std::int64_t sample) { return std::pair(source.get(), (*indices)[sample]); });
  return samples;
}

}  // namespace

std::string Samples::describe_shape() const {
  if (storage == Storage::image_files) return "image files";
  if (read_input_fields) return "fields of " + describe_fields(shape);
  if (are_features) return fmt::format("rows of {} features", shape[2]);
  return fmt::format("images of {}x{}x{}", shape[2], shape[0], shape[1]);
}

std::span<const std::uint8_t> read_image_file(const io::FileRange& file, Buffer& scratch) {
  if (file.size > max_image_file_bytes) throw image::Undecodable(file.name + " has more than 256 MiB");
  if (std::ssize(scratch) < file.size) scratch.resize(file.size);
  const std::span bytes = std::span(scratch).first(file.size);
  file.read(0, std::as_writable_bytes(bytes));
  return bytes;
}

void require_same_shape(const Samples& first, const Samples& second) {
  const bool has_files = first.storage == Storage::image_files || second.storage == Storage::image_files;
  if (first.are_features != second.are_features || (!has_files && first.shape != second.shape)) {
    throw InputError(fmt::format("{} is among {}, but {} among {}. Use files of one data set", first.location(0),
                                 first.describe_shape(), second.location(0), second.describe_shape()));
  }
}

void require_same_targets(const Samples& first, const Samples& second) {
  if (first.target_count == second.target_count) return;
  throw InputError(fmt::format("{} has {} target{}, but {} has {}. Use files of one data set", first.label_location(0),
                               first.target_count, first.target_count == 1 ? "" : "s", second.label_location(0),
                               second.target_count));
}

Samples concatenate(std::vector<Samples> pieces) {
  if (pieces.size() == 1) return std::move(pieces[0]);
  std::set<std::string> names;
  for (const Samples& piece : pieces) {
    require_same_shape(pieces[0], piece);
    require_same_targets(pieces[0], piece);
    if (pieces[0].labels.names.empty() != piece.labels.names.empty()) {
      throw InputError(fmt::format("of {} and {}, one has a name as its label and the other a number. Label them alike",
                                   pieces[0].label_location(0), piece.label_location(0)));
    }
    names.insert(piece.labels.names.begin(), piece.labels.names.end());
  }
  const bool has_doubles = std::ranges::count(pieces, Storage::doubles, &Samples::storage) > 0;
  Samples all{pieces[0].format,
              has_doubles ? Storage::doubles : pieces[0].storage,
              pieces[0].shape,
              pieces[0].are_features,
              {{}, {names.begin(), names.end()}}};
  all.are_pixels = pieces[0].are_pixels;
  all.label_name = pieces[0].label_name;
  all.target_count = pieces[0].target_count;
  const auto starts = std::make_shared<std::vector<std::int64_t>>();
  for (Samples& piece : pieces) {
    if (has_doubles) store_as_doubles(piece);
    if (!names.empty()) piece.labels.sort_into(all.labels.names);
    if (all.size() + piece.size() > max_samples)
      throw InputError(
          fmt::format("{} is past the limit of 2^30 samples. Use fewer", piece.location(piece.size() - 1)));
    starts->push_back(all.size());
    all.unlabelled_count += piece.unlabelled_count;
    const Labels own = std::exchange(piece.labels, {});
    all.labels.numbers.insert(all.labels.numbers.end(), own.numbers.begin(), own.numbers.end());
  }
  redirect(all, [starts, kept = std::make_shared<const std::vector<Samples>>(std::move(pieces))](std::int64_t sample) {
    const std::int64_t piece = std::ranges::upper_bound(*starts, sample) - starts->begin() - 1;
    return std::pair(&(*kept)[piece], sample - (*starts)[piece]);
  });
  return all;
}

Samples split_off(Samples& samples, double fraction) {
  const std::int64_t count = samples.size();
  const std::int64_t taken = std::max<std::int64_t>(1, std::llround(fraction * static_cast<double>(count)));
  if (taken >= count)
    throw InputError(fmt::format("--holdout {} leaves none of the {} samples for training. Lower it", fraction, count));
  std::vector<bool> is_taken(count);
  for (const std::int64_t index : Sampler{count, taken, Random(0)}.local_indices(0)) is_taken[index] = true;
  std::vector<std::int32_t> left;
  std::vector<std::int32_t> out;
  for (std::int32_t index = 0; index < count; ++index) (is_taken[index] ? out : left).push_back(index);

  const Labels labels = std::exchange(samples.labels, {});
  const auto source = std::make_shared<const Samples>(samples);
  samples = subset(source, labels, std::move(left));
  return subset(source, labels, std::move(out));
}

void store_as_bytes(Samples& samples) {
  if (samples.storage != Storage::doubles) return;
  samples.storage = Storage::bytes;
  samples.read = [read = std::move(samples.read), location = samples.location](std::int64_t sample, Buffer& scratch) {
    const std::span<const double> values = as_doubles(read(sample, scratch));
    if (scratch.size() < values.size()) scratch.resize(values.size());  // The values were not in this buffer.
    for (std::size_t index = 0; index < values.size(); ++index) {
      const double value = values[index];
      scratch[index] = static_cast<std::uint8_t>(std::clamp(value, 0.0, 255.0));
      if (scratch[index] == value) continue;
      throw InputError(fmt::format(
          "{} has the value {}, but the data is read as bytes from 0 to 255. Correct it, or pass --values plain",
          location(sample), value));
    }
    return std::span<const std::uint8_t>(scratch.data(), values.size());
  };
}

void store_as_doubles(Samples& samples) {
  if (samples.storage != Storage::bytes) return;
  samples.storage = Storage::doubles;
  samples.read = [read = std::move(samples.read)](std::int64_t sample, Buffer& scratch) {
    const std::span<const std::uint8_t> bytes = read(sample, scratch);
    const std::vector<double> values(bytes.begin(), bytes.end());
    scratch.resize(values.size() * sizeof(double));
    std::memcpy(scratch.data(), values.data(), scratch.size());
    return std::span<const std::uint8_t>(scratch);
  };
}

std::vector<std::int64_t> evenly_spaced(std::int64_t samples, std::int64_t max_count) {
  std::vector<std::int64_t> chosen(std::min(samples, max_count));
  for (std::int64_t index = 0; index < std::ssize(chosen); ++index)
    chosen[index] = index * samples / std::ssize(chosen);
  return chosen;
}

}  // namespace ringfuse::data
