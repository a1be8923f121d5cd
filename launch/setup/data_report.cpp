#include <algorithm>
#include <cfloat>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/output/record.hpp>
#include <ringfuse/launch/setup/data_report.hpp>

namespace ringfuse::launch {
namespace {

std::string augmentation_names(const data::Augmentation& chosen) {
  std::vector<std::string_view> names;
  if (chosen.resized_crop) names.emplace_back("resized-crop");
  if (chosen.padding > 0) names.emplace_back("crop");
  if (chosen.flips) names.emplace_back("flip");
  return fmt::format("{}", fmt::join(names, ","));
}

/// In fp32, whose digits do not depend on the processor.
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

std::string describe_preparation(const data::Preparation& how, bool trains) {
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

}  // namespace

void introduce_data(Progress& progress, const Options& options, const OpenData& data) {
  const std::string source = options.data.empty() || options.data == data.format
                                 ? data.format
                                 : fmt::format("{} ({})", options.data, data.format);
  progress.say_unless_quiet(fmt::format("data   {}: {}{} {} {}", source,
                                        data.training ? fmt::format("{} training and ", data.training->size()) : "",
                                        data.held_out ? data.held_out->size() : 0, data.scored_kind, data.description));
  if (!data.notes.empty()) progress.say_unless_quiet(fmt::format("       {}", fmt::join(data.notes, "; ")));
  if (data.preparation)
    progress.say_unless_quiet("       " + describe_preparation(*data.preparation, data.training != nullptr) +
                              (data.follows.empty() ? "" : "; the input follows " + data.follows));
  for (const std::string& warning : data.warnings) progress.warn(warning);
}

comm::Settings identify_data(data::RankGroup& group, Job job, const Options& options, const OpenData& data) {
  const auto identify = [&](const data::Dataset* part) {
    const auto describe = [&] {
      return part == nullptr ? "none" : fmt::format("{} samples, fingerprint {}", part->size(), part->fingerprint());
    };
    // A program's data may differ between ranks that name one path.
    return options.registry->has_own_data() ? describe() : group.from_leader(describe);
  };
  comm::Settings settings{{"training data", identify(data.training.get())},
                          {"held-out data", identify(data.held_out.get())}};
  std::vector<std::string> prints;
  for (const data::Dataset* part : {data.training.get(), data.held_out.get()}) {
    if (part == nullptr || (job != Job::train && job != Job::eval)) continue;
    const std::optional<std::uint64_t> share = part->share_of_files_print(group.rank(), group.size());
    if (!share) continue;
    std::uint64_t sum = 0;
    for (const std::string& each : group.gather(io::encode(*share))) sum += io::decode<std::uint64_t>(each);
    prints.push_back(fmt::format("{:016x}", sum));
  }
  if (!prints.empty()) settings.emplace_back(image_files_setting, fmt::format("{}", fmt::join(prints, " and ")));
  if (data.format == own_format) settings.emplace_back("data", data.description);
  if (!data.preparation) return settings;
  const auto note = [&](bool is_set, const char* name, const auto& value) {
    if (is_set) settings.emplace_back(name, fmt::to_string(value));
  };
  const data::Preparation& how = *data.preparation;
  const data::Augmentation used =
      job == Job::eval ? data::Augmentation{.resized_crop = how.augmentation.resized_crop} : how.augmentation;
  note(data.is_reshaped, "--image-size", fmt::format("{}x{}", how.size.height, how.size.width));
  note(data.is_reshaped, "--channels", how.channels);
  note(how.divisor == 1, "--values", "plain");
  note(used != data::Augmentation(), "--augment", augmentation_names(used));
  note(used.padding > 0, "--crop-padding", used.padding);
  note(!how.normalization.mean.empty(), "normalisation", identify_normalization(how.normalization));
  note(options.images.alpha == image::Alpha::drop, "--alpha", "drop");
  note(options.reading.skips_corrupt, "--skip-corrupt", true);
  return settings;
}

std::string format_class_lines(const OpenData& data) {
  std::string lines;
  for (std::int64_t number = 0; number < std::ssize(data.spec.class_names); ++number)
    lines += to_json_line({{"class", number}, {"name", data.spec.class_names[number]}});
  return lines;
}

}  // namespace ringfuse::launch
