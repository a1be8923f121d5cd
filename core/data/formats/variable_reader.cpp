#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/variable_reader.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

constexpr std::int64_t points_per_piece = 1024;

std::int64_t points_in(const Shape& stacked) { return element_count(stacked) / stacked.back(); }

bool has_nan(std::span<const double> values) {
  return std::ranges::count_if(values, [](double x) { return std::isnan(x); }) > 0;
}

/// `all` starts with the stored values. They are repeated in place along each dimension that only `spec` has.
void repeat_over_grid(const StoredVariable& stored, const VariableSpec& spec, std::int64_t value_bytes,
                      std::span<std::byte> all) {
  std::int64_t filled = element_count(stored.shape) * value_bytes;
  std::int64_t block = value_bytes;
  for (std::size_t axis = spec.shape.size(); axis-- > 0; block *= spec.shape[axis]) {
    if (std::ranges::count(stored.dimensions, spec.dimensions[axis]) > 0) continue;
    const std::int64_t side = spec.shape[axis];
    for (std::int64_t from = filled / block; from-- > 0;) {
      for (std::int64_t copy = side; copy-- > 0;)
        std::memmove(&all[(from * side + copy) * block], &all[from * block], block);
    }
    filled *= side;
  }
}

}  // namespace

VariableReader::VariableReader(VariableFiles stored, const FieldSpec& spec)
    : stored_(std::move(stored)),
      variables_(spec.inputs),
      inputs_{0, stored_.input_count},
      targets_{inputs_.end(), std::ssize(stored_.files[0].variables) - inputs_.end()},
      input_shape_(stacked_shape(spec.inputs)),
      target_shape_(stacked_shape(spec.targets)) {
  variables_.insert(variables_.end(), spec.targets.begin(), spec.targets.end());
  for (const VariableFile& file : stored_.files) {
    starts_.push_back(starts_.back() + file.samples);
    if (size() > max_samples) io::reject(file.name, "is past the limit of 2^30 samples. Use fewer");
    for (const StoredVariable& each : std::span(file.variables).first(inputs_.size))
      has_byte_inputs_ =
          has_byte_inputs_ && each.encoding.type.is_byte() && each.encoding.is_plain() && each.unwritten == 0;
  }
}

VariableReader::Place VariableReader::place_of(std::int64_t sample) const {
  const std::size_t file = std::ranges::upper_bound(starts_, sample) - starts_.begin() - 1;
  return {file, sample - starts_[file]};
}

std::string VariableReader::location(std::int64_t sample) const {
  const Place place = place_of(sample);
  return fmt::format("{}: sample {}", stored_.files[place.file].name, place.sample);
}

void VariableReader::reject_value(Place place, std::size_t variable, std::string_view what,
                                  std::string_view remedy) const {
  io::reject(
      location(starts_[place.file] + place.sample),
      fmt::format("has {} in {}. {}", what, io::quoted(stored_.files[place.file].variables[variable].name), remedy));
}

std::int64_t VariableReader::written_from(Place place, std::size_t variable) const {
  const VariableFile& file = stored_.files[place.file];
  return file.samples - file.variables[variable].unwritten - place.sample;
}

void VariableReader::read_stored(Place place, std::int64_t count, std::size_t variable, Buffer& scratch) const {
  const ValueEncoding& encoding = stored_.files[place.file].variables[variable].encoding;
  const std::size_t size = count * element_count(variables_[variable].shape) * encoding.type.bytes;
  if (scratch.size() < size) scratch.resize(size);
  const std::int64_t written = std::min(count, written_from(place, variable));
  if (written <= 0) return;
  const StoredVariable& first = stored_.files[0].variables[variable];
  const std::span all = std::as_writable_bytes(std::span(scratch)).first(size);
  const std::span bytes = all.first(written * element_count(first.shape) * encoding.type.bytes);
  stored_.read(place.file, variable, {place.sample, written}, bytes);
  encoding.swap_bytes(bytes);
  if (element_count(first.shape) < element_count(variables_[variable].shape))
    repeat_over_grid(first, variables_[variable], encoding.type.bytes, all);
}

void VariableReader::decode(Place place, std::size_t variable, const Buffer& stored, std::int64_t first,
                            std::int64_t stride, std::span<double> values) const {
  if (written_from(place, variable) <= 0) {
    std::ranges::fill(values, NAN);
    return;
  }
  const ValueEncoding& encoding = stored_.files[place.file].variables[variable].encoding;
  if (!encoding.decode(reinterpret_cast<const std::byte*>(&stored[first * encoding.type.bytes]), stride, values))
    reject_value(place, variable, "infinity", "Correct it, or write NaN for a missing value");
}

void VariableReader::visit_variables(Range variables, std::int64_t points, Place place, Buffer& scratch,
                                     const FieldVisitor& visit) const {
  std::array<double, points_per_piece> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init): it is written first.
  std::int64_t first_channel = 0;
  for (std::int64_t variable = variables.begin; variable < variables.end(); ++variable) {
    read_stored(place, 1, variable, scratch);
    const VariableSpec& spec = variables_[variable];
    const std::int64_t channels = spec.channels();
    // The values are stored as [outer points, channels, inner points]. Without a grid, each one is repeated.
    const bool has_grid = !spec.grid().empty();
    const std::int64_t inner = spec.channel_stride();
    const std::int64_t run = inner > 1 ? inner : points;
    const std::int64_t stride = !has_grid ? 0 : inner > 1 ? 1 : channels;
    for (std::int64_t point = 0; point < points;) {
      const std::span values = std::span(piece).first(std::min(points_per_piece, run - point % run));
      const std::int64_t first = has_grid ? point / inner * channels * inner + point % inner : 0;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        decode(place, variable, scratch, first + channel * inner, stride, values);
        visit(first_channel + channel, point, values);
      }
      point += std::ssize(values);
    }
    first_channel += channels;
  }
}

void VariableReader::visit_inputs(std::int64_t sample, Buffer& scratch, const FieldVisitor& visit) const {
  visit_variables(inputs_, points_in(input_shape_), place_of(sample), scratch, visit);
}

void VariableReader::visit_targets(std::int64_t sample, Buffer& scratch, const FieldVisitor& visit) const {
  visit_variables(targets_, points_in(target_shape_), place_of(sample), scratch, visit);
}

std::span<const std::uint8_t> VariableReader::read_inputs(std::int64_t sample, Buffer& scratch) const {
  const Place place = place_of(sample);
  const std::int64_t count = element_count(input_shape_);
  const std::int64_t channels = input_shape_.back();
  if (has_byte_inputs_ && inputs_.size == 1 && (channels == 1 || variables_[0].channel_stride() == 1)) {
    read_stored(place, 1, 0, scratch);
    return std::span(scratch).first(count);
  }
  scratch.resize(count * sizeof(double));
  auto* const all = reinterpret_cast<double*>(scratch.data());
  Buffer stored;
  std::int64_t first_channel = 0;
  for (std::int64_t variable = 0; variable < inputs_.size; first_channel += variables_[variable++].channels()) {
    const auto require_known = [&](std::span<const double> values) {
      if (has_nan(values))
        reject_value(place, variable, "a missing value",
                     "Images and features need all their values: fill it in, or leave the sample out");
    };
    if (count == channels) {
      const std::span features(all + first_channel, variables_[variable].channels());
      read_stored(place, 1, variable, stored);
      decode(place, variable, stored, 0, 1, features);
      require_known(features);
      continue;
    }
    visit_variables({variable, 1}, count / channels, place, stored,
                    [&](std::int64_t channel, std::int64_t point, std::span<const double> values) {
                      require_known(values);
                      double* out = all + point * channels + first_channel + channel;
                      for (std::size_t at = 0; at < values.size(); ++at) out[at * channels] = values[at];
                    });
  }
  if (!has_byte_inputs_) return scratch;
  for (std::int64_t at = 0; at < count; ++at) scratch[at] = static_cast<std::uint8_t>(all[at]);
  return std::span(scratch).first(count);
}

/// The buffer keeps the decoded targets of the samples from `offset` on.
std::span<const double> VariableReader::read_targets(std::int64_t sample, TargetBuffer& buffer) const {
  const std::int64_t width = target_shape_.back();
  if (buffer.source != this || sample < buffer.offset ||
      (sample - buffer.offset) * width >= std::ssize(buffer.values)) {
    const Place place = place_of(sample);
    const std::int64_t count =
        std::clamp<std::int64_t>(buffer.read_ahead / (8 * width), 1, starts_[place.file + 1] - sample);
    buffer.source = nullptr;
    buffer.values.resize(count * width);
    Buffer stored;
    std::int64_t column = 0;
    for (std::int64_t variable = targets_.begin; variable < targets_.end(); ++variable) {
      const std::int64_t own = element_count(variables_[variable].shape);
      read_stored(place, count, variable, stored);
      for (std::int64_t row = 0; row < count; ++row)
        decode({place.file, place.sample + row}, variable, stored, row * own, 1,
               std::span(buffer.values).subspan(row * width + column, own));
      column += own;
    }
    buffer.source = this;
    buffer.offset = sample;
  }
  return std::span(buffer.values).subspan((sample - buffer.offset) * width, width);
}

}  // namespace ringfuse::data
