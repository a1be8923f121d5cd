#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include <ringfuse/core/dtype.hpp>

namespace ringfuse {

enum class Op : std::uint8_t { linear, conv2d, max_pool2d, relu, add, cross_entropy };

enum class Precision : std::uint8_t {
  half,    ///< The policy's 16-bit type. Sums are still accumulated in fp32.
  full,    ///< fp32.
  inputs,  ///< The type of the inputs; fp32 if they differ.
};

/// The type that each op's inputs are converted to.
class AutocastPolicy {
 public:
  /// Matrix products and convolutions in `half_type`, losses in fp32, the rest as their inputs come.
  explicit AutocastPolicy(DType half_type);

  AutocastPolicy& set(Op op, Precision precision);
  DType type_for(Op op, DType inputs) const;

 private:
  DType half_type_;
  std::array<Precision, static_cast<std::size_t>(Op::cross_entropy) + 1> precisions_{};
};

/// While one exists, this thread's ops follow its policy. Without one, each op runs in the type of its inputs.
class Autocast {
 public:
  explicit Autocast(AutocastPolicy policy);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

  /// The type that `op` runs in on this thread, given the types of its inputs.
  static DType type_for(Op op, std::initializer_list<DType> inputs);

 private:
  AutocastPolicy policy_;
  const AutocastPolicy* outer_;
};

}  // namespace ringfuse
