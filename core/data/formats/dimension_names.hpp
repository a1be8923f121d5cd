#pragma once

#include <ringfuse/core/data/field_spec.hpp>

// What the names of a variable's dimensions say about its axes.

namespace ringfuse::data {

enum class AxisUse : std::uint8_t { unknown, grid, channels };

/// Levels and times are left open, since models take them either way.
AxisUse declared_use(const std::string& dimension);

/// Whether the name is that of a side of a grid, of levels or of channels.
bool lies_within_a_sample(const std::string& dimension);

/// Whether all have names, and `some` are fewer than `all`, among them and in their order.
bool are_part_of(const std::vector<std::string>& some, const std::vector<std::string>& all);

/// Gives `variable`, whose dimensions are part of those of `whole`, their letters in `letters`. If it has some of the
/// grid's axes, as lat(lat) does, it gets the others too, along which it is repeated.
void broadcast_to(VariableSpec& variable, const VariableSpec& whole, const std::string& letters);

/// Broadcasts the inputs that `known` had with more dimensions. The other inputs give the sizes of those.
void broadcast_as_known(std::vector<VariableSpec>& inputs, const std::vector<VariableSpec>& known);

}  // namespace ringfuse::data
