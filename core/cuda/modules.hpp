#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/attention.hpp>
#include <ringfuse/core/kernels/matrix.hpp>
#include <ringfuse/core/kernels/window.hpp>

// What the CUDA back end's modules export. This header needs no toolkit.

namespace ringfuse::cuda {

struct Gpu {
  std::string name;
  std::string uuid;
  int capability = 0;  ///< As in 80 for sm_80.
  std::int64_t memory = 0;
  std::string bus_id;  ///< The MIG slices of one GPU have UUIDs of their own, but share this.
  int multiprocessors = 1;
};

/// The runtime and our own kernels: all that communication needs.
struct RuntimeModule {
  static constexpr std::string_view name = "cuda";
  static constexpr std::string_view library = "CUDA";

  /// Lists the GPUs that this process may use, without opening any. Throws an InputError with the reason if there are
  /// none.
  std::vector<Gpu> (*list_gpus)();

  /// Throws an InputError if the GPU cannot be used.
  std::unique_ptr<Device> (*open)(int index);

  /// Whether it has only the kernel that collectives need, and so cannot run a model.
  bool (*is_engine_only)();
};

// The libraries compute only the product. The runtime ensures that no size is zero and that all operands are aligned to
// 16 bytes, and adds what the libraries leave out. `tf32` is set only for fp32 operands.

class GemmLibrary {
 public:
  virtual ~GemmLibrary() = default;

  /// Ignores ReLU, and takes a bias or GELU only if `out` has the factors' type. Returns false if it has no algorithm
  /// for this. The matrices of a batch lie one after the other.
  virtual bool run(const kernels::Gemm& gemm, std::int64_t batch, bool tf32) = 0;
};

class ConvolutionLibrary {
 public:
  virtual ~ConvolutionLibrary() = default;

  /// All three operands have one type. Ignores `bias` and `relu`.
  virtual void run(const kernels::Convolution& convolution, bool tf32) = 0;
};

/// Rows of attention's dropout mask start at multiples of 16 bytes.
RINGFUSE_FORMULA std::int64_t kept_row_size(const kernels::Attention& attention) {
  return (attention.length + 7) / 8 * 8;
}

/// cuDNN's fused attention. For the forward pass, `work` has no `upstream`. `prepare` and `run` return the reason if
/// cuDNN does not support the work, and else an empty string.
class AttentionLibrary {
 public:
  virtual ~AttentionLibrary() = default;

  virtual std::string name() const = 0;
  virtual std::string prepare(const kernels::AttentionGradient& work) = 0;

  /// All but the log sums have one 16-bit type. Under dropout, `kept` is that of AttentionMask.
  virtual std::string run(const kernels::AttentionGradient& work, kernels::Operand kept) = 0;
};

struct GemmModule {
  static constexpr std::string_view name = "cublas";
  static constexpr std::string_view library = "cuBLAS";

  std::unique_ptr<GemmLibrary> (*attach)(Stream& stream);
};

struct ConvolutionModule {
  static constexpr std::string_view name = "cudnn";
  static constexpr std::string_view library = "cuDNN";

  std::unique_ptr<ConvolutionLibrary> (*attach)(Stream& stream, const Gpu& gpu);
};

struct AttentionModule {
  static constexpr std::string_view name = "attention";
  static constexpr std::string_view library = "cuDNN's frontend";

  std::unique_ptr<AttentionLibrary> (*attach)(Stream& stream, const Gpu& gpu);
};

}  // namespace ringfuse::cuda
