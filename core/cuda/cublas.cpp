#include <array>
#include <bit>

#include <cublasLt.h>
#include <fmt/format.h>

#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/cuda/owned.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/module_loader.hpp>
#include <ringfuse/core/plan_cache.hpp>

// cuBLAS is column-major, so to it each of our matrices is its transpose. It is asked for out' = b' a'.

namespace ringfuse::cuda {
namespace {

using kernels::Gemm;
using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

constexpr std::size_t workspace_bytes = std::size_t{32}
                                        << 20U;  // What NVIDIA recommends for Hopper; older GPUs need less.

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuBLAS failed: {}. CUBLASLT_LOG_LEVEL=1 says more", cublasLtGetStatusString(status)));
}

cudaDataType data_type(DType type) {
  if (type == DType::fp32) return CUDA_R_32F;
  return type == DType::fp16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// Describes a row-major matrix that is [rows, columns] once `transposed` is undone.
void describe(Layout& layout, DType type, std::int64_t rows, std::int64_t columns, bool transposed,
              kernels::MatrixStrides strides, std::int64_t batch) {
  if (transposed) std::swap(rows, columns);
  check(cublasLtMatrixLayoutCreate(layout.out(), data_type(type), columns, rows, strides.row));
  if (batch == 1) return;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, const auto& value) {
    check(cublasLtMatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, strides.matrix);
}

/// The alignment, up to 16 bytes, that every matrix of every operand has. Only a batch or a view can have less.
std::uint32_t alignment_of(const Gemm& gemm, std::int64_t batch) {
  std::uintptr_t bits = 16;
  const auto add = [&](kernels::Operand operand, std::int64_t matrix_stride) {
    bits |= reinterpret_cast<std::uintptr_t>(operand.data);
    if (batch > 1) bits |= matrix_stride * size_of(operand.type);
  };
  add(gemm.a, gemm.a_strides().matrix);
  add(gemm.b, gemm.b_strides().matrix);
  add(gemm.out, gemm.m * gemm.n);
  return 1U << std::countr_zero(bits);
}

cublasLtEpilogue_t epilogue_of(const Gemm& gemm) {
  if (gemm.activation == Gemm::Activation::gelu_gradient) return CUBLASLT_EPILOGUE_DGELU;
  if (gemm.activation == Gemm::Activation::gelu)
    return gemm.bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
  return gemm.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

/// The descriptors and the algorithm for one shape.
class Plan {
 public:
  Plan(cublasLtHandle_t handle, const Gemm& gemm, std::int64_t batch, bool tf32) {
    // Both accumulate in fp32.
    check(cublasLtMatmulDescCreate(operation_.out(), tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                   CUDA_R_32F));
    set(CUBLASLT_MATMUL_DESC_TRANSA, gemm.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, gemm.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(gemm));
    // The heuristic assumes that later pointers are as aligned as this one, and does not dereference it.
    const auto least_aligned = [](kernels::Operand each) { return reinterpret_cast<std::uintptr_t>(each.data) | 16U; };
    if (gemm.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, least_aligned(gemm.bias));
    if (gemm.gelu_input) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, least_aligned(gemm.gelu_input));
      set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, gemm.n);
    }
    describe(a_, gemm.a.type, gemm.m, gemm.k, gemm.transpose_a, gemm.a_strides(), batch);
    describe(b_, gemm.b.type, gemm.k, gemm.n, gemm.transpose_b, gemm.b_strides(), batch);
    describe(out_, gemm.out.type, gemm.m, gemm.n, false, {gemm.n, gemm.m * gemm.n}, batch);
    choose_algorithm(handle, alignment_of(gemm, batch));
  }

  bool run(cublasLtHandle_t handle, const Gemm& gemm, void* workspace, cudaStream_t stream) {
    if (algorithms_ == 0) return false;
    if (gemm.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias.data);
    if (gemm.gelu_input) set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, gemm.gelu_input.data);
    const float one = 1;
    const float zero = 0;
    check(cublasLtMatmul(handle, operation_.get(), &one, gemm.b.data, b_.get(), gemm.a.data, a_.get(), &zero,
                         gemm.out.data, out_.get(), gemm.out.data, out_.get(), &choice_.algo, workspace,
                         workspace_bytes, stream));
    return true;
  }

 private:
  void set(cublasLtMatmulDescAttributes_t attribute, const auto& value) {
    check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof value));
  }

  /// By heuristic, not by timing, so that a rerun has the same bits.
  void choose_algorithm(cublasLtHandle_t handle, std::uint32_t alignment) {
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
    check(cublasLtMatmulPreferenceCreate(preference.out()));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
      check(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
    // The other schemes keep the partial sums of a split product in the output's type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(operand, alignment);
    }
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, operation_.get(), b_.get(), a_.get(), out_.get(), out_.get(),
                                       preference.get(), 1, &choice_, &algorithms_);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
    if (status != CUBLAS_STATUS_SUCCESS || choice_.state != CUBLAS_STATUS_SUCCESS) algorithms_ = 0;
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_;
  Layout b_;
  Layout out_;
  cublasLtMatmulHeuristicResult_t choice_{};
  int algorithms_ = 0;
};

class Cublas final : public GemmLibrary {
 public:
  explicit Cublas(Stream& stream)
      : stream_(static_cast<cudaStream_t>(stream.bind_to_thread())),
        workspace_(stream.memory().allocate(workspace_bytes)) {
    check(cublasLtCreate(handle_.out()));
  }

  bool run(const Gemm& gemm, std::int64_t batch, bool tf32) override {
    const Key key{gemm.m,
                  gemm.n,
                  gemm.k,
                  gemm.transpose_a,
                  gemm.transpose_b,
                  epilogue_of(gemm),
                  static_cast<std::int64_t>(gemm.a.type),
                  static_cast<std::int64_t>(gemm.out.type),
                  batch,
                  tf32,
                  gemm.a_strides().row,
                  gemm.a_strides().matrix,
                  gemm.b_strides().row,
                  gemm.b_strides().matrix,
                  alignment_of(gemm, batch)};
    return plans_.find_or_create(key, [&] { return std::make_unique<Plan>(handle_.get(), gemm, batch, tf32); })
        ->run(handle_.get(), gemm, workspace_.get(), stream_);
  }

 private:
  using Key = std::array<std::int64_t, 15>;

  cudaStream_t stream_;
  std::shared_ptr<void> workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  PlanCache<Key, std::unique_ptr<Plan>> plans_;
};

std::unique_ptr<GemmLibrary> attach(Stream& stream) { return std::make_unique<Cublas>(stream); }

constexpr GemmModule functions{attach};

}  // namespace
}  // namespace ringfuse::cuda

RINGFUSE_EXPORT_MODULE(ringfuse::cuda::functions);
