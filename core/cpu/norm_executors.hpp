#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/norm.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::LayerNorm& given);
void execute(const Team& team, const kernels::LayerNormGradient& gradient);
void execute(const Team& team, const kernels::ColumnMoments& moments);
void execute(const Team& team, const kernels::BatchNorm& norm);
void execute(const Team& team, const kernels::BatchNormSums& sums);
void execute(const Team& team, const kernels::BatchNormGradient& gradient);
void execute(const Team& team, const kernels::GroupNorm& norm);
void execute(const Team& team, const kernels::GroupNormGradient& gradient);

}  // namespace ringfuse::cpu
