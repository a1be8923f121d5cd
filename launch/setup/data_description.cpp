#include <algorithm>
#include <cfloat>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/setup/data_description.hpp>

namespace ringfuse::launch {
namespace {

std::string augmentation_names(const data::Augmentation& chosen) {
  std::vector<std::string_view> names;
  if (chosen.resized_crop) names.emplace_back("resized-crop");
  if (chosen.padding > 0) names.emplace_back("crop");
  if (chosen.flips) names.emplace_back("flip");
  return fmt::format("{}", fmt::join(names, ","));
}

/// Rounds to fp32, so that the text does not depend on the processor that measured the values.
std::string identify_normalization(const data::Normalization& chosen) {
  const auto narrowed = [](const std::vector<double>& values) {
    std::vector<float> floats;
    floats.reserve(values.size());
    for (const double value : values)
      floats.push_back(static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX)));
    return floats;
  };
  const std::vector<float> mean = narrowed(chosen.mean);
  const std::vector<float> deviation = narrowed(chosen.deviation);
  if (mean.size() <= 4) return fmt::format("--mean={} --std={}", fmt::join(mean, ","), fmt::join(deviation, ","));
  return fmt::format(
      "{} means and deviations, fingerprint {}", mean.size(),
      io::Fingerprint().add(std::as_bytes(std::span(mean))).add(std::as_bytes(std::span(deviation))).text());
}

std::string describe_preparation(const data::ImageTransform& how, bool trains) {
  std::string text = how.divisor == 1 ? "values as they are" : fmt::format("values divided by {}", how.divisor);
  if (!how.normalization.mean.empty()) text = how.divisor == 1 ? "values" : text + ", then";
  if (const auto& [mean, deviation] = how.normalization; mean.size() > 4) {
    text += fmt::format(" normalised with {} means and deviations", mean.size());
  } else if (!mean.empty()) {
    text += fmt::format(" normalised with mean {:.4g} and std {:.4g}", fmt::join(mean, ","), fmt::join(deviation, ","));
  }
  if (trains && how.augmentation != data::Augmentation())
    text += ", augmented by " + augmentation_names(how.augmentation);
  return text;
}

/// Fields are only normalised.
data::ImageTransform preparation_of(const Datasets& data) {
  data::ImageTransform of_fields;
  of_fields.divisor = 1;
  of_fields.normalization = data.spec.normalization.value_or(data::Normalization());
  return data.preparation.value_or(of_fields);
}

std::string describe_targets(const Datasets& data) {
  constexpr std::int64_t max_shown = 6;
  const data::TargetSpec& targets = data.spec.targets;
  const std::int64_t samples = (data.training ? data.training : data.held_out)->size();
  std::vector<std::string> shown;
  for (std::int64_t each = 0; each < std::min(targets.count(), max_shown); ++each) {
    const std::int64_t missing = data.known_targets.empty() ? 0 : samples - data.known_targets[each];
    shown.push_back(fmt::format("{} (mean {:.4g}, std {:.4g}{})", io::quoted(targets.names[each]), targets.mean[each],
                                targets.deviation[each], missing > 0 ? fmt::format(", {} missing", missing) : ""));
  }
  return fmt::format("target{} {}{}", targets.count() == 1 ? "" : "s", fmt::join(shown, ", "),
                     targets.count() > max_shown ? fmt::format(" and {} more", targets.count() - max_shown) : "");
}

/// The data's fingerprint covers the targets' values. This covers their names and how they are standardised.
std::string identify_targets(const data::TargetSpec& targets) {
  io::Fingerprint fingerprint;
  for (std::int64_t each = 0; each < targets.count(); ++each) {
    const std::string text =
        fmt::format("{} {:.7g} {:.7g}", targets.names[each], targets.mean[each], targets.deviation[each]);
    fingerprint.add(std::as_bytes(std::span(text)));
  }
  return fmt::format("{}{}, fingerprint {}", io::quoted(targets.names[0]),
                     targets.count() > 1 ? fmt::format(" and {} more", targets.count() - 1) : "", fingerprint.text());
}

}  // namespace

void print_data(Progress& progress, const std::string& path, const Datasets& data) {
  const std::string source =
      path.empty() || path == data.format ? data.format : fmt::format("{} ({})", path, data.format);
  progress.print_info(fmt::format("data   {}: {}{} {}{}", source,
                                  data.training ? fmt::format("{} training and ", data.training->size()) : "",
                                  data.held_out ? data.held_out->size() : 0,
                                  data.is_for_prediction            ? ""
                                  : data.evaluates_training_samples ? "training "
                                                                    : "validation ",
                                  data.description));
  if (!data.notes.empty()) progress.print_info(fmt::format("       {}", fmt::join(data.notes, "; ")));
  const bool is_prepared = data.preparation || data.reads_fields;
  if (is_prepared)
    progress.print_info("       " + describe_preparation(preparation_of(data), data.training != nullptr) +
                        (data.spec_origin.empty() ? "" : "; prepared as in " + data.spec_origin));
  if (is_prepared && data.spec.targets.count() > 0) progress.print_info("       " + describe_targets(data));
  for (const std::string& warning : data.warnings) progress.warn(warning);
}

comm::Settings identify_data(data::RankGroup& group, const DataConfig& config, const Datasets& data) {
  const auto identify = [&](const data::Dataset* split) {
    const auto describe = [&] {
      return split == nullptr ? "none" : fmt::format("{} samples, fingerprint {}", split->size(), split->fingerprint());
    };
    // A program's data may differ between ranks that name one path.
    return config.open_own_data ? describe() : group.from_leader(describe);
  };
  comm::Settings settings{{"training data", identify(data.training.get())},
                          {"held-out data", identify(data.held_out.get())}};
  std::vector<std::string> fingerprints;
  for (const data::Dataset* split : {data.training.get(), data.held_out.get()}) {
    if (split == nullptr) continue;
    const std::optional<std::uint64_t> share = split->files_fingerprint_term(group.rank(), group.size());
    if (!share) continue;
    std::uint64_t sum = 0;
    for (const std::string& each : group.gather(io::encode(*share))) sum += io::decode<std::uint64_t>(each);
    fingerprints.push_back(fmt::format("{:016x}", sum));
  }
  if (!fingerprints.empty())
    settings.emplace_back(image_files_setting, fmt::format("{}", fmt::join(fingerprints, " and ")));
  if (!data.own_form.input.empty() || data.reads_fields) settings.emplace_back("data", data.description);
  if (!data.preparation && !data.reads_fields) return settings;
  const auto note = [&](bool is_set, const char* name, const auto& value) {
    if (is_set) settings.emplace_back(name, fmt::to_string(value));
  };
  const data::ImageTransform how = preparation_of(data);
  const data::Augmentation used = config.files.is_for_training
                                      ? how.augmentation
                                      : data::Augmentation{.resized_crop = how.augmentation.resized_crop};
  note(data.is_reshaped, "--image-size", fmt::format("{}x{}", how.size.height, how.size.width));
  note(data.is_reshaped, "--channels", how.channels);
  note(data.spec.resize.has_value(), "resizing", data::to_text(data.spec.resize.value_or(data::ResizeSpec())));
  note(how.divisor == 1, "--values", "plain");
  note(used != data::Augmentation(), "--augment", augmentation_names(used));
  note(used.padding > 0, "--crop-padding", used.padding);
  note(!how.normalization.mean.empty(), "normalisation", identify_normalization(how.normalization));
  if (data.spec.targets.count() > 0) settings.emplace_back("targets", identify_targets(data.spec.targets));
  note(config.images.alpha == image::Alpha::drop, "--alpha", "drop");
  note(config.files.skips_corrupt, "--skip-corrupt", true);
  return settings;
}

std::string format_class_lines(const Datasets& data) {
  std::string lines;
  for (std::int64_t number = 0; number < std::ssize(data.spec.class_names); ++number)
    lines += to_json_line({{"class", number}, {"name", data.spec.class_names[number]}});
  return lines;
}

}  // namespace ringfuse::launch
