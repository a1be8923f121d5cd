#include <fmt/format.h>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/stored_images.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

using Kind = Entry::Kind;

std::optional<Samples> open_part(Opening& opening, const Part& part, bool is_training_part) {
  switch (part.kind()) {
    case Kind::array:
      return open_arrays(opening, part);
    case Kind::binary:
      return open_cifar(opening, part);
    case Kind::table:
      return open_tables(opening, part);
    case Kind::folder:
      return open_class_folders(opening, part, is_training_part);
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

std::optional<Samples> open_held_out(Opening& opening, const Part& part) {
  const bool is_optional = opening.request.is_for_training && opening.request.held_out_part.empty();
  std::optional<Samples> samples;
  try {
    samples = open_part(opening, part, /*is_training_part=*/false);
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

void refuse_unused_flags(const Opening& opening, const Samples& samples) {
  const Request& request = opening.request;
  const auto refuse = [&](bool is_unused, std::string_view flag) {
    if (is_unused)
      throw InputError(fmt::format("{} has no effect on {} ({}, {}). Leave it out", flag, request.path, samples.format,
                                   samples.describe_shape()));
  };
  refuse(!request.axes.empty() && opening.fitted.axes.empty(), "--axes");
  if (opening.has_read_table) return;
  refuse(!request.label_column.empty(), "--label-column");
  refuse(!request.ignored_columns.empty(), "--ignore-columns");
  refuse(request.has_header.has_value(), "--header");
  refuse(request.decimal_mark != 0, "--decimal");
}

}  // namespace

StoredImages open_stored_images(Opening& opening, bool needs_training) {
  const Request& request = opening.request;
  const Parts& parts = opening.parts;
  const bool weights_tell_all = opening.trained.source == InputSpec::Source::whole;
  const auto print_of = [&](const Samples& samples) {
    return opening.crew.from_first([&] { return quick_print_of(samples); });
  };
  StoredImages stored;
  const auto open_training = [&] {
    if (!parts.training) return;
    stored.training = open_part(opening, *parts.training, /*is_training_part=*/true);
    const auto overlaps = [&] { return has_any_of(*stored.training, opening.trained.split.print.some); };
    if (stored.training) return static_cast<void>(opening.settle_holdout({print_of(*stored.training)}, overlaps));
    io::refuse(opening.path_of(parts.training->files[0]).string(),
               fmt::format("has no label column, as the data of {} had. Add one, or name it with --label-column",
                           opening.trained.origin));
  };
  const bool opens_training = request.is_for_training || !parts.held_out || opening.may_hold_out_as_trained() ||
                              (!weights_tell_all && (needs_training || !stands_alone(*parts.held_out)));
  if (opens_training) open_training();
  if (parts.held_out) {
    stored.held_out = open_held_out(opening, *parts.held_out);
    if (!opens_training && !weights_tell_all && stored.held_out && !stored.held_out->labels.names.empty())
      open_training();
  }
  refuse_unused_flags(opening, stored.first());
  if (request.is_for_training || opening.fitted.split.fraction > 0) return stored;

  if (!stored.held_out && parts.is_divided)
    io::refuse(request.path, "has no held-out part. Name what to score with --test-part, or pass the run's --holdout");
  if (!stored.held_out) std::swap(stored.training, stored.held_out);
  if (weights_tell_all) stored.training.reset();
  opening.scores_training_samples =
      weights_tell_all && print_of(stored.held_out.value()) == opening.trained.split.print.whole;
  return stored;
}

void take_out_holdout(Opening& opening, StoredImages& stored) {
  SplitSpec& split = opening.fitted.split;
  if (split.fraction == 0) return;
  stored.held_out = split_off(stored.training.value(), split.fraction);
  split.print.some = opening.crew.from_first([&] { return prints_of_some(*stored.training); });
}

}  // namespace ringfuse::data
