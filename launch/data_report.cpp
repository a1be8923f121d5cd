#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/data_report.hpp>
#include <ringfuse/launch/record.hpp>

namespace ringfuse::launch {
namespace {

constexpr const char* geometry_key = "input_geometry";
constexpr const char* normalization_key = "input_normalization";

std::string augmentation_names(const data::Augmentation& chosen) {
  std::vector<std::string_view> names;
  if (chosen.resized_crop) names.emplace_back("resized-crop");
  if (chosen.padding > 0) names.emplace_back("crop");
  if (chosen.flips) names.emplace_back("flip");
  return fmt::format("{}", fmt::join(names, ","));
}

/// With more than `most` channels, it gives a fingerprint instead of the numbers.
std::string normalization_flags(const data::Normalization& chosen, std::size_t most) {
  if (chosen.mean.empty()) return "--normalize none";
  if (chosen.mean.size() <= most)
    return fmt::format("--mean={} --std={}", fmt::join(chosen.mean, ","), fmt::join(chosen.deviation, ","));
  return fmt::format("{} means and deviations, fingerprint {}", chosen.mean.size(),
                     io::Fingerprint()
                         .add(std::as_bytes(std::span(chosen.mean)))
                         .add(std::as_bytes(std::span(chosen.deviation)))
                         .text());
}

std::string describe_preparation(const data::Preparation& how, bool trains) {
  std::string text = how.divisor == 1 ? "values as they are" : "bytes divided by 255";
  if (const auto& [mean, deviation] = how.normalization; mean.size() > 4) {
    text += ", normalised";
  } else if (!mean.empty()) {
    text +=
        fmt::format(", normalised with mean {:.4g} and std {:.4g}", fmt::join(mean, ","), fmt::join(deviation, ","));
  }
  if (trains && how.augmentation != data::Augmentation())
    text += ", augmented by " + augmentation_names(how.augmentation);
  return text;
}

}  // namespace

void introduce_data(Progress& progress, const Options& options, const OpenData& data) {
  progress.say_unless_quiet(fmt::format("data   {}{}: {}{} held-out {}", options.data,
                                        data.format == options.data ? "" : " (" + data.format + ")",
                                        data.training ? fmt::format("{} training and ", data.training->size()) : "",
                                        data.held_out ? data.held_out->size() : 0, data.description));
  if (!data.notes.empty()) progress.say_unless_quiet(fmt::format("       {}", fmt::join(data.notes, "; ")));
  if (data.preparation)
    progress.say_unless_quiet("       " + describe_preparation(*data.preparation, data.training != nullptr));
  for (const std::string& warning : data.warnings) progress.warn(warning);
}

comm::Settings identify_data(data::Crew& crew, Job job, const Options& options, const OpenData& data) {
  const auto identify = [&](const data::Dataset* part) {
    return crew.from_leader([&] {
      return part == nullptr ? "none" : fmt::format("{} samples, fingerprint {}", part->size(), part->fingerprint());
    });
  };
  comm::Settings settings{{"training data", identify(data.training.get())},
                          {"held-out data", identify(data.held_out.get())}};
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
  note(!how.normalization.mean.empty(), "normalisation", normalization_flags(how.normalization, 4));
  note(options.reading.skips_corrupt, "--skip-corrupt", true);
  return settings;
}

io::Metadata input_metadata(const OpenData& data) {
  if (!data.preparation) return {};
  const data::Preparation& how = *data.preparation;
  return {{geometry_key, fmt::format("--image-size {}x{}{}", how.size.height, how.size.width,
                                     how.augmentation.resized_crop ? " --augment resized-crop" : "")},
          {normalization_key, normalization_flags(how.normalization, 1U << 16U)}};
}

void compare_input(OpenData& data, Job job, const std::string& weights, const io::Metadata& metadata) {
  for (const auto& [key, flags] : input_metadata(data)) {
    const auto trained = metadata.find(key);
    // Training goes on at another size on purpose.
    if (trained == metadata.end() || trained->second == flags || (job != Job::eval && key == geometry_key)) continue;
    data.warnings.push_back(
        trained->second.size() > 200
            ? fmt::format("{} was trained with another normalisation. Pass that run's data and flags", weights)
            : fmt::format("{} was trained with {}. Pass that too, unless the change is meant", weights,
                          trained->second));
  }
}

std::string format_class_lines(const OpenData& data) {
  std::string lines;
  for (std::int64_t number = 0; number < std::ssize(data.class_names); ++number)
    lines += to_json_line({{"class", number}, {"name", data.class_names[number]}});
  return lines;
}

}  // namespace ringfuse::launch
