#include <ringfuse/launch/tools/generate.hpp>

namespace ringfuse::launch {

ExitStatus generate(comm::World&, const RunConfig&, const GenerateConfig&) { return status_failure; }

}  // namespace ringfuse::launch
