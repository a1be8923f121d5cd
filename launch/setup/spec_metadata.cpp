#include <algorithm>
#include <cfloat>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/csv.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/setup/field_metadata.hpp>
#include <ringfuse/launch/setup/spec_metadata.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

using Source = data::InputSpec::Source;
using Values = data::DataOptions::Values;

constexpr std::string_view crop_flag = " --augment resized-crop";

void read_preparation(MetadataReader& in, data::InputSpec& spec) {
  if (std::string flags = in.text("input_geometry"); !flags.empty()) {
    spec.resized_crop = flags.ends_with(crop_flag);
    if (spec.resized_crop) flags.resize(flags.size() - crop_flag.size());
    const Shape sides = in.sides(flags.substr(flags.find(' ') + 1));
    in.require(sides.size() == 2);
    spec.size = {sides[0], sides[1]};
  }
  if (const std::string resize = in.text("input_resize"); !resize.empty()) {
    spec.resize = data::parse_resize(resize);
    in.require(spec.resize.has_value());
  }
  // Version 1 has only a fingerprint for more than 65,536 channels.
  const std::vector<std::string> flags = io::split(in.text("input_normalization"), ' ');
  if (flags[0] == "--normalize") spec.normalization.emplace();
  if (flags.size() == 2 && flags[0].starts_with("--mean=") && flags[1].starts_with("--std=")) {
    spec.normalization = {in.numbers(flags[0].substr(7), ',', -DBL_MAX, DBL_MAX),
                          in.numbers(flags[1].substr(6), ',', DBL_MIN, DBL_MAX)};
    in.require(spec.normalization->mean.size() == spec.normalization->deviation.size());
  }
  spec.channels = in.count("input_channels", data::max_sample_values);
  if (spec.source == Source::version_1 || in.text("input_alpha") == "drop") spec.alpha = image::Alpha::drop;
  if (const std::string values = in.text("input_values"); !values.empty()) {
    in.require(values == "bytes" || values == "plain");
    spec.values = values == "bytes" ? Values::bytes : Values::plain;
  }
  spec.has_16_bits = in.text("input_bits") == "16";
  spec.largest = in.number("input_largest", DBL_MAX);
}

void read_storage(MetadataReader& in, data::InputSpec& spec) {
  spec.sample_shape = in.sides(in.text("input_sample_shape"));
  spec.axes = in.text("input_axes");
  in.require(spec.axes.empty() ||
             std::ranges::is_permutation(
                 spec.axes, std::string_view("NHWC").substr(0, std::max<std::size_t>(spec.axes.size(), 3))));
  const std::int64_t count = in.count("input_column_count", data::max_sample_values);
  if (count == 0) return;
  data::ColumnSpec& columns = spec.columns.emplace(data::ColumnSpec{in.names("input_columns"), count});
  in.require(columns.features.empty() || std::ssize(columns.features) == count);
  columns.label = unescaped(in.text("label_column"));
  columns.label_index = in.count("label_place", static_cast<double>(count));
  columns.width = in.count("table_width", io::CsvReader::max_cells + 1);
  if (columns.width == 0) return;
  columns.feature_places = in.places("input_places", columns.width);
  in.require(std::ssize(columns.feature_places) == count);
  columns.target_places = in.places("target_places", columns.width);
  in.require(!columns.target_places.empty());
}

void read_targets(MetadataReader& in, data::TargetSpec& targets) {
  const std::string task = in.text("task");
  in.require(io::is_among(task, {"", "classification", "regression"}));
  if (task != "regression") return;
  targets.names = in.names("target_names");
  in.require(!targets.names.empty());
  targets.mean = in.numbers(in.text("target_mean"), ',', -DBL_MAX, DBL_MAX);
  in.require(targets.mean.size() == targets.names.size());
  targets.deviation = in.numbers(in.text("target_std"), ',', DBL_TRUE_MIN, DBL_MAX);
  in.require(targets.deviation.size() == targets.names.size());
}

}  // namespace

io::Metadata to_metadata(const data::InputSpec& spec) {
  io::Metadata metadata;
  std::size_t bytes = 0;
  const auto put = [&]<class Value>(const char* key, const Value& value) {
    if (value != Value()) bytes += (metadata[key] = fmt::format("{}", value)).size();
  };
  if (spec.size) {
    put("input_geometry",
        fmt::format("--image-size {}x{}{}", spec.size->height, spec.size->width, spec.resized_crop ? crop_flag : ""));
    put("input_values", std::string(spec.values == Values::bytes ? "bytes" : "plain"));
    put("input_alpha", std::string(spec.alpha == image::Alpha::drop ? "drop" : "blend"));
  }
  if (const auto& both = spec.normalization) {
    put("input_normalization", both->mean.empty() ? "--normalize none"
                                                  : fmt::format("--mean={} --std={}", fmt::join(both->mean, ","),
                                                                fmt::join(both->deviation, ",")));
  }
  if (spec.resize) put("input_resize", data::to_text(*spec.resize));
  put("input_channels", spec.channels);
  put("input_bits", spec.has_16_bits ? 16 : 0);
  put("input_largest", spec.largest);
  put("input_axes", spec.axes);
  put("input_sample_shape", fmt::format("{}", fmt::join(spec.sample_shape, "x")));
  if (spec.columns) {
    put("input_columns", escaped(spec.columns->features));
    put("input_column_count", spec.columns->count);
    put("label_column", escaped(spec.columns->label));
    put("label_place", spec.columns->label_index);
    put("table_width", spec.columns->width);
    put("input_places", fmt::format("{}", fmt::join(spec.columns->feature_places, ",")));
    put("target_places", fmt::format("{}", fmt::join(spec.columns->target_places, ",")));
  }
  if (spec.targets.count() > 0) {
    put("task", std::string("regression"));
    put("target_names", escaped(spec.targets.names));
    put("target_mean", fmt::format("{}", fmt::join(spec.targets.mean, ",")));
    put("target_std", fmt::format("{}", fmt::join(spec.targets.deviation, ",")));
  }
  for (const auto& [key, value] : field_metadata(spec.fields)) put(key.c_str(), value);
  put(models::classes_key, spec.classes);
  put("class_names", escaped(spec.class_names));
  put("seq_len", spec.length);
  put("tokenizer_fingerprint", spec.tokenizer);
  put("train_part", escaped(spec.split.training_split));
  put("test_part", escaped(spec.split.held_out_split));
  put("holdout", spec.split.fraction);
  put("train_files_fingerprint", spec.split.files);
  put("train_fingerprint", spec.split.fingerprint.whole);
  put("train_samples_fingerprint", spec.split.fingerprint.probes);
  put("flags_fingerprint", spec.flags);
  if (bytes < io::SafetensorsFile::max_header_bytes / 10 * 9) return metadata;
  throw InputError(
      "the names of the classes and columns take more than the 90 MB that weights have room for. Shorten them");
}

data::InputSpec spec_in(const io::Metadata& metadata, const std::string& origin) {
  MetadataReader in(metadata, origin);
  const std::string version = in.text(models::weights_format_key);
  data::InputSpec spec{.source = version.empty()  ? Source::foreign
                                 : version == "1" ? Source::version_1
                                                  : Source::current,
                       .origin = origin};
  read_preparation(in, spec);
  read_targets(in, spec.targets);
  read_storage(in, spec);
  read_field_spec(in, spec);
  spec.classes = in.count(models::classes_key, 1 << 28);
  spec.class_names = in.names("class_names");
  spec.length = in.count("seq_len", 1 << 20);
  spec.tokenizer = in.text("tokenizer_fingerprint");
  spec.split = {unescaped(in.text("train_part")),
                unescaped(in.text("test_part")),
                in.number("holdout", std::nextafter(1.0, 0.0)),
                in.text("train_files_fingerprint"),
                {in.text("train_fingerprint"), in.text("train_samples_fingerprint")}};
  spec.flags = in.text("flags_fingerprint");
  return spec;
}

}  // namespace ringfuse::launch
