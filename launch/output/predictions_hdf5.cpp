#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/netcdf_dimensions.hpp>
#include <ringfuse/launch/output/predictions_hdf5.hpp>

namespace ringfuse::launch {
namespace {

constexpr bool is_big_endian = std::endian::native == std::endian::big;

/// One target's part of the model's outputs, and of a row.
struct PredictedField {
  const data::VariableSpec& variable;
  std::int64_t first_channel;
  std::int64_t value_bytes;
  std::int64_t offset;  ///< Within a row.
  std::int64_t address = 0;

  std::int64_t bytes() const { return element_count(variable.shape) * value_bytes; }
};

/// fp32 would lose the variation of values far from zero, and cannot hold very large or very small ones.
bool needs_fp64(double mean, double deviation) {
  return std::abs(mean) > 1000 * deviation || deviation < 1e-25 || deviation > 1e25;
}

class Hdf5Format final : public PredictionFormat {
 public:
  Hdf5Format(const data::InputSpec& spec, const data::Dataset& samples, const std::vector<data::DatasetSource>& sources)
      : spec_(spec), samples_(samples), sources_(sources) {
    std::int64_t channel = 0;
    for (const data::VariableSpec& variable : spec.fields.targets) {
      const std::int64_t first = channel;
      bool is_wide = false;
      for (; channel < first + variable.channels(); ++channel)
        is_wide = is_wide || needs_fp64(spec.targets.mean[channel], spec.targets.deviation[channel]);
      fields_.push_back({variable, first, is_wide ? 8 : 4, row_bytes_});
      row_bytes_ += fields_.back().bytes();
    }
  }

  const char* file_name() const override { return field_predictions_name; }
  std::int64_t row_bytes() const override { return row_bytes_; }

  void append_row(std::string& rows, std::string_view /*sample*/, std::span<const float> outputs) const override {
    const std::size_t start = rows.size();
    rows.resize(start + row_bytes_);
    for (const PredictedField& field : fields_) {
      char* out = &rows[start + field.offset];
      field.value_bytes == 8 ? store<double>(field, outputs, out) : store<float>(field, outputs, out);
    }
  }

  void append_empty_row(std::string& rows, std::string_view sample) const override {
    append_row(rows, sample, std::vector<float>(element_count(spec_.fields.output()), NAN));
  }

  std::vector<std::string> start(PredictionsFile& file) override {
    data::Coordinates coordinates = data::read_coordinates(sources_, spec_.fields.has_file_per_sample);
    std::vector<std::string> file_names;
    for (std::int64_t sample = 0; spec_.fields.has_file_per_sample && sample < samples_.size(); ++sample)
      file_names.push_back(samples_.name_of(sample));
    std::vector<io::Hdf5Dataset> targets;
    for (const PredictedField& field : fields_) {
      io::Hdf5Dataset& dataset = targets.emplace_back(io::Hdf5Dataset{
          field.variable.name, field.variable.shape, {io::ElementType::Kind::real, field.value_bytes, is_big_endian}});
      dataset.shape.insert(dataset.shape.begin(), samples_.size());
      if (!field.variable.units.empty()) dataset.attributes = {io::text_attribute("units", field.variable.units)};
    }
    const std::vector<data::Coordinate> described = add_dimensions(targets, spec_.fields, coordinates, file_names);

    std::vector<io::Hdf5Dataset> datasets;
    datasets.reserve(described.size() + targets.size());
    for (const data::Coordinate& each : described) datasets.push_back(each.dataset);
    datasets.insert(datasets.end(), targets.begin(), targets.end());
    const io::Hdf5Layout layout = io::lay_out_hdf5(datasets, file_attributes());
    file.resize(layout.size);
    for (const auto& [offset, bytes] : layout.metadata) file.write_at(offset, bytes);
    for (std::size_t each = 0; each < described.size(); ++each) {
      if (!described[each].values.empty()) file.write_at(layout.addresses[each], described[each].values);
    }
    for (std::size_t each = 0; each < fields_.size(); ++each)
      fields_[each].address = layout.addresses[described.size() + each];
    return std::move(coordinates.warnings);
  }

  void write(PredictionsFile& file, std::string_view rows) override {
    const std::int64_t count = std::ssize(rows) / row_bytes_;
    std::string values;
    for (const PredictedField& field : fields_) {
      values.clear();
      for (std::int64_t row = 0; row < count && fields_.size() > 1; ++row)
        values += rows.substr(row * row_bytes_ + field.offset, field.bytes());
      file.write_at(field.address + written_ * field.bytes(), fields_.size() > 1 ? values : rows);
    }
    written_ += count;
  }

 private:
  static std::vector<io::Hdf5Attribute> file_attributes() {
    const std::int32_t number = results_format_version;
    return {{"format_version",
             {io::ElementType::Kind::integer, sizeof number, is_big_endian},
             {reinterpret_cast<const char*>(&number), sizeof number}},
            io::text_attribute("ringfuse", std::string(version()))};
  }

  /// The model gives [points, all channels]. A variable is stored as [outer points, channels, inner points].
  template <class Number>
  void store(const PredictedField& field, std::span<const float> outputs, char* out) const {
    const std::int64_t width = spec_.targets.count();
    const std::int64_t inner = field.variable.channel_stride();
    const std::int64_t end = field.first_channel + field.variable.channels();
    for (std::int64_t first = 0; first < std::ssize(outputs) / width; first += inner) {
      for (std::int64_t channel = field.first_channel; channel < end; ++channel) {
        const double mean = spec_.targets.mean[channel];
        const double deviation = spec_.targets.deviation[channel];
        for (std::int64_t point = first; point < first + inner; ++point, out += sizeof(Number)) {
          const auto value = static_cast<Number>(mean + deviation * outputs[point * width + channel]);
          std::memcpy(out, &value, sizeof value);
        }
      }
    }
  }

  const data::InputSpec& spec_;
  const data::Dataset& samples_;
  const std::vector<data::DatasetSource>& sources_;
  std::vector<PredictedField> fields_;
  std::int64_t row_bytes_ = 0;
  std::int64_t written_ = 0;
};

}  // namespace

std::unique_ptr<PredictionFormat> make_hdf5_format(const data::InputSpec& spec, const data::Dataset& samples,
                                                   const std::vector<data::DatasetSource>& sources) {
  return std::make_unique<Hdf5Format>(spec, samples, sources);
}

}  // namespace ringfuse::launch
