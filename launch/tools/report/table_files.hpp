#pragma once

#include <ringfuse/launch/tools/report/page.hpp>

namespace ringfuse::launch {

/// A file of LaTeX tables with captions, for \input. It needs no package. What is not ASCII becomes a question mark.
PageFile latex_file(std::string name, const std::vector<std::pair<std::string, Table>>& tables);

}  // namespace ringfuse::launch
