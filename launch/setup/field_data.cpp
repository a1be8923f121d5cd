#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/data/datasets/field_dataset.hpp>
#include <ringfuse/core/data/datasets/field_scale.hpp>
#include <ringfuse/launch/setup/field_data.hpp>

namespace ringfuse::launch {
namespace {

// The training split gives the scale. Any other is only checked against it.
constexpr std::int64_t values_for_scale = 1 << 24;
constexpr std::int64_t values_for_checks = 1 << 22;

void require_model_takes_fields(const DataConfig& config, const models::ModelKind& model, const data::FieldSpec& spec) {
  const Shape input = data::stacked_shape(spec.inputs);
  if (model.maps_fields || model.takes_features || input.size() == 3) return;
  throw InputError(fmt::format("{} has fields of {}, but {} needs a grid of two axes. Use --model {}, or check --axes",
                               config.files.path, data::describe_fields(input), model.name,
                               spec.has_field_targets ? "unet" : "mlp"));
}

void note_missing(data::OpenContext& context, const std::vector<data::FieldChannel>& channels, const char* side,
                  const char* effect) {
  double missing = 0;
  double all = 0;
  for (const data::FieldChannel& each : channels) {
    missing += static_cast<double>(each.missing);
    all += static_cast<double>(each.missing + each.known);
  }
  if (missing > 0)
    context.notes.push_back(fmt::format("{:.3g}% of the {} are missing, and {}", 100 * missing / all, side, effect));
}

}  // namespace

DatasetMaker prepare_fields(Datasets& opened, data::OpenContext& context, const DataConfig& config, const DataUse& use,
                            const data::StoredSplits& stored) {
  const data::ImageOptions& images = config.images;
  reject_flags({{images.augmentation != data::Augmentation(), "--augment"},
                {images.size.has_value(), "--image-size"},
                {images.channels.has_value(), "--channels"},
                {images.alpha.has_value(), "--alpha"},
                {config.files.values == data::DataOptions::Values::bytes, "--values bytes"},
                {config.files.skips_corrupt, "--skip-corrupt"}},
               "fields");
  const data::FieldSpec& fields = context.resolved_spec.fields;
  require_model_takes_fields(config, use.model, fields);

  data::FieldSummary training;
  data::FieldSummary held_out;
  if (config.files.is_for_training)
    training = data::summarize_fields(context.group, stored.training.value(), fields, values_for_scale);
  if (stored.held_out) held_out = data::summarize_fields(context.group, *stored.held_out, fields, values_for_checks);
  const data::FieldSummary& first = config.files.is_for_training ? training : held_out;
  data::choose_field_scale(context, first, images);
  if (config.files.is_for_training)
    data::check_fields(context, stored.training.value(), training, images, /*is_trained_on=*/true, use.input_type);
  if (stored.held_out)
    data::check_fields(context, *stored.held_out, held_out, images, /*is_trained_on=*/false, use.input_type);

  opened.spec = context.resolved_spec;
  opened.reads_fields = true;
  opened.description = stored.first().describe_shape();
  if (fields.has_field_targets) opened.description += ", and targets of " + data::describe_fields(fields.output());
  note_missing(context, first.inputs, "inputs", "are read as 0 after the normalisation");
  note_missing(context, first.targets, "targets", "do not count");
  const data::FieldSummary usual = images.measures_normalization ? data::FieldSummary() : first;
  const bool is_plain = config.files.values == data::DataOptions::Values::plain;
  return [spec = opened.spec, training, held_out, usual, is_plain, type = use.input_type](data::Samples samples,
                                                                                          bool is_trained_on) {
    return data::make_field_dataset(std::move(samples), spec, is_trained_on ? training : held_out,
                                    is_plain && !is_trained_on ? data::FieldSummary() : usual, type);
  };
}

}  // namespace ringfuse::launch
