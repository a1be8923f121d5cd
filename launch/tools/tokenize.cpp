#include <ringfuse/launch/tools/tokenize.hpp>

namespace ringfuse::launch {

ExitStatus tokenize(comm::World&, const RunConfig&) { return status_failure; }

}  // namespace ringfuse::launch
