#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <oneapi/dnnl/dnnl.hpp>

#include <ringfuse/core/cpu/convert.hpp>
#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/memory_pool.hpp>
#include <ringfuse/core/plan_cache.hpp>

// What GEMM and convolution share, and the one place that knows how oneDNN 2 and 3 differ. It is slow to compile, so
// only those two should include it.

namespace ringfuse::cpu {

/// A primitive and its description, which holds the layouts that it chose.
struct Primitive {
  dnnl::primitive_desc_base description;
  dnnl::primitive primitive;

  dnnl::memory::desc layout(int argument) const { return description.query_md(dnnl::query::exec_arg_md, argument); }
};

class OneDnn {
 public:
  OneDnn(Team team, MemoryPool& pool);

  const Team& team() const { return team_; }

  /// The type that products of this type are computed in: bf16 where the processor multiplies it, else fp32.
  DType arithmetic_for(DType stored) const { return stored == DType::bf16 && native_bf16_ ? stored : DType::fp32; }

  static dnnl::memory::data_type data_type(DType type) {
    return type == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
  }

  std::shared_ptr<void> scratch(std::int64_t count, DType type) { return pool_.allocate(count * size_of(type)); }
  std::shared_ptr<void> scratch(const dnnl::memory::desc& layout) {
    return pool_.allocate(static_cast<std::int64_t>(layout.get_size()));
  }

  /// Makes a matmul or forward primitive from the arguments that describe the operation.
  template <class Kind, class... Arguments>
  Primitive make(const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    const typename Kind::primitive_desc description(engine_, arguments..., attributes());
#else
    const typename Kind::primitive_desc description({arguments...}, attributes(), engine_);
#endif
    return {static_cast<const dnnl::primitive_desc_base&>(description), Kind(description)};
  }

  /// Makes a backward convolution. `forward` has the arguments of the forward one that follow its algorithm. It skips
  /// implementations with `excluded` in their names, unless that is empty.
  template <class Kind, class... Forward, class... Arguments>
  Primitive make_backward(const std::tuple<Forward...>& forward, std::string_view excluded,
                          const Arguments&... arguments) {
    constexpr auto training = dnnl::prop_kind::forward_training;
    constexpr auto direct = dnnl::algorithm::convolution_direct;
    using Hint = dnnl::convolution_forward::primitive_desc;
#if DNNL_VERSION_MAJOR >= 3
    const auto hint = std::apply([&](const auto&... f) { return Hint(engine_, training, direct, f...); }, forward);
    typename Kind::primitive_desc description(engine_, direct, arguments..., hint, attributes());
#else
    const auto hint = std::apply([&](const auto&... f) { return Hint({training, direct, f...}, engine_); }, forward);
    const typename Kind::desc operation(direct, arguments...);
    typename Kind::primitive_desc description(operation, attributes(), engine_, hint);
#endif
    while (!excluded.empty() &&
           std::string_view(description.impl_info_str()).find(excluded) != std::string_view::npos &&
           description.next_impl()) {
    }
    return {static_cast<const dnnl::primitive_desc_base&>(description), Kind(description)};
  }

  Primitive make_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

  /// Runs a primitive on memory that has the layouts it expects. Null arguments are left out.
  void run(const Primitive& primitive, std::initializer_list<std::pair<int, const void*>> arguments);

 private:
  static dnnl::primitive_attr attributes();

  Team team_;
  MemoryPool& pool_;
  bool native_bf16_;
  dnnl::engine engine_;
  dnnl::stream stream_;
};

}  // namespace ringfuse::cpu
