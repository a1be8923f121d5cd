#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/matmul.hpp>
#include <ringfuse/core/strided.hpp>

namespace ringfuse::ops {
namespace {

Shape batch_shape_of(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<std::ptrdiff_t>(std::ssize(shape), 2)};
}

Shape followed_by(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

/// An operand as GEMM takes it: [batch, rows, columns], stored by rows or by columns.
struct MatrixBatch {
  StridedTensor values;
  bool is_transposed = false;
  kernels::MatrixStrides strides{};

  /// Copies `given` only if strides cannot describe it so.
  static MatrixBatch of(const StridedTensor& given, const Shape& shape) {
    if (const std::optional<StridedTensor> view = given.view_as(shape)) {
      for (const bool transposed : {false, true}) {
        const std::size_t outer = transposed ? 2 : 1;
        const std::size_t inner = 3 - outer;
        const std::int64_t row = shape[outer] > 1 ? view->strides[outer] : shape[inner];
        if ((shape[inner] == 1 || view->strides[inner] == 1) && row >= shape[inner])
          return {*view, transposed, {row, shape[0] > 1 ? view->strides[0] : 0}};
      }
    }
    // A copy that keeps neighbouring values together is much faster than one that transposes.
    const std::int64_t last = given.rank() - 1;
    if (given.strides[last] != 1 && given.strides[last - 1] == 1 && given.shape[last - 1] == shape[1])
      return MatrixBatch{given.transpose(last - 1, last).dense().reshape({shape[0], shape[2], shape[1]})}.transposed();
    return {given.dense().reshape(shape)};
  }

  MatrixBatch transposed() const { return {values.transpose(1, 2), !is_transposed, strides}; }
  bool has_dense_rows() const { return strides.row == 0 || strides.row == values.shape[is_transposed ? 1 : 2]; }
};

void write_products(const MatrixBatch& a, const MatrixBatch& b, const Tensor& out) {
  const std::int64_t batch = a.values.shape[0];
  kernels::Gemm gemm{a.values.operand(), b.values.operand(), out.operand(),   a.values.shape[1],
                     b.values.shape[2],  a.values.shape[2],  a.is_transposed, b.is_transposed};
  if (batch == 1 && a.has_dense_rows() && b.has_dense_rows()) return out.stream().launch(gemm);
  gemm.given_a_strides = a.strides;
  gemm.given_b_strides = b.strides;
  out.stream().launch(kernels::BatchedGemm{gemm, batch});
}

/// The gradient of an operand that was broadcast to `batch` is the sum of its copies', in fp32.
void write_matmul_gradient(Backward& pass, std::size_t input, const MatrixBatch& left, const MatrixBatch& right,
                           const Shape& batch) {
  const Tensor gradient = pass.gradient_for(input);
  const Shape copies = followed_by(batch, left.values.shape[1], right.values.shape[2]);
  if (gradient.size() == element_count(copies)) return write_products(left, right, gradient);
  const Tensor terms = Tensor::empty(gradient.device(), copies);
  write_products(left, right, terms);
  StridedTensor(gradient).copy_sums_from(terms);
}

bool do_batches_broadcast(const Shape& first, const Shape& second) {
  for (auto x = first.rbegin(), y = second.rbegin(); x != first.rend() && y != second.rend(); ++x, ++y) {
    if (*x != *y && *x != 1 && *y != 1) return false;
  }
  return true;
}

void check_matmul(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty() || a.back() != b[b.size() - std::min<std::size_t>(b.size(), 2)])
    throw Error(fmt::format("matmul: got {} and {}, but needs [..., m, k] or [k], and [..., k, n] or [k]", to_string(a),
                            to_string(b)));
  if (!do_batches_broadcast(batch_shape_of(a), batch_shape_of(b)))
    throw Error(
        fmt::format("matmul: the leading dimensions of {} and {} do not broadcast", to_string(a), to_string(b)));
}

}  // namespace

Variable multiply_matrices(const Variable& a, const Variable& b, DType result_type) {
  const std::int64_t m = a.shape()[a.shape().size() - 2];
  const std::int64_t k = a.shape().back();
  const std::int64_t n = b.shape().back();
  Shape batch = broadcast_shapes("matmul", batch_shape_of(a.shape()), batch_shape_of(b.shape()));
  const Tensor y = Tensor::empty(a.device(), followed_by(batch, m, n), result_type);

  // With one matrix on the right, the whole batch on the left is one tall matrix.
  const bool is_one_product = element_count(batch_shape_of(b.shape())) == 1;
  const std::int64_t rows = is_one_product ? element_count(batch) * m : m;
  if (is_one_product) batch = {};
  const std::int64_t count = element_count(batch);
  const auto broadcast = [&](const Variable& x, std::int64_t height, std::int64_t width) {
    return MatrixBatch::of(is_one_product ? x.strided() : x.strided().expand(followed_by(batch, height, width)),
                           {count, height, width});
  };
  const MatrixBatch left = broadcast(a, rows, k);
  const MatrixBatch right = broadcast(b, k, n);
  write_products(left, right, y);

  // Each gradient reads only the other operand.
  const SavedTensor weight = b.is_parameter() && is_one_product ? b.save() : SavedTensor();
  const auto backward = [batch, shape = Shape{count, rows, n}, type = a.type(), weight, k,
                         for_a = a.tracks_gradient() && !weight.is_gathered_again() ? right : MatrixBatch(),
                         for_b = b.tracks_gradient() ? left : MatrixBatch()](Backward& pass) {
    const MatrixBatch dy{pass.upstream().to(type).reshape(shape)};
    if (pass.needs_gradient(0)) {
      const MatrixBatch other = weight.is_gathered_again() ? MatrixBatch::of(weight.get(), {1, k, shape[2]}) : for_a;
      write_matmul_gradient(pass, 0, dy, other.transposed(), batch);
    }
    if (pass.needs_gradient(1)) write_matmul_gradient(pass, 1, for_b.transposed(), dy, batch);
  };
  return Variable::result(y, {a, b}, backward);
}

Variable matmul(const Variable& a, const Variable& b) {
  check_matmul(a.shape(), b.shape());
  const DType type = Autocast::type_for(Op::linear, {a.type(), b.type()});
  const bool a_is_vector = a.shape().size() == 1;
  const bool b_is_vector = b.shape().size() == 1;
  const Variable left = a.to(type);
  const Variable right = b.to(type);
  Variable y =
      multiply_matrices(a_is_vector ? unsqueeze(left, 0) : left, b_is_vector ? unsqueeze(right, 1) : right, type);
  if (a_is_vector) y = squeeze(y, -2);
  return b_is_vector ? squeeze(y, -1) : y;
}

}  // namespace ringfuse::ops
