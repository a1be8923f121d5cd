#include <fmt/format.h>

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

OpenContext::OpenContext(RankGroup& ranks, DataOptions requested, Modality modality, InputSpec known)
    : group(ranks),
      options(std::move(requested)),
      trained(std::move(known)),
      splits(group.from_rank_0([&] { return find_splits(options, modality, trained.split); })),
      fitted{.columns = trained.columns},
      warnings(splits.warnings) {
  const bool is_piped = splits.training && splits.training->kind() == FileKind::pipe;
  if (!is_piped && !splits.is_pattern) require_data_path(options.path);
  fitted.split.training_split = options.training_split = splits.training_name;
  options.held_out_split = splits.held_out_name;
  if (options.held_out_split != "none") fitted.split.held_out_split = options.held_out_split;
  if (splits.training) fitted.split.files = splits.training->names_fingerprint();
}

double OpenContext::resolve_holdout(const DataFingerprint& training, const std::function<bool()>& overlaps) {
  SplitSpec& split = fitted.split;
  split.fingerprint = training;
  split.fraction = options.held_out_fraction.value_or(0);
  const bool is_same = training.whole == trained.split.fingerprint.whole;
  if (is_same && !options.is_for_training && split.fraction > trained.split.fraction) {
    io::reject(options.path,
               fmt::format("is the data of {}, which held out a fraction of {:g}, so --holdout {:g} would evaluate "
                           "samples that were trained on. Leave --holdout out",
                           trained.origin, trained.split.fraction, split.fraction));
  }
  if (may_hold_out_as_trained() && is_same) {
    split.fraction = trained.split.fraction;
    splits.held_out.reset();
    notes.push_back(fmt::format("holding out the same {:g} as {}", split.fraction, trained.origin));
  } else if (!is_same && !options.is_for_training && trained.split.fraction > 0 && options.held_out_split.empty() &&
             !splits.held_out && group.from_rank_0(overlaps)) {
    io::reject(options.path,
               fmt::format("has samples that {} was trained on, but has changed, so the held-out ones are not known. "
                           "Name that run's data; or, to evaluate all of this, name it with --test-part",
                           trained.origin));
  }
  return split.fraction;
}

std::filesystem::path OpenContext::path_of(const Entry& entry) const {
  const std::filesystem::path path = options.path;
  if (splits.depth == 0) return entry.path.empty() ? path : path / entry.path;
  const bool is_the_file = splits.training && entry.path == splits.training->files[0].path &&
                           options.training_split.empty() && !splits.is_pattern;
  return is_the_file ? path : without_last(path, splits.depth) / entry.path;
}

}  // namespace ringfuse::data
