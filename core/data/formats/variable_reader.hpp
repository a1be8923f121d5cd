#pragma once

#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include <ringfuse/core/data/field_spec.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/data/formats/value_encoding.hpp>

// A variable is a named array whose first axis is the sample: an HDF5 dataset, or a NumPy array.

namespace ringfuse::data {

struct StoredVariable {
  std::string name;
  Shape shape;  ///< This and `dimensions` describe one sample.
  std::vector<std::string> dimensions;
  std::string units;
  ValueEncoding encoding;
  bool has_sample_axis = true;  ///< Otherwise all samples of the file have the same values.
  std::int64_t unwritten = 0;   ///< The file's last samples that it lacks. Their values are missing.

  static auto fields(auto& self) {
    return std::tie(self.name, self.shape, self.dimensions, self.units, self.encoding, self.has_sample_axis,
                    self.unwritten);
  }
};

struct VariableFile {
  std::string name;  ///< For messages.
  std::int64_t samples = 0;
  std::vector<StoredVariable> variables;  ///< The inputs, and then the targets.
};

/// The files of a split, and thread-safe functions that read consecutive samples of a variable as they are stored.
struct VariableFiles {
  std::string format;
  std::vector<VariableFile> files;
  std::int64_t input_count = 0;
  bool has_file_per_sample = false;
  std::function<void(std::size_t file, std::size_t variable, Range samples, std::span<std::byte> out)> read{};
  std::function<std::vector<std::string>(std::size_t file, std::size_t variable, Range samples)> read_texts{};
};

/// Decodes the samples of all files, and stacks their variables as channels. Thread-safe. Throws InputError.
class VariableReader {
 public:
  /// `spec` gives the axes of the files' variables.
  VariableReader(VariableFiles stored, const FieldSpec& spec);

  const VariableFiles& stored() const { return stored_; }
  std::int64_t size() const { return starts_.back(); }
  std::string location(std::int64_t sample) const;

  void visit_inputs(std::int64_t sample, Buffer& scratch, const FieldVisitor& visit) const;
  void visit_targets(std::int64_t sample, Buffer& scratch, const FieldVisitor& visit) const;

  /// Whether `read_inputs` gives bytes, and not doubles.
  bool has_byte_inputs() const { return has_byte_inputs_; }

  /// As `Samples::read`. No value may be missing.
  std::span<const std::uint8_t> read_inputs(std::int64_t sample, Buffer& scratch) const;

  /// As `Samples::read_targets`, for targets without a grid.
  std::span<const double> read_targets(std::int64_t sample, TargetBuffer& buffer) const;

 private:
  struct Place {
    std::size_t file;
    std::int64_t sample;
  };
  Place place_of(std::int64_t sample) const;

  /// How many samples from `place` on the variable has in that file.
  std::int64_t written_from(Place place, std::size_t variable) const;

  void read_stored(Place place, std::int64_t count, std::size_t variable, Buffer& scratch) const;
  void decode(Place place, std::size_t variable, const Buffer& stored, std::int64_t first, std::int64_t stride,
              std::span<double> values) const;
  void visit_variables(Range variables, std::int64_t points, Place place, Buffer& scratch,
                       const FieldVisitor& visit) const;
  [[noreturn]] void reject_value(Place place, std::size_t variable, std::string_view what,
                                 std::string_view remedy) const;

  VariableFiles stored_;
  std::vector<VariableSpec> variables_;
  Range inputs_;
  Range targets_;
  Shape input_shape_;
  Shape target_shape_;
  std::vector<std::int64_t> starts_{0};  ///< Each file's first sample, and then the count.
  bool has_byte_inputs_ = true;
};

}  // namespace ringfuse::data
