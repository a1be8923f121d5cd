#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ringfuse/core/shape.hpp>

// A field has values on a grid of one to three axes. A model gets a sample's fields as one tensor, [grid..., channels].

namespace ringfuse::data {

inline constexpr std::int64_t max_field_values = std::int64_t{1} << 28;
inline constexpr std::int64_t max_field_channels = 1 << 16;

/// How a model uses one dataset of an HDF5 file, which NetCDF calls a variable. All members describe one sample.
struct VariableSpec {
  std::string name;
  Shape shape{};                          ///< As it is stored.
  std::string axes{};                     ///< C for an axis of channels; D, H and W for those of the grid.
  std::vector<std::string> dimensions{};  ///< The file's name for each axis; empty where it has none.
  std::string units{};

  Shape grid() const;
  std::vector<std::string> grid_dimensions() const;
  std::int64_t channels() const;

  /// The values from one channel to the next, as they are stored.
  std::int64_t channel_stride() const;

  /// The same variable on a grid with other sides.
  VariableSpec on_grid(const Shape& sides) const;
};

/// The letters of a grid's axes: W, HW or DHW. Empty for any other number of axes.
std::string grid_letters(std::size_t axes);

/// The variables' channels side by side, as [grid..., channels]. A variable without a grid is repeated over it.
Shape stacked_shape(const std::vector<VariableSpec>& variables);

/// The name of each channel's variable.
std::vector<std::string> channel_names(const std::vector<VariableSpec>& variables);

/// One variable for each channel of [grid..., channels], called `prefix` and its number.
std::vector<VariableSpec> numbered_variables(const std::string& prefix, const Shape& shape);

/// The datasets that a model reads and predicts, in the order of its channels.
struct FieldSpec {
  std::vector<VariableSpec> inputs;
  std::vector<VariableSpec> targets;  ///< Or the one dataset of class labels.
  bool has_field_inputs = false;      ///< Otherwise they are prepared as images or features.
  bool has_field_targets = false;     ///< Then TargetSpec has an entry for each channel.
  bool has_file_per_sample = false;   ///< The datasets have no axis of samples.

  /// Empty unless the targets are fields.
  Shape output() const { return has_field_targets ? stacked_shape(targets) : Shape(); }
};

/// As in "24x40 with 3 channels", for [grid..., channels].
std::string describe_fields(const Shape& shape);

}  // namespace ringfuse::data
