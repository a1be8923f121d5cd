#include <fmt/format.h>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cpu/onednn.hpp>

namespace ringfuse::cpu {
namespace {

bool multiplies_bf16() {
  // The value of an instruction set has the bits of those that it includes.
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return best_simd() == Simd::avx512 && (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

}  // namespace

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
}

OneDnn::OneDnn(Team team, MemoryPool& pool)
    : team_(team),
      pool_(pool),
      native_bf16_(team.simd == Simd::avx512 && multiplies_bf16()),
      engine_(dnnl::engine::kind::cpu, 0),
      stream_(engine_) {}

dnnl::primitive_attr OneDnn::attributes(const dnnl::post_ops& post_ops) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // Or each primitive would keep memory of its own.
  attributes.set_post_ops(post_ops);
  return attributes;
}

Primitive OneDnn::make_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  const dnnl::reorder::primitive_desc description(engine_, from, engine_, to, attributes({}));
  return {description, dnnl::reorder(description)};
}

void OneDnn::run(const Primitive& primitive, std::initializer_list<std::pair<int, const void*>> arguments) {
  std::unordered_map<int, dnnl::memory> memories;
  for (const auto& [argument, data] : arguments) {
    if (data != nullptr) memories[argument] = {primitive.layout(argument), engine_, const_cast<void*>(data)};
  }
  const dnnl::memory::desc scratchpad_layout = primitive.description.scratchpad_desc();
  const std::shared_ptr<void> scratchpad = scratch(scratchpad_layout);
  memories[DNNL_ARG_SCRATCHPAD] = {scratchpad_layout, engine_, scratchpad.get()};
  primitive.primitive.execute(stream_, memories);
  stream_.wait();
}

}  // namespace ringfuse::cpu
