#include <algorithm>
#include <memory>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/task.hpp>
#include <ringfuse/core/data/formats/variable_samples.hpp>
#include <ringfuse/core/data/formats/variable_spec.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

bool misses_inputs(const VariableReader& reader) {
  bool is_missing = false;
  Buffer scratch;
  reader.visit_inputs(0, scratch,
                      [&](std::int64_t /*channel*/, std::int64_t /*point*/, std::span<const double> values) {
                        is_missing = is_missing || std::ranges::any_of(values, [](double x) { return std::isnan(x); });
                      });
  return is_missing;
}

/// Inputs are images or features where they can be, so that augmentation and published weights work on them.
bool are_field_inputs(OpenContext& context, const FieldSpec& spec, const VariableReader& reader) {
  const FieldSpec& known = known_variables(context);
  const InputSpec& weights = context.weights_spec;
  if (spec.has_field_targets && (weights.size || (weights.targets.count() > 0 && !weights.fields.has_field_targets))) {
    io::reject(
        context.options.path,
        fmt::format("has fields as targets, but {} was not trained on fields. Train without --init", weights.origin));
  }
  if (spec.has_field_targets || known.has_field_inputs) return true;
  const Shape shape = stacked_shape(spec.inputs);
  const bool could_be_images = shape.size() % 2 == 1 && element_count(shape) <= max_sample_values;
  if (!weights.size && !context.has_read_variables)
    return !could_be_images || (shape.size() == 3 && context.group.from_rank_0([&] { return misses_inputs(reader); }));
  if (could_be_images) return false;
  io::reject(reader.stored().files[0].name,
             fmt::format("has fields of {}, but {} has images or features, of up to 2^20 values. Use data of that kind",
                         describe_fields(shape), weights.size ? weights.origin : "the training split"));
}

bool is_called_labels(const std::string& name) {
  return std::ranges::any_of(words_of(name), [](const std::string& word) {
    return io::is_among(word, {"label", "labels", "class", "classes"});
  });
}

Task task_of_variables(const OpenContext& context, const FieldSpec& spec, const VariableReader& reader) {
  const VariableFile& first = reader.stored().files[0];
  const ValueEncoding& encoding = first.variables.back().encoding;
  if (encoding.type.is_text()) return Task::classification;
  if (spec.targets.size() > 1 || encoding.is_packed()) return Task::regression;
  const std::int64_t columns = spec.targets[0].channels();
  TaskEvidence evidence;
  TargetBuffer buffer;
  for (const std::int64_t sample :
       evenly_spaced(reader.size(), std::clamp<std::int64_t>((1 << 22) / columns, 16, TaskEvidence::enough_rows)))
    evidence.add(reader.read_targets(sample, buffer));
  const bool is_open = !context.options.target_columns.empty() && !is_called_labels(spec.targets[0].name);
  return evidence.decide(columns, is_open ? LabelOrigin::targets : LabelOrigin::named, first.name,
                         io::quoted(spec.targets[0].name));
}

Labels read_variable_labels(const VariableReader& reader, const SampleLocator& location) {
  const VariableFiles& stored = reader.stored();
  if (stored.files[0].variables.back().encoding.type.is_text()) {
    constexpr std::int64_t at_once = 1024;
    TextLabels texts;
    for (std::size_t file = 0; file < stored.files.size(); ++file) {
      const std::int64_t count = stored.files[file].samples;
      for (std::int64_t first = 0; first < count; first += at_once) {
        for (const std::string& text :
             stored.read_texts(file, stored.input_count, {first, std::min(at_once, count - first)}))
          texts.add(text, location);
      }
    }
    return std::move(texts).finish(location);
  }
  Labels labels;
  TargetBuffer buffer{.read_ahead = 1 << 16};
  for (std::int64_t sample = 0; sample < reader.size(); ++sample)
    labels.numbers.push_back(label_of_row(reader.read_targets(sample, buffer), location, sample));
  return labels;
}

/// A dataset with several numbers for each sample gives "name_0", "name_1" and so on.
std::vector<std::string> names_of_numbers(const std::vector<VariableSpec>& targets) {
  std::vector<std::string> names;
  for (const VariableSpec& each : targets) {
    for (std::int64_t column = 0; column < each.channels(); ++column)
      names.push_back(each.channels() == 1 ? each.name : fmt::format("{}_{}", each.name, column));
  }
  return names;
}

void add_variable_targets(Samples& samples, OpenContext& context, const FieldSpec& spec,
                          const std::shared_ptr<const VariableReader>& reader) {
  const VariableFile& first = reader->stored().files[0];
  samples.target_count = stacked_shape(spec.targets).back();
  if (spec.has_field_targets) {
    samples.read_target_fields = [reader](std::int64_t sample, Buffer& scratch, const FieldVisitor& visit) {
      reader->visit_targets(sample, scratch, visit);
    };
    return;
  }
  if (samples.target_count > max_classes)
    io::reject(first.name, "has over a million targets for each sample. If they are a field, pass --axes NW");
  if (!context.task)
    context.task = context.group.from_rank_0([&] { return task_of_variables(context, spec, *reader); });
  if (context.task == Task::regression) {
    if (first.variables.back().encoding.type.is_text())
      io::reject(first.name, fmt::format("has text in {}, but a regression needs numbers. Convert it",
                                         io::quoted(spec.targets[0].name)));
    if (!context.has_read_variables) context.resolved_spec.targets.names = names_of_numbers(spec.targets);
    samples.read_targets = [reader](std::int64_t sample, TargetBuffer& buffer) {
      return reader->read_targets(sample, buffer);
    };
    return;
  }
  if (spec.targets.size() > 1)
    throw InputError(
        "--targets names several datasets, but a sample has one class. Name one, or pass --task regression");
  if (samples.target_count > 1 || is_called_labels(spec.targets[0].name)) samples.label_name = "label";
  samples.target_count = samples.unlabelled_count = 0;
  samples.labels = context.group.from_rank_0([&] { return read_variable_labels(*reader, samples.location); });
}

/// As in `input 'u' as NHW (missing if stored as -999)`.
std::string describe_use(const char* side, const std::vector<VariableSpec>& variables,
                         std::span<const StoredVariable> stored) {
  constexpr std::size_t max_shown = 8;
  std::vector<std::string> shown;
  for (std::size_t each = 0; each < std::min(variables.size(), max_shown); ++each) {
    const std::string encoding = stored[each].encoding.describe();
    shown.push_back(fmt::format("{} as {}{}{}", io::quoted(variables[each].name),
                                stored[each].has_sample_axis || variables[each].axes.empty() ? "N" : "",
                                variables[each].axes, encoding.empty() ? "" : " (" + encoding + ")"));
  }
  return fmt::format("{}{} {}{}", side, variables.size() == 1 ? "" : "s", fmt::join(shown, ", "),
                     variables.size() > max_shown ? fmt::format(" and {} more", variables.size() - max_shown) : "");
}

void record_variables(OpenContext& context, FieldSpec spec, const VariableFiles& stored) {
  const std::span<const StoredVariable> variables = stored.files[0].variables;
  context.notes.push_back(describe_use("input", spec.inputs, variables));
  if (!context.options.is_for_prediction)
    context.notes.push_back(describe_use("target", spec.targets, variables.subspan(stored.input_count)));
  context.resolved_spec.fields = std::move(spec);
  context.has_read_variables = true;
}

}  // namespace

Samples make_variable_samples(OpenContext& context, VariableFiles stored) {
  FieldSpec spec = fit_variables(context, stored);
  const auto reader = std::make_shared<const VariableReader>(std::move(stored), spec);
  const std::string& file = reader->stored().files[0].name;
  if (reader->size() == 0) io::reject(file, "has no samples. Write it again with at least one");
  if (spec.has_field_targets && context.task == Task::classification) {
    io::reject(file,
               "has fields as targets, but the flags or the weights ask for classes, and a sample has only one. "
               "Predict them as numbers, or name a dataset of labels");
  }
  if (spec.has_field_targets) context.task = Task::regression;
  spec.has_field_inputs = are_field_inputs(context, spec, *reader);

  const SampleLocator location = [reader](std::int64_t sample) { return reader->location(sample); };
  Samples samples{.format = reader->stored().format,
                  .storage = Samples::Storage::doubles,
                  .shape = stacked_shape(spec.inputs),
                  .location = location,
                  .label_location = location,
                  .unlabelled_count = reader->size()};
  if (spec.has_field_inputs) {
    if (std::max(samples.shape.back(), spec.has_field_targets ? spec.output().back() : 0) > max_field_channels)
      io::reject(file, fmt::format("has fields with more than {} channels. Check --axes", max_field_channels));
    samples.read_input_fields = [reader](std::int64_t sample, Buffer& scratch, const FieldVisitor& visit) {
      reader->visit_inputs(sample, scratch, visit);
    };
  } else {
    samples.are_features = samples.shape.size() == 1;
    if (samples.are_features) samples.shape = {1, 1, samples.shape[0]};
    if (reader->has_byte_inputs()) samples.storage = Samples::Storage::bytes;
    samples.read = [reader](std::int64_t sample, Buffer& scratch) { return reader->read_inputs(sample, scratch); };
  }
  if (!context.options.is_for_prediction) add_variable_targets(samples, context, spec, reader);
  if (!context.has_read_variables) record_variables(context, std::move(spec), reader->stored());
  return samples;
}

}  // namespace ringfuse::data
