#include <algorithm>
#include <charconv>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/data_report.hpp>
#include <ringfuse/launch/record.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

constexpr const char* geometry_key = "input_geometry";
constexpr const char* normalization_key = "input_normalization";

constexpr const char* class_names_key = "class_names";

/// As in a URL, since a name may hold any bytes and the metadata must be UTF-8.
std::string escaped(const std::string& name) {
  std::string text;
  for (const char letter : name) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != ',' && letter != '%';
    text += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return text;
}

std::string unescaped(const std::string& text) {
  std::string name;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto letter = static_cast<unsigned char>(text[at]);
    if (letter == '%' && at + 2 < text.size()) {
      std::from_chars(&text[at + 1], &text[at + 3], letter, 16);
      at += 2;
    }
    name += static_cast<char>(letter);
  }
  return name;
}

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

io::Metadata input_metadata(const OpenData& data) {
  if (!data.preparation) return {};
  const data::Preparation& how = *data.preparation;
  return {{geometry_key, fmt::format("--image-size {}x{}{}", how.size.height, how.size.width,
                                     how.augmentation.resized_crop ? " --augment resized-crop" : "")},
          {normalization_key, normalization_flags(how.normalization, 1U << 16U)}};
}

}  // namespace

void introduce_data(Progress& progress, const Options& options, const OpenData& data) {
  const std::string source = options.data.empty() || options.data == data.format
                                 ? data.format
                                 : fmt::format("{} ({})", options.data, data.format);
  progress.say_unless_quiet(fmt::format("data   {}: {}{} held-out {}", source,
                                        data.training ? fmt::format("{} training and ", data.training->size()) : "",
                                        data.held_out ? data.held_out->size() : 0, data.description));
  if (!data.notes.empty()) progress.say_unless_quiet(fmt::format("       {}", fmt::join(data.notes, "; ")));
  if (data.preparation)
    progress.say_unless_quiet("       " + describe_preparation(*data.preparation, data.training != nullptr));
  for (const std::string& warning : data.warnings) progress.warn(warning);
}

comm::Settings identify_data(data::Crew& crew, Job job, const Options& options, const OpenData& data) {
  const auto identify = [&](const data::Dataset* part) {
    const auto describe = [&] {
      return part == nullptr ? "none" : fmt::format("{} samples, fingerprint {}", part->size(), part->fingerprint());
    };
    // A program's data may differ between ranks that name one path.
    return options.repertoire->has_own_data() ? describe() : crew.from_leader(describe);
  };
  comm::Settings settings{{"training data", identify(data.training.get())},
                          {"held-out data", identify(data.held_out.get())}};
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
  note(!how.normalization.mean.empty(), "normalisation", normalization_flags(how.normalization, 4));
  note(options.reading.skips_corrupt, "--skip-corrupt", true);
  return settings;
}

io::Metadata weights_metadata(const OpenData& data) {
  io::Metadata metadata = input_metadata(data);
  if (data.classes > 0) metadata[models::classes_key] = std::to_string(data.classes);
  std::string names;
  for (const std::string& name : data.class_names) names.append(names.empty() ? "" : ",").append(escaped(name));
  if (!names.empty() && names.size() <= 1U << 20U) metadata[class_names_key] = names;
  return metadata;
}

std::vector<std::string> class_names_in(const io::Metadata& metadata, std::int64_t count) {
  const auto found = metadata.find(class_names_key);
  if (found == metadata.end()) return {};
  std::vector<std::string> names = io::split(found->second, ',');
  for (std::string& name : names) name = unescaped(name);
  return std::ssize(names) == count && std::ranges::is_sorted(names) ? names : std::vector<std::string>();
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
