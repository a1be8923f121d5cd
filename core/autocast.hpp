#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include <ringfuse/core/dtype.hpp>

namespace ringfuse {

/// The type that holds the values of both: theirs if they agree, int32 for two integer types, and else fp32.
constexpr DType common_type(DType first, DType second) {
  if (first == second) return first;
  return is_integer(first) && is_integer(second) ? DType::int32 : DType::fp32;
}

/// For an op whose results are no whole numbers.
constexpr DType floating_type(DType type) { return is_floating(type) ? type : DType::fp32; }

/// The ops whose precision an autocast policy sets.
enum class Op : std::uint8_t {
  linear,
  conv2d,
  attention,
  lstm,
  embedding,
  layer_norm,
  batch_norm,
  max_pool2d,
  mean_pool2d,
  relu,
  gelu,
  dropout,
  add,
  cross_entropy
};
inline constexpr std::array<std::string_view, 14> op_names{
    "linear",     "conv2d",      "attention", "lstm", "embedding", "layer_norm", "batch_norm",
    "max_pool2d", "mean_pool2d", "relu",      "gelu", "dropout",   "add",        "cross_entropy"};
static_assert(op_names.size() == static_cast<std::size_t>(Op::cross_entropy) + 1);

enum class Precision : std::uint8_t {
  half,    ///< The policy's 16-bit type. Sums are still accumulated in fp32.
  full,    ///< fp32.
  inputs,  ///< The type of the inputs; fp32 if they differ.
};

inline constexpr std::array<std::string_view, 3> precision_names{"half", "fp32", "inputs"};

/// The type that each op runs in. A matrix product converts its operands to that type. Other ops compute in fp32
/// anyway, so for them it is the type of the result.
class AutocastPolicy {
 public:
  /// Runs matrix products, convolutions and the layer norms that feed them in `half_type`, losses in fp32, and other
  /// ops in the type of their inputs. So embeddings, and a residual stream that starts with one, are fp32.
  explicit AutocastPolicy(DType half_type);

  /// Everything but the loss in `half_type`.
  static AutocastPolicy all_half(DType half_type);

  AutocastPolicy& set(Op op, Precision precision);
  DType type_for(Op op, DType inputs) const;

 private:
  DType half_type_;
  std::array<Precision, op_names.size()> precisions_{};
};

/// As torch.autocast: while one exists, this thread's ops follow its policy. Without one, each op runs in the type of
/// its inputs.
class Autocast {
 public:
  explicit Autocast(AutocastPolicy policy);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

  /// This thread's policy, if it has one.
  static std::optional<AutocastPolicy> policy();

  /// The type that `op` runs in on this thread, given the types of its inputs.
  static DType type_for(Op op, std::initializer_list<DType> inputs);

 private:
  AutocastPolicy policy_;
  const AutocastPolicy* outer_;
};

}  // namespace ringfuse
