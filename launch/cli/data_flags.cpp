#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.
using Values = data::DataOptions::Values;

/// As in "28x28".
Shape parse_sides(const std::string& text, std::size_t fewest, std::size_t most, std::string_view examples) {
  Shape sides;
  for (const std::string& piece : io::split(io::lower_case(text), 'x')) {
    const double side = io::to_number(piece).value_or(0);
    sides.push_back(side >= 1 && side <= (1 << 16) && side == std::floor(side) ? static_cast<std::int64_t>(side) : 0);
  }
  if (sides.size() >= fewest && sides.size() <= most && std::ranges::min(sides) > 0) return sides;
  throw InputError(fmt::format("expected a size such as {}", examples));
}

std::string parse_axes(const std::string& text) {
  std::string axes = text;
  for (char& letter : axes) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  const auto is_repeated = [&](char letter) { return letter != 'C' && std::ranges::count(axes, letter) > 1; };
  if (!axes.empty() && axes.find_first_not_of("NCDHW") == std::string::npos && std::ranges::none_of(axes, is_repeated))
    return axes;
  throw InputError(
      "expected N for the samples, C for channels, and D, H and W for the grid, in the order of the array, as in NCHW");
}

void set_augmentation(data::Augmentation& chosen, const std::string& value) {
  chosen = {};
  for (const std::string& name : parse_list(value)) {
    parse_choice(name, {"flip", "crop", "resized-crop", "imagenet", "none"});
    const std::string lower = io::lower_case(name);
    chosen.flips = chosen.flips || lower == "flip" || lower == "imagenet";
    chosen.resized_crop = chosen.resized_crop || lower == "resized-crop" || lower == "imagenet";
    if (lower == "crop") chosen.padding = 4;
  }
}

void set_normalization(data::ImageOptions& images, const std::string& value) {
  const std::size_t choice = parse_choice(value, {"imagenet", "data", "none"});
  images.measures_normalization = choice == 1;
  images.normalization =
      std::array<std::optional<data::Normalization>, 3>{
          data::Normalization{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}, std::nullopt, data::Normalization()}
          .at(choice);
}

Setter numbers(std::vector<double>& field, std::string_view expected, bool (*is_allowed)(double)) {
  return [=, &field](const std::string& value) {
    field.clear();
    for (const std::string& item : parse_list(value)) field.push_back(parse_number(item, expected, is_allowed));
  };
}

/// Unlike in other lists, a name keeps the spaces within it.
Setter column_list(std::vector<std::string>& field) {
  return [&field](const std::string& value) {
    field.clear();
    std::set<std::string> seen;
    for (const std::string& item : io::split(value, ',')) {
      const std::string& name = field.emplace_back(io::trimmed(item));
      if (name.empty() || !seen.insert(name).second)
        throw InputError("expected different names or numbers, with commas");
    }
  };
}

void check_task_flags(const DataConfig& config) {
  const data::DataOptions& files = config.files;
  if (!files.target_columns.empty() && !files.label_column.empty())
    throw InputError("--targets and --label-column both name what to predict. Keep one");
  if (config.is_synthetic() && !files.input_columns.empty())
    throw InputError("--inputs has no effect on synthetic data. Leave it out");
  if (files.task == data::Task::regression && (config.classes || !config.class_names.empty()))
    throw InputError(fmt::format("{} does not apply to --task regression. Leave it out",
                                 config.classes ? "--classes" : "--class-names"));
}

}  // namespace

Flag data_path_flag(const Registry& registry, DataConfig& config) {
  if (registry.has_own_data()) return {"data", "PATH", "where the program finds its data", path(config.files.path)};
  return {"data", "PATH",
          "a file or folder whose format is detected: IDX, NumPy, CSV, HDF5, NetCDF-4, CIFAR's binary batches, class "
          "folders of JPEG "
          "and PNG, WebDataset shards or a pipe of them, text, nanoGPT's or llm.c's tokens; or 'synthetic' (required)",
          path(config.files.path)};
}

FlagGroup data_flags(DataConfig& config) {
  data::DataOptions& files = config.files;
  return {
      "Data",
      {{"train-part", "NAME",
        "the training split: a path in --data, a glob, or a piece of the file names (default: train)",
        path(files.training_split)},
       {"test-part", "NAME",
        "the validation split, named likewise, or none (default: t10k, else val or valid, else test)",
        path(files.held_out_split), "holdout"},
       {"holdout", "X",
        "instead, hold out this fraction of the training split for validation; --seed does not change which samples",
        number(files.held_out_fraction, "a fraction above 0 and below 1", [](double x) { return x > 0 && x < 1; }),
        "test-part"},
       {"label-column", "NAME",
        "the label's column in a CSV file: a name, a number from 1, first or last (default: detected)",
        [&files](const std::string& value) { files.label_column = value; }},
       {"targets", "NAMES",
        "the CSV columns to predict, by name or number, or the HDF5 or NetCDF datasets, with commas; for arrays, names "
        "for the columns of y (default: "
        "that of --init, else the label)",
        column_list(files.target_columns)},
       {"inputs", "NAMES",
        "the CSV columns or the datasets that the model reads, in its order (default: those of --init, else all other "
        "columns)",
        column_list(files.input_columns)},
       {"task", "KIND", "classification or regression (default: regression for fractions or several targets)",
        choice<data::Task>(files.task, {"classification", "regression"})},
       {"ignore-columns", "NAMES", "CSV columns that are not features; ids and free text are left out anyway",
        list(files.ignored_columns)},
       {"header", "YES|NO", "whether a CSV file's first row names the columns (default: detected)",
        choice<bool>(files.has_header, {"no", "yes"})},
       {"decimal", "MARK", "the decimal mark of a CSV file: point or comma (default: detected)",
        [&files](const std::string& value) {
          files.decimal_mark = parse_choice(value, {"point", "comma"}) == 0 ? '.' : ',';
        }},
       {"class-names", "FILE",
        "a text file with one class name per line, in label order (default: from --init, else from the data)",
        path(config.class_names)},
       {"token-bits", "N", "8, 16, 32 or 64, for token files without a header (default: detected)",
        [&files](const std::string& value) {
          files.token_bytes = std::int64_t{1} << parse_choice(value, {"8", "16", "32", "64"});
        }},
       {"axes", "ORDER",
        "the axis order of an array or a dataset, as in NCHW or NDHWC; without N, each HDF5 file is one sample "
        "(default: detected)",
        [&files](const std::string& value) { files.axes = parse_axes(value); }},
       {"sample-shape", "SIZE",
        "the shape of a flattened sample, as in 28x28 or 3x32x32 (default: a square if it holds pixels, else features)",
        [&files](const std::string& value) { files.sample_shape = parse_sides(value, 1, 3, "28x28 or 3x32x32"); }},
       {"values", "KIND", "bytes (divided by 255), plain (used as they are), or auto (default)",
        choice<Values>(files.values, {"auto", "bytes", "plain"})},
       {"chunk-cache-mib", "N",
        "a rank's memory for HDF5 chunks that span many samples; more are unpacked into $TMPDIR (default: 256)",
        integer(files.chunk_cache_mib, 1, 1 << 24)},
       {"skip-corrupt", "", "skip and count images that cannot be decoded, instead of stopping",
        toggle(files.skips_corrupt)},
       {"workers", "N", "data-loading threads per rank (default: from its share of the cores)",
        integer(config.workers, 1, 1024)}}};
}

FlagGroup image_flags(DataConfig& config) {
  return {
      "Images",
      {{"image-size", "SIZE", "as in 224 or 240x320, height first (default: that of --init, else the images' own)",
        [&config](const std::string& value) {
          const Shape sides = parse_sides(value, 1, 2, "224 or 240x320");
          config.images.size = {sides.front(), sides.back()};
        }},
       {"channels", "N", "1 or 3 (default: as the images have)",
        [&config](const std::string& value) {
          config.images.channels = parse_choice(value, {"1", "3"}) == 0 ? 1 : 3;
        }},
       {"alpha", "WAY", "blend (default) lays a PNG with transparency on a background; drop takes its colours alone",
        choice<image::Alpha>(config.images.alpha, {"blend", "drop"})},
       {"augment", "NAMES",
        "any of flip, crop (from a padded image) and resized-crop, with commas; imagenet is resized-crop,flip. With "
        "resized-crop, evaluation takes a centre crop of 7/8 (default: none)",
        [&config](const std::string& value) { set_augmentation(config.images.augmentation, value); }},
       {"crop-padding", "N", "pixels on each side for crop (default: 4)", integer(config.crop_padding, 1, 1024)},
       {"normalize", "KIND",
        "imagenet, data (measured on the training split) or none (default: that of --init; else data, if the values "
        "are too large, too small or too far from zero)",
        [&config](const std::string& value) { set_normalization(config.images, value); }},
       {"mean", "X,...", "the mean to subtract from each channel, after the division by 255",
        numbers(config.mean_and_std.mean, "numbers with commas", [](double x) { return std::abs(x) < 1e30; })},
       {"std", "X,...", "the standard deviation to divide each channel by",
        numbers(config.mean_and_std.deviation, "numbers above 0, with commas",
                [](double x) { return x > 1e-30 && x < 1e30; })}}};
}

void check_data_flags(DataConfig& config, const models::ModelKind& model) {
  data::ImageOptions& images = config.images;
  if (config.crop_padding && images.augmentation.padding == 0)
    throw InputError("--crop-padding needs --augment crop. Add that");
  if (config.crop_padding) images.augmentation.padding = *config.crop_padding;
  if (const auto& [mean, deviation] = config.mean_and_std; !mean.empty() || !deviation.empty()) {
    if (images.measures_normalization || (images.normalization && !images.normalization->mean.empty()))
      throw InputError("--mean and --std replace --normalize. Leave that out, or pass --normalize none");
    images.normalization = {mean.empty() ? std::vector{0.0} : mean, deviation.empty() ? std::vector{1.0} : deviation};
  }
  check_task_flags(config);
  const data::DataOptions& files = config.files;
  const auto reject_if = [&](bool is_given, std::string_view flag) {
    if (!is_given) return;
    throw InputError(fmt::format("{} does not apply to {}, which reads {}tokens. Leave it out", flag, model.name,
                                 model.reads_tokens() ? "" : "no "));
  };
  if (!model.reads_tokens()) reject_if(!config.tokenizer.empty(), "--tokenizer");
  if (!model.reads_tokens()) return reject_if(files.token_bytes > 0, "--token-bits");
  reject_if(images.size.has_value(), "--image-size");
  reject_if(images.channels.has_value(), "--channels");
  reject_if(images.alpha.has_value(), "--alpha");
  reject_if(images.augmentation != data::Augmentation(), "--augment");
  reject_if(images.measures_normalization || (images.normalization && !images.normalization->mean.empty()),
            "--normalize");
  reject_if(!files.label_column.empty(), "--label-column");
  reject_if(!files.target_columns.empty(), "--targets");
  reject_if(!files.input_columns.empty(), "--inputs");
  reject_if(files.task.has_value(), "--task");
  reject_if(!files.ignored_columns.empty(), "--ignore-columns");
  reject_if(files.has_header.has_value(), "--header");
  reject_if(files.decimal_mark != 0, "--decimal");
  reject_if(!config.class_names.empty(), "--class-names");
  reject_if(!files.axes.empty(), "--axes");
  reject_if(!files.sample_shape.empty(), "--sample-shape");
  reject_if(files.values != Values::automatic, "--values");
}

}  // namespace ringfuse::launch
