#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/cli/data_flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): they are this file's vocabulary.
using Values = data::Request::Values;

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
  const auto is_order_of = [&](std::string_view letters) { return std::ranges::is_permutation(axes, letters); };
  if (is_order_of("NHW") || is_order_of("NHWC")) return axes;
  throw InputError("expected N, H, W and perhaps C in the order of the array, as in NCHW");
}

void set_augmentation(Options& o, const std::string& value) {
  data::Augmentation& chosen = o.images.augmentation = {};
  for (const std::string& name : parse_list(value)) {
    parse_choice(name, {"flip", "crop", "resized-crop", "imagenet", "none"});
    const std::string lower = io::lower_case(name);
    chosen.flips = chosen.flips || lower == "flip" || lower == "imagenet";
    chosen.resized_crop = chosen.resized_crop || lower == "resized-crop" || lower == "imagenet";
    if (lower == "crop") chosen.padding = 4;
  }
}

void set_normalization(data::ImageRequest& images, const std::string& value) {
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

std::string size_text(const std::optional<image::Size>& size) {
  return size ? fmt::format("{}x{}", size->height, size->width) : "unset";
}

}  // namespace

FlagGroup data_flags(Options& o) {
  data::Request& r = o.reading;
  return {
      "Data",
      {{"train-part", "NAME", "what to train on: a path in --data, a pattern, or a piece of the names (default: train)",
        path(r.training_split)},
       {"test-part", "NAME", "the same for what is held out, or none (default: t10k, else val or valid, else test)",
        path(r.held_out_split), "holdout"},
       {"holdout", "X", "hold this fraction of the training part out instead; the seed does not change which",
        number(r.held_out_fraction, "a fraction above 0 and below 1", [](double x) { return x > 0 && x < 1; }),
        "test-part"},
       {"label-column", "NAME", "of a CSV file: a name, a number from 1, first or last (default: detected)",
        [&r](const std::string& value) { r.label_column = value; }},
       {"ignore-columns", "NAMES", "those of a CSV file that are no inputs, beside ids and remarks",
        [&r](const std::string& value) { r.ignored_columns = parse_list(value); }},
       {"header", "YES|NO", "whether a CSV file's first row names the columns (default: detected)",
        choice<bool>(r.has_header, {"no", "yes"})},
       {"decimal", "MARK", "point or comma, in a CSV file's numbers (default: detected)",
        [&r](const std::string& value) {
          r.decimal_mark = parse_choice(value, {"point", "comma"}) == 0 ? '.' : ',';
        }},
       {"class-names", "FILE",
        "a line for each class, in the model's order (default: those of --init, else of the data)",
        path(o.class_names)},
       {"token-bits", "N", "8, 16, 32 or 64, for token files without a header (default: detected)",
        [&r](const std::string& value) {
          r.token_bytes = std::int64_t{1} << parse_choice(value, {"8", "16", "32", "64"});
        }},
       {"axes", "ORDER", "of an array, as in NCHW or HWCN (default: detected)",
        [&r](const std::string& value) { r.axes = parse_axes(value); }},
       {"sample-shape", "SIZE",
        "of a flat row, as in 28x28 or 3x32x32 (default: a square if it holds pixels, else features)",
        [&r](const std::string& value) { r.sample_shape = parse_sides(value, 1, 3, "28x28 or 3x32x32"); }},
       {"values", "KIND", "bytes, which are divided by 255; plain, which are not; or auto (default)",
        choice<Values>(r.values, {"auto", "bytes", "plain"})},
       {"skip-corrupt", "", "leave out and count images that cannot be decoded, rather than stop",
        toggle(r.skips_corrupt)},
       {"workers", "N", "threads that read and decode for each rank (default: from its share of the cores)",
        integer(o.workers, 1, 1024)}}};
}

FlagGroup image_flags(Options& o) {
  return {
      "Images",
      {{"image-size", "SIZE", "as in 224 or 240x320, height first (default: that of --init, else the images' own)",
        [&o](const std::string& value) {
          const Shape sides = parse_sides(value, 1, 2, "224 or 240x320");
          o.images.size = {sides.front(), sides.back()};
        }},
       {"channels", "N", "1 or 3 (default: as the images have)",
        [&o](const std::string& value) {
          o.images.channels = parse_choice(value, {"1", "3"}) == 0 ? 1 : 3;
        }},
       {"alpha", "WAY", "blend (default) lays a PNG with transparency on a background; drop takes its colours alone",
        choice<image::Alpha>(o.images.alpha, {"blend", "drop"})},
       {"augment", "NAMES",
        "any of flip, crop (from a padded image) and resized-crop, with commas; imagenet is resized-crop,flip. With "
        "resized-crop, scoring takes the middle 7/8 (default: none)",
        [&o](const std::string& value) { set_augmentation(o, value); }},
       {"crop-padding", "N", "pixels on each side for crop (default: 4)", integer(o.crop_padding, 1, 1024)},
       {"normalize", "KIND",
        "imagenet, data (measured on the training part) or none (default: that of --init; else data, if the values are "
        "too large, "
        "too small or too far from zero)",
        [&o](const std::string& value) { set_normalization(o.images, value); }},
       {"mean", "X,...", "to subtract from each channel, after the division by 255",
        numbers(o.stated_normalization.mean, "numbers with commas", [](double x) { return std::abs(x) < 1e30; })},
       {"std", "X,...", "to divide each channel by then",
        numbers(o.stated_normalization.deviation, "numbers above 0, with commas",
                [](double x) { return x > 1e-30 && x < 1e30; })}}};
}

void check_data_flags(Options& o) {
  data::ImageRequest& images = o.images;
  if (o.crop_padding && images.augmentation.padding == 0)
    throw InputError("--crop-padding needs --augment crop. Add that");
  if (o.crop_padding) images.augmentation.padding = *o.crop_padding;
  if (const auto& [mean, deviation] = o.stated_normalization; !mean.empty() || !deviation.empty()) {
    if (images.measures_normalization || (images.normalization && !images.normalization->mean.empty()))
      throw InputError("--mean and --std replace --normalize. Leave that out, or pass --normalize none");
    images.normalization = {mean.empty() ? std::vector{0.0} : mean, deviation.empty() ? std::vector{1.0} : deviation};
  }
  const data::Request& r = o.reading;
  const auto refuse = [&](bool is_given, std::string_view flag) {
    if (!is_given) return;
    throw InputError(fmt::format("{} does not apply to {}, which reads {}tokens. Leave it out", flag, o.model->name,
                                 o.model->reads_tokens() ? "" : "no "));
  };
  if (!o.model->reads_tokens()) return refuse(r.token_bytes > 0, "--token-bits");
  refuse(images.size.has_value(), "--image-size");
  refuse(images.channels.has_value(), "--channels");
  refuse(images.alpha.has_value(), "--alpha");
  refuse(images.augmentation != data::Augmentation(), "--augment");
  refuse(images.measures_normalization || (images.normalization && !images.normalization->mean.empty()),
         "normalisation");
  refuse(!r.label_column.empty(), "--label-column");
  refuse(!r.ignored_columns.empty(), "--ignore-columns");
  refuse(r.has_header.has_value(), "--header");
  refuse(r.decimal_mark != 0, "--decimal");
  refuse(!o.class_names.empty(), "--class-names");
  refuse(!r.axes.empty(), "--axes");
  refuse(!r.sample_shape.empty(), "--sample-shape");
  refuse(r.values != Values::automatic, "--values");
}

comm::Settings data_settings(const Options& o) {
  const data::Request& r = o.reading;
  const data::ImageRequest& images = o.images;
  const data::Normalization stated = images.normalization.value_or(data::Normalization());
  return {{"--model", std::string(o.model->name)},
          {"--data", o.data == "synthetic" ? "synthetic" : "files"},
          {"--train-part", r.training_split},
          {"--test-part", r.held_out_split},
          {"--holdout", fmt::to_string(r.held_out_fraction.value_or(0))},
          {"--label-column", r.label_column},
          {"--values", std::array{"auto", "bytes", "plain"}.at(static_cast<std::size_t>(r.values))},
          {"--skip-corrupt", fmt::to_string(r.skips_corrupt)},
          {"--image-size", size_text(o.images.size)},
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
          {"--axes", r.axes},
          {"--sample-shape", to_string(r.sample_shape)},
          {"--ignore-columns", fmt::format("{}", fmt::join(r.ignored_columns, ","))},
          {"--classes", o.classes ? fmt::to_string(*o.classes) : "unset"},
          {"--class-names", o.class_names.empty() ? "unset" : "set"}};
}

}  // namespace ringfuse::launch
