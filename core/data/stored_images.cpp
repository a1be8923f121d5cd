#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/stored_images.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

using Kind = Entry::Kind;

std::optional<Samples> open_part(Opening& opening, const Part& part, bool is_for_training,
                                 std::optional<TableColumns>& columns) {
  switch (part.kind()) {
    case Kind::array:
      return open_arrays(opening, part);
    case Kind::binary:
      return open_cifar(opening, part);
    case Kind::table:
      return open_tables(opening, part, columns);
    case Kind::folder:
      return open_class_folders(opening, part, is_for_training);
    default:
      return open_shards(opening, part);
  }
}

/// These formats number their classes and hold bytes, so a part means the same without the other.
bool stands_alone(const Part& part) {
  const bool is_idx = part.kind() == Kind::array && part.files[0].member.empty() &&
                      io::lower_case(part.files[0].path).find(".npy") == std::string::npos;
  return is_idx || part.kind() == Kind::binary || part.kind() == Kind::shard || part.kind() == Kind::pipe;
}

std::optional<Samples> open_held_out(Opening& opening, const Part& part, std::optional<TableColumns>& columns) {
  const bool is_optional = opening.request.is_for_training && opening.request.held_out_part.empty();
  std::optional<Samples> samples;
  try {
    samples = open_part(opening, part, /*is_for_training=*/false, columns);
  } catch (const InputError& error) {
    if (!is_optional) throw;
    throw InputError(fmt::format("{}. To train without this held-out part, pass --test-part none", error.what()));
  }
  if (samples) return samples;
  const std::string file = opening.path_of(part.files[0]);
  if (!is_optional)
    io::refuse(file, "has no label column, so it cannot be scored. Use --holdout, or another --test-part");
  opening.warnings.push_back(
      fmt::format("{} has no labels, so it is not scored. --holdout 0.1 would score a tenth of the "
                  "training part instead",
                  file));
  return std::nullopt;
}

}  // namespace

StoredImages open_stored_images(Opening& opening, bool needs_training) {
  const Request& request = opening.request;
  const Parts& parts = opening.parts;
  if (!request.is_for_training && !parts.held_out && !request.held_out_fraction && parts.is_divided) {
    io::refuse(request.path, "has no held-out part. Name what to score with --test-part, or pass the run's --holdout");
  }
  StoredImages stored;
  std::optional<TableColumns> columns;
  const auto open_training = [&] {
    if (parts.training)
      stored.training = open_part(opening, *parts.training, request.is_for_training || parts.held_out, columns);
  };
  const bool opens_training =
      request.is_for_training || needs_training || !parts.held_out || !stands_alone(*parts.held_out);
  if (opens_training) open_training();
  if (parts.held_out) {
    stored.held_out = open_held_out(opening, *parts.held_out, columns);
    if (!opens_training && stored.held_out && !stored.held_out->labels.names.empty()) open_training();
  }

  if (stored.training && stored.held_out) {
    require_alike(*stored.training, *stored.held_out);
    if (!stored.training->labels.names.empty())
      stored.held_out->labels.adopt(
          stored.training->labels.names, stored.held_out->label_place,
          "which the training part has not. Use the same classes in both, or pass --test-part none");
  } else if (stored.training && request.held_out_fraction) {
    stored.undivided = stored.training;
    stored.held_out = split_off(*stored.training, *request.held_out_fraction);
  } else if (stored.training && !request.is_for_training) {
    std::swap(stored.training, stored.held_out);
  }
  return stored;
}

}  // namespace ringfuse::data
