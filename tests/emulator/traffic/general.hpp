#pragma once

#include "emulator/traffic/sizes.hpp"

namespace emulator::traffic {}  // namespace emulator::traffic
