#pragma once

#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/tools/study/study.hpp>

// The flags that shape a study's report, which `scale` and `report` share.

namespace ringfuse::launch {

FlagGroup report_flags(ReportSettings& settings);
FlagGroup prediction_flags(std::vector<NetworkSpec>& networks);

}  // namespace ringfuse::launch
