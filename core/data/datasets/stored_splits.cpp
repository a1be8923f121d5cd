#include <fmt/format.h>

#include <ringfuse/core/data/datasets/fingerprints.hpp>
#include <ringfuse/core/data/datasets/stored_splits.hpp>
#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// These formats number their classes and hold bytes, so a part means the same without the other.
bool stands_alone(const Split& part) {
  const bool is_idx = part.kind() == FileKind::array && part.files[0].member.empty() &&
                      io::lower_case(part.files[0].path).find(".npy") == std::string::npos;
  return is_idx || part.kind() == FileKind::binary || part.kind() == FileKind::shard || part.kind() == FileKind::pipe;
}

std::optional<Samples> open_held_out(OpenContext& context, const Split& part) {
  const bool is_optional = context.request.is_for_training && context.request.held_out_split.empty();
  std::optional<Samples> samples;
  try {
    samples = open_split(context, part, /*is_training_part=*/false);
  } catch (const InputError& error) {
    if (!is_optional) throw;
    throw InputError(fmt::format("{}. To train without this held-out part, pass --test-part none", error.what()));
  }
  if (samples) return samples;
  const std::string file = context.path_of(part.files[0]);
  if (!is_optional)
    io::refuse(file, "has no label column, so it cannot be scored. Use --holdout, or another --test-part");
  context.warnings.push_back(
      fmt::format("{} has no labels, so it is not scored. --holdout 0.1 would score a tenth of the "
                  "training part instead",
                  file));
  return std::nullopt;
}

void refuse_unused_flags(const OpenContext& context, const Samples& samples) {
  const Request& request = context.request;
  const auto refuse = [&](bool is_unused, std::string_view flag) {
    if (is_unused)
      throw InputError(fmt::format("{} has no effect on {} ({}, {}). Leave it out", flag, request.path, samples.format,
                                   samples.describe_shape()));
  };
  refuse(!request.axes.empty() && context.fitted.axes.empty(), "--axes");
  if (context.has_read_table) return;
  refuse(!request.label_column.empty(), "--label-column");
  refuse(!request.ignored_columns.empty(), "--ignore-columns");
  refuse(request.has_header.has_value(), "--header");
  refuse(request.decimal_mark != 0, "--decimal");
}

}  // namespace

StoredSplits open_stored_splits(OpenContext& context, bool needs_training) {
  const Request& request = context.request;
  const Splits& splits = context.splits;
  const bool weights_tell_all = context.trained.source == InputSpec::Source::whole;
  const auto print_of = [&](const Samples& samples) {
    return context.group.from_first([&] { return quick_print_of(samples); });
  };
  StoredSplits stored;
  const auto open_training = [&] {
    if (!splits.training) return;
    stored.training = open_split(context, *splits.training, /*is_training_part=*/true);
    const auto overlaps = [&] { return has_any_of(*stored.training, context.trained.split.print.some); };
    if (stored.training) return static_cast<void>(context.settle_holdout({print_of(*stored.training)}, overlaps));
    io::refuse(context.path_of(splits.training->files[0]).string(),
               fmt::format("has no label column, as the data of {} had. Add one, or name it with --label-column",
                           context.trained.origin));
  };
  const bool opens_training = request.is_for_training || !splits.held_out || context.may_hold_out_as_trained() ||
                              (!weights_tell_all && (needs_training || !stands_alone(*splits.held_out)));
  if (opens_training) open_training();
  if (splits.held_out) {
    stored.held_out = open_held_out(context, *splits.held_out);
    if (!opens_training && !weights_tell_all && stored.held_out && !stored.held_out->labels.names.empty())
      open_training();
  }
  refuse_unused_flags(context, stored.first());
  if (request.is_for_training || context.fitted.split.fraction > 0) return stored;

  if (!stored.held_out && splits.is_divided)
    io::refuse(request.path, "has no held-out part. Name what to score with --test-part, or pass the run's --holdout");
  if (!stored.held_out) std::swap(stored.training, stored.held_out);
  if (weights_tell_all) stored.training.reset();
  context.scores_training_samples =
      weights_tell_all && print_of(stored.held_out.value()) == context.trained.split.print.whole;
  return stored;
}

void take_out_holdout(OpenContext& context, StoredSplits& stored) {
  SplitSpec& split = context.fitted.split;
  if (split.fraction == 0) return;
  stored.held_out = split_off(stored.training.value(), split.fraction);
  split.print.some = context.group.from_first([&] { return prints_of_some(*stored.training); });
}

}  // namespace ringfuse::data
