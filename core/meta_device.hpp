#pragma once

#include <memory>
#include <string>

#include <ringfuse/core/device.hpp>

namespace ringfuse {

/// A device like PyTorch's "meta": it runs no kernel and takes no memory, so a model of any size passes through it in
/// moments. Its pool still counts bytes, and all its values read as zeros. It stands in for a device of that `kind`.
std::unique_ptr<Device> make_meta_device(std::string kind, PreferredLayout layout);

}  // namespace ringfuse
