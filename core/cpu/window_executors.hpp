#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/window.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::MaxPool& pool);
void execute(const Team& team, const kernels::MaxPoolGradient& pool);
void execute(const Team& team, const kernels::Resample& resample);
void execute(const Team& team, const kernels::MeanPool& pool);
void execute(const Team& team, const kernels::MeanPoolGradient& gradient);

}  // namespace ringfuse::cpu
