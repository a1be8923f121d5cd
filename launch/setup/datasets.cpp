#include <ringfuse/launch/setup/datasets.hpp>

namespace ringfuse::launch {

void reject_flags(std::initializer_list<std::pair<bool, const char*>> flags, const std::string& what) {
  for (const auto& [is_given, flag] : flags) {
    if (is_given) throw InputError(std::string(flag) + " does not apply to " + what + ". Leave it out");
  }
}

void add_notes(Datasets& opened, const data::OpenContext& context) {
  const data::Splits& splits = context.splits;
  if (splits.training && context.options.is_for_training &&
      (splits.is_divided || splits.held_out || splits.training->files.size() > 1))
    opened.notes.push_back("training on " + splits.training->describe());
  if (context.options.is_for_prediction && (splits.training || splits.held_out)) {
    const data::Split& split = splits.predicted();
    if (!split.files[0].path.empty()) opened.notes.push_back("predicting " + split.describe());
    if (!splits.left_out.empty())
      opened.notes.push_back("not predicted, unless --test-part names it: " + splits.left_out);
  } else if (splits.held_out && opened.held_out) {
    opened.notes.push_back("evaluating on " + splits.held_out->describe());
  }
  opened.notes.insert(opened.notes.end(), context.notes.begin(), context.notes.end());
  opened.warnings.insert(opened.warnings.end(), context.warnings.begin(), context.warnings.end());
  opened.evaluates_training_samples = context.evaluates_training_samples;
}

data::Classes stated_classes(const DataConfig& config, const DataUse& use, const data::InputSpec& trained) {
  data::Classes classes{.count = config.classes.value_or(trained.classes), .names = trained.class_names};
  classes.are_listed = !config.class_names.empty();
  classes.are_stated = config.files.task == data::Task::classification;
  if (trained.classes > 0) classes.weights = trained.source;
  classes.origin = config.classes && config.classes != trained.classes
                       ? use.model.reads_tokens() ? "--vocabulary" : "--classes"
                   : !config.class_names.empty() && trained.classes == 0 ? config.class_names
                   : config.files.is_for_training && trained.classes > 0 && !trained.is_resumed
                       ? trained.origin + " (see --new-classifier)"
                       : trained.origin;
  return classes;
}

}  // namespace ringfuse::launch
