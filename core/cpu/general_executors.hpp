#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/general.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::Map& map);
void execute(const Team& team, const kernels::StridedCopy& copy);
void execute(const Team& team, const kernels::Reduce& reduce);
void execute(const Team& team, const kernels::Softmax& softmax);
void execute(const Team& team, const kernels::SoftmaxGradient& gradient);
void execute(const Team& team, const kernels::Gather& gather);
void execute(const Team& team, const kernels::ScatterAdd& scatter);

}  // namespace ringfuse::cpu
