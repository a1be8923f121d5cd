#pragma once

#include <string_view>

namespace ringfuse {

constexpr std::string_view version() { return RINGFUSE_VERSION; }

}  // namespace ringfuse
