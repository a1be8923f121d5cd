#include <cmath>
#include <cstring>
#include <map>
#include <thread>
#include <vector>

#include <cublasLt.h>

#include "emulator/machine.hpp"

// cuBLASLt's matrix product, in its own column-major terms.

using namespace emulator;  // NOLINT(google-build-using-namespace): the C functions must be global.

namespace {

struct Layout {
  cudaDataType type;
  std::size_t rows;
  std::size_t columns;
  std::size_t leading;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;

  std::size_t start_of(std::int32_t matrix) const { return matrix * batch_stride; }
};

/// A descriptor's attributes, each of at most eight bytes.
struct Attributes {
  std::map<int, std::uint64_t> values;

  cublasStatus_t set(int attribute, const void* value, std::size_t size, bool is_long) {
    require(size == (is_long ? 8 : 4), "cuBLASLt: an attribute has the wrong size");
    std::memcpy(&(values[attribute] = 0), value, size);
    return CUBLAS_STATUS_SUCCESS;
  }

  std::uint64_t get(int attribute, std::uint64_t fallback = 0) const {
    return values.contains(attribute) ? values.at(attribute) : fallback;
  }
};

template <class Ours>
Ours& as(void* handle) {
  return *static_cast<Ours*>(handle);
}

template <class Handle, class Ours>
cublasStatus_t create(Handle* handle, Ours value) {
  *handle = static_cast<Handle>(static_cast<void*>(new Ours(std::move(value))));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Ours>
cublasStatus_t destroy(void* handle) {
  delete static_cast<Ours*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

/// op(X), as `outer` vectors that each run along the dimension that is summed over.
std::vector<float> unpack(const void* data, const Layout& layout, std::int32_t matrix, bool sums_over_rows, bool tf32) {
  std::vector<float> values(layout.rows * layout.columns);
  for (std::size_t column = 0; column < layout.columns; ++column) {
    for (std::size_t row = 0; row < layout.rows; ++row) {
      const float value = read(data, layout.type, layout.start_of(matrix) + column * layout.leading + row);
      values[sums_over_rows ? column * layout.rows + row : row * layout.columns + column] =
          tf32 ? to_tf32(value) : value;
    }
  }
  return values;
}

void require_matrix(const void* data, const Layout& layout, std::uint64_t alignment) {
  require(
      is_device_memory(data, (layout.start_of(layout.batch - 1) + (layout.columns - 1) * layout.leading + layout.rows) *
                                 size_of(layout.type)),
      "cublasLtMatmul: a matrix is not in device memory, or runs past its allocation");
  require(reinterpret_cast<std::uintptr_t>(data) % alignment == 0 &&
              layout.start_of(1) * size_of(layout.type) % alignment == 0,
          "cublasLtMatmul: less aligned than the heuristic was told");
}

std::uint64_t epilogue_in(const Attributes& operation) {
  return operation.get(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
}

bool has_auxiliary(const Attributes& operation) {
  const std::uint64_t kind = epilogue_in(operation);
  return kind == CUBLASLT_EPILOGUE_GELU_AUX || kind == CUBLASLT_EPILOGUE_GELU_AUX_BIAS ||
         kind == CUBLASLT_EPILOGUE_DGELU;
}

/// GELU is the approximation with tanh, as the manual gives it.
class Epilogue {
 public:
  Epilogue(const Attributes& operation, const Layout& out) : kind_(epilogue_in(operation)), type_(out.type) {
    require(kind_ == CUBLASLT_EPILOGUE_DEFAULT || kind_ == CUBLASLT_EPILOGUE_BIAS || has_auxiliary(operation),
            "cublasLtMatmul: an epilogue that the emulator lacks");
    if ((kind_ & CUBLASLT_EPILOGUE_BIAS) != 0) {
      bias_ = std::bit_cast<const void*>(operation.get(CUBLASLT_MATMUL_DESC_BIAS_POINTER));
      require_matrix(bias_, {out.type, out.rows, 1, out.rows}, 16);
    }
    if (!has_auxiliary(operation)) return;
    auxiliary_ = std::bit_cast<void*>(operation.get(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER));
    require(operation.get(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) == out.leading && out.leading % 8 == 0,
            "cublasLtMatmul: the auxiliary matrix's ld is not the output's, or no multiple of 8");
    require_matrix(auxiliary_, out, 16);
  }

  float apply(float sum, std::size_t row, std::size_t place) const {
    if (bias_ != nullptr) sum += read(bias_, type_, row);
    if (auxiliary_ == nullptr) return sum;
    const bool is_gradient = kind_ == CUBLASLT_EPILOGUE_DGELU;
    if (!is_gradient) write(auxiliary_, type_, place, sum);
    const float x = is_gradient ? read(auxiliary_, type_, place) : sum;
    constexpr float root = 0.79788456F;  // Of 2 / pi.
    constexpr float cubic = 0.044715F;
    const float tanh_value = std::tanh(root * (x + cubic * x * x * x));
    if (!is_gradient) return x * (1 + tanh_value) / 2;
    return sum * (1 + tanh_value + x * (1 - tanh_value * tanh_value) * root * (1 + 3 * cubic * x * x)) / 2;
  }

 private:
  std::uint64_t kind_;
  cudaDataType type_;
  const void* bias_ = nullptr;
  void* auxiliary_ = nullptr;
};

/// The fast tensor-core kernels need every column to start at a multiple of 16 bytes.
Cost cost_of(const Layout& a, const Layout& b, const Layout& out, std::size_t depth, const Attributes& operation) {
  std::size_t bytes = has_auxiliary(operation) ? out.rows * out.columns * size_of(out.type) : 0;
  bool is_aligned = true;
  for (const Layout& matrix : {a, b, out}) {
    bytes += matrix.batch * matrix.rows * matrix.columns * size_of(matrix.type);
    is_aligned = is_aligned && matrix.leading * size_of(matrix.type) % 16 == 0;
  }
  return {std::string(out.batch > 1 ? "batched " : "") + "product" + (is_aligned ? "" : " unaligned"),
          static_cast<std::int64_t>(bytes), static_cast<std::int64_t>(2 * depth * out.rows * out.columns * out.batch)};
}

}  // namespace

extern "C" {

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "emulated error"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, current_gpu()); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t cols, std::int64_t ld) {
  require(rows > 0 && cols > 0 && ld >= static_cast<std::int64_t>(rows),
          "cuBLASLt: an empty matrix, or ld below its rows");
  return create(layout, Layout{type, rows, cols, static_cast<std::size_t>(ld)});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Layout>(layout); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                std::size_t size) {
  const bool is_count = attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
  require(is_count ? size == 4 : attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET && size == 8,
          "cuBLASLt: an unknown attribute of a layout, or the wrong size");
  std::memcpy(is_count ? static_cast<void*>(&as<Layout>(layout).batch) : &as<Layout>(layout).batch_stride, value, size);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  require((compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32) && scale == CUDA_R_32F,
          "cuBLASLt: sums are not in fp32");
  return create(operation, Attributes{{{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute}}});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy<Attributes>(operation); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t size) {
  return as<Attributes>(operation).set(attribute, value, size,
                                       attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER ||
                                           attribute == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER ||
                                           attribute == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Attributes());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Attributes>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    std::size_t size) {
  return as<Attributes>(preference).set(attribute, value, size, attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

/// The algorithm needs all the workspace and alignment that it was promised. There is none with an epilogue for a
/// single column.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  const Attributes& preferences = as<Attributes>(preference);
  require((preferences.get(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_MASK) &
           (CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE)) == 0,
          "cuBLASLt: partial sums may be kept in the output's type");
  *found = as<Layout>(d).columns == 1 && epilogue_in(as<Attributes>(operation)) != CUBLASLT_EPILOGUE_DEFAULT ? 0 : 1;
  *results = {.algo = {{preferences.get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 256),
                        preferences.get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 256),
                        preferences.get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 256),
                        preferences.get(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)}}};
  return *found == 1 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(setting("RINGFUSE_EMULATOR_GEMM_MS", "0"))));
  const Attributes& attributes = as<Attributes>(operation);
  const Layout first = as<Layout>(a_layout);
  const Layout second = as<Layout>(b_layout);
  const Layout out = as<Layout>(d_layout);
  const bool transpose_a = attributes.get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T;
  const bool transpose_b = attributes.get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
  const std::size_t depth = transpose_a ? first.rows : first.columns;
  const Call call("cublasLtMatmul", name_of(stream), cost_of(first, second, out, depth, attributes));
  require(as<int>(handle) == current_gpu(), "cublasLtMatmul: the handle is of another device");
  require(out.rows == (transpose_a ? first.columns : first.rows) &&
              depth == (transpose_b ? second.columns : second.rows) &&
              out.columns == (transpose_b ? second.rows : second.columns),
          "cublasLtMatmul: the shapes do not fit");
  require(first.type == second.type && (out.type == first.type || out.type == CUDA_R_32F),
          "cublasLtMatmul: unsupported types");
  const bool tf32 = attributes.get(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F_FAST_TF32;
  require(!tf32 || first.type == CUDA_R_32F, "cublasLtMatmul: TF32 for 16-bit operands");
  require(first.batch == out.batch && second.batch == out.batch, "cublasLtMatmul: the batch counts differ");
  require(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
          "cublasLtMatmul: alpha or beta");
  require(workspace_bytes >= algo->data[3] && is_device_memory(workspace, workspace_bytes) &&
              reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0,
          "cublasLtMatmul: the workspace is too small or misaligned");
  require_matrix(a, first, algo->data[0]);
  require_matrix(b, second, algo->data[1]);
  require_matrix(d, out, algo->data[2]);
  const Epilogue epilogue(attributes, out);

  const auto multiply = [=](std::int32_t matrix) {
    const std::vector<float> rows = unpack(a, first, matrix, transpose_a, tf32);
    const std::vector<float> columns = unpack(b, second, matrix, !transpose_b, tf32);
    for (std::size_t column = 0; column < out.columns; ++column) {
      for (std::size_t row = 0; row < out.rows; ++row) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (std::size_t i = 0; i < depth; ++i) sum += rows[row * depth + i] * columns[column * depth + i];
        const std::size_t place = out.start_of(matrix) + column * out.leading + row;
        write(d, out.type, place, sum);
        // As seen on an H200: with rows that are no multiple of 16 bytes, the sum is rounded before the bias is added.
        if (depth % 8 != 0 || out.rows % 8 != 0) sum = read(d, out.type, place);
        write(d, out.type, place, epilogue.apply(sum, row, place));
      }
    }
  };
  compute(stream, [multiply, batch = out.batch] {
    for (std::int32_t matrix = 0; matrix < batch; ++matrix) multiply(matrix);
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // extern "C"
