#include <fmt/format.h>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/cpu/onednn.hpp>
#include <ringfuse/core/cpu/onednn_kernels.hpp>

namespace ringfuse::cpu {
namespace {

bool onednn_uses(dnnl::cpu_isa instructions) {
  // The value of an instruction set has the bits of those that it includes.
  const auto needed = static_cast<unsigned>(instructions);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

}  // namespace

bool onednn_has_amx() { return onednn_uses(dnnl::cpu_isa::avx512_core_amx); }

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
}

OneDnn::OneDnn(Team team, MemoryPool& pool)
    : team_(team),
      pool_(pool),
      native_bf16_(team.multiplies_bf16() && onednn_uses(dnnl::cpu_isa::avx512_core_bf16)),
      engine_(dnnl::engine::kind::cpu, 0),
      stream_(engine_) {}

dnnl::primitive_attr OneDnn::attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // Or each primitive would keep memory of its own.
  return attributes;
}

Primitive OneDnn::make_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  const dnnl::reorder::primitive_desc description(engine_, from, engine_, to, attributes());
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
