#include <ringfuse/models/catalog.hpp>

namespace ringfuse::models {

ModelKind unet() { return {.name = "unet", .maps_fields = true}; }

}  // namespace ringfuse::models
