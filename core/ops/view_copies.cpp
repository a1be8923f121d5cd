#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/core/strided.hpp>

// The ops of view.hpp that copy.
namespace ringfuse::ops {
namespace {

/// The padding of one dimension.
struct Margins {
  std::int64_t dim = 0;
  std::int64_t before = 0;
  std::int64_t size = 0;
  std::int64_t after = 0;

  Slice interior() const { return {dim, before, size}; }
  Slice margin(bool is_before) const { return is_before ? Slice{dim, 0, before} : Slice{dim, before + size, after}; }

  /// The part of the interior that a margin repeats.
  Slice source(bool is_before, PadMode mode) const {
    if (mode == PadMode::replicate) return {dim, is_before ? before : before + size - 1, 1};
    if (mode == PadMode::circular) return is_before ? Slice{dim, size, before} : Slice{dim, before, after};
    return is_before ? Slice{dim, 2 * before, before, -1} : Slice{dim, before + size - 2, after, -1};
  }
};

/// `padded` without the margins from number `first` on.
StridedTensor without_margins(StridedTensor padded, const std::vector<Margins>& margins, std::size_t first = 0) {
  for (std::size_t i = first; i < margins.size(); ++i) padded = padded.slice(margins[i].interior());
  return padded;
}

/// Each dimension's margins span those of the dimensions before it, which fills the corners.
void fill_margins(const Tensor& padded, const std::vector<Margins>& margins, PadMode mode, double value) {
  for (std::size_t i = 0; i < margins.size(); ++i) {
    const StridedTensor slab = without_margins(padded, margins, i + 1);
    for (const bool is_before : {true, false}) {
      const StridedTensor margin = slab.slice(margins[i].margin(is_before));
      if (mode == PadMode::constant) {
        margin.fill(value);
      } else {
        margin.copy_from(slab.slice(margins[i].source(is_before, mode)));
      }
    }
  }
}

/// The gradient of `fill_margins`: adds each margin to the values that it repeats.
void fold_margins(const Tensor& padded, const std::vector<Margins>& margins, PadMode mode) {
  for (std::size_t i = margins.size(); i-- > 0;) {
    const StridedTensor slab = without_margins(padded, margins, i + 1);
    for (const bool is_before : {true, false}) {
      StridedTensor margin = slab.slice(margins[i].margin(is_before));
      if (margin.size() == 0) continue;
      const StridedTensor source = slab.slice(margins[i].source(is_before, mode));
      if (margin.shape != source.shape) {
        StridedTensor sums = Tensor::empty(padded.device(), source.shape);
        sums.copy_sums_from(margin);
        margin = std::move(sums);
      }
      source.add(margin);
    }
  }
}

void check_margins(const Margins& each, PadMode mode, const Shape& shape, const Shape& padding) {
  const auto refuse = [&](std::string_view reason) {
    throw Error(
        fmt::format("pad: the padding {} does not fit dimension {} of {}: {}. Its first pair is for the last dimension",
                    to_string(padding), each.dim, to_string(shape), reason));
  };
  const std::int64_t most = std::max(each.before, each.after);
  const std::int64_t least = std::min(each.before, each.after);
  if (most > max_elements) refuse("it is too large");
  if (least < 0 && mode != PadMode::constant) refuse("only the constant mode can crop");
  if (least < -each.size || each.size + each.before + each.after < 0) refuse("it crops more than there is");
  if (mode == PadMode::reflect && most >= each.size) refuse("to reflect, it must be less than the size");
  if (mode == PadMode::circular && most > each.size) refuse("it may wrap around only once");
  if (mode == PadMode::replicate && each.size == 0) refuse("there is no value to repeat");
}

}  // namespace

Variable cat(const std::vector<Variable>& parts, std::int64_t dim) {
  if (parts.empty()) throw Error("cat: there are no variables to join");
  Device& device = parts.front().device();
  Shape shape = parts.front().shape();
  dim = checked_dim("cat", shape, dim);
  DType type = parts.front().type();
  std::vector<Slice> places;
  std::int64_t size = 0;
  for (const Variable& part : parts) {
    if (part.shape().size() == shape.size()) shape[dim] = part.shape()[dim];
    if (part.shape() != shape) {
      throw Error(fmt::format("cat: the shapes {} and {} may differ only in dimension {}",
                              to_string(parts.front().shape()), to_string(part.shape()), dim));
    }
    type = common_type(type, part.type());
    places.push_back({dim, size, shape[dim]});
    size += shape[dim];
  }
  shape[dim] = size;
  const StridedTensor joined = Tensor::empty(device, shape, type);
  for (std::size_t i = 0; i < parts.size(); ++i) joined.slice(places[i]).copy_from(parts[i].strided());
  return Variable::result(joined.base, parts, [places = std::move(places)](Backward& pass) {
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (pass.needs_gradient(i))
        StridedTensor(pass.gradient_for(i)).copy_from(StridedTensor(pass.upstream()).slice(places[i]));
    }
  });
}

Variable stack(const std::vector<Variable>& parts, std::int64_t dim) {
  if (parts.empty()) throw Error("stack: there are no variables to join");
  dim = checked_dim("stack", parts.front().shape(), dim, 1);
  std::vector<Variable> layers;
  for (const Variable& part : parts) {
    if (part.shape() != parts.front().shape()) {
      throw Error(
          fmt::format("stack: the shapes {} and {} differ", to_string(parts.front().shape()), to_string(part.shape())));
    }
    layers.push_back(unsqueeze(part, dim));
  }
  return cat(layers, dim);
}

Variable flip(const Variable& x, const Dims& dims) {
  Shape checked;
  for (const std::int64_t dim : dims.values) {
    checked.push_back(checked_dim("flip", x.shape(), dim));
    if (std::ranges::count(checked, checked.back()) > 1)
      throw Error(fmt::format("flip: {} names a dimension of {} twice", to_string(dims.values), to_string(x.shape())));
  }
  const auto write_flipped = [checked](StridedTensor from, const Tensor& to) {
    for (const std::int64_t dim : checked) from = from.flip(dim);
    StridedTensor(to).copy_from(from);
  };
  const Tensor flipped = Tensor::empty(x.device(), x.shape(), x.type());
  write_flipped(x.strided(), flipped);
  return Variable::result(flipped, {x}, [=](Backward& pass) { write_flipped(pass.upstream(), pass.gradient_for(0)); });
}

Variable roll(const Variable& x, std::int64_t shift, std::int64_t dim) {
  const std::int64_t size = x.shape()[checked_dim("roll", x.shape(), dim)];
  const std::int64_t cut = size > 0 ? (size - shift % size) % size : 0;
  return cat({slice(x, dim, cut), slice(x, dim, 0, cut)}, dim);
}

Variable pad(const Variable& x, const Shape& padding, PadMode mode, double value) {
  if (padding.size() % 2 != 0 || padding.size() > 2 * x.shape().size()) {
    throw Error(fmt::format("pad: the padding {} must have two numbers for each of the last dimensions of {}",
                            to_string(padding), to_string(x.shape())));
  }
  Variable kept = x;
  Shape shape = x.shape();
  std::vector<Margins> margins;
  for (std::int64_t pair = 0; 2 * pair < std::ssize(padding); ++pair) {
    const std::int64_t dim = std::ssize(shape) - 1 - pair;
    const Margins given{dim, padding[2 * pair], shape[dim], padding[2 * pair + 1]};
    if (given.before == 0 && given.after == 0) continue;
    check_margins(given, mode, x.shape(), padding);
    if (given.before < 0 || given.after < 0)
      kept = slice(kept, dim, std::max<std::int64_t>(-given.before, 0), given.size + given.after);
    shape[dim] += given.before + given.after;
    const std::int64_t size = kept.shape()[dim];
    const std::int64_t before = std::clamp<std::int64_t>(given.before, 0, shape[dim] - size);
    margins.push_back({dim, before, size, shape[dim] - size - before});
  }
  const Tensor padded = Tensor::empty(x.device(), shape, x.type());
  without_margins(padded, margins).copy_from(kept.strided());
  fill_margins(padded, margins, mode, value);
  return Variable::result(padded, {kept}, [margins, mode](Backward& pass) {
    Tensor gradient = pass.upstream();
    if (mode != PadMode::constant) {
      gradient = Tensor::empty(gradient.device(), gradient.shape());
      gradient.copy_from(pass.upstream());
      fold_margins(gradient, margins, mode);
    }
    StridedTensor(pass.gradient_for(0)).copy_from(without_margins(gradient, margins));
  });
}

}  // namespace ringfuse::ops
