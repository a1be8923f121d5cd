#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/config/data_config.hpp>

namespace ringfuse::launch {

comm::Settings data_settings(const DataConfig& config, std::string_view model_name) {
  const data::DataOptions& files = config.files;
  const data::ImageOptions& images = config.images;
  const data::Normalization stated = images.normalization.value_or(data::Normalization());
  comm::Settings settings{
      {"--model", std::string(model_name)},
      {"--data", config.is_synthetic() ? "synthetic" : "files"},
      {"--train-part", files.training_split},
      {"--test-part", files.held_out_split},
      {"--holdout", fmt::to_string(files.held_out_fraction.value_or(0))},
      {"--label-column", files.label_column},
      {"--values", std::array{"auto", "bytes", "plain"}.at(static_cast<std::size_t>(files.values))},
      {"--skip-corrupt", fmt::to_string(files.skips_corrupt)},
      {"--image-size", images.size ? fmt::format("{}x{}", images.size->height, images.size->width) : "unset"},
      {"--augment", images.augmentation.resized_crop ? "resized-crop" : "no resized-crop"},
      {"--normalize", images.measures_normalization ? "data"
                      : !images.normalization       ? "unset"
                      : stated.mean.empty()         ? "none"
                                                    : fmt::format("--mean {} --std {}", fmt::join(stated.mean, ","),
                                                                  fmt::join(stated.deviation, ","))},
      {"--channels", fmt::to_string(images.channels.value_or(0))},
      {"--alpha", !images.alpha                         ? "unset"
                  : images.alpha == image::Alpha::blend ? "blend"
                                                        : "drop"},
      {"--axes", files.axes},
      {"--sample-shape", to_string(files.sample_shape)},
      {"--ignore-columns", fmt::format("{}", fmt::join(files.ignored_columns, ","))},
      {"--classes", config.classes ? fmt::to_string(*config.classes) : "unset"},
      {"--class-names", config.class_names.empty() ? "unset" : "set"}};
  if (!files.task && files.target_columns.empty() && files.input_columns.empty()) return settings;
  settings.emplace_back("--task", !files.task                            ? "unset"
                                  : files.task == data::Task::regression ? "regression"
                                                                         : "classification");
  settings.emplace_back("--targets", fmt::format("{}", fmt::join(files.target_columns, ",")));
  settings.emplace_back("--inputs", fmt::format("{}", fmt::join(files.input_columns, ",")));
  return settings;
}

}  // namespace ringfuse::launch
