#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/window.hpp>

namespace ringfuse {

Shape PerAxis::for_axes(std::size_t axes, std::string_view op, std::string_view option) const {
  if (values_.size() != 1 && values_.size() != axes) {
    throw Error(fmt::format("{}: {} is {}, but needs one value, or one for each of {} spatial axes", op, option,
                            to_string(values_), axes));
  }
  Shape each = values_;
  each.resize(axes, values_[0]);
  return each;
}

}  // namespace ringfuse
