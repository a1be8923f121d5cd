#include <ringfuse/models/layers/conv2d.hpp>

namespace ringfuse::models {

Conv2d::Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size,
               ops::Conv2dOptions options)
    : Conv(init.he_uniform({filters, size, size, channels}), init.zeros({filters}),
           {.stride = options.stride, .padding = options.padding, .activation = options.activation}) {}

Conv2d::Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size, BeforeBatchNorm how)
    : Conv(init, channels, filters, {size, size}, {.stride = how.stride, .padding = size / 2}, /*bias=*/false) {}

}  // namespace ringfuse::models
