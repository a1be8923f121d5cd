#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

Setter autocast_overrides(std::vector<std::pair<Op, Precision>>& field) {
  return [&field](const std::string& value) {
    field.clear();
    for (const std::string& item : parse_list(value)) {
      const std::size_t sign = item.find('=');
      if (sign == std::string::npos) throw InputError("expected OP=RULE, as in linear=fp32");
      field.emplace_back(static_cast<Op>(parse_choice(item.substr(0, sign), {op_names.begin(), op_names.end()})),
                         static_cast<Precision>(
                             parse_choice(item.substr(sign + 1), {precision_names.begin(), precision_names.end()})));
    }
  };
}

Setter loss_scale(std::optional<double>& field) {
  return number(field, "a number above 0, up to 2^40", [](double x) { return x > 0 && x <= optim::max_loss_scale; });
}

}  // namespace

FlagGroup precision_flags(Command command, PrecisionConfig& config, DeviceConfig& device) {
  FlagGroup group{
      "Precision",
      {{"amp", "TYPE", "the dtype of forward and backward: fp16 (default), bf16 or fp32", float_type(config.amp)},
       {"opt-level", "LEVEL",
        "as in Apex: O0 fp32; O1 autocast (default); O2 all activations in 16 bits; O3 as O2, without master weights "
        "or loss scaling",
        choice<OptLevel>(config.opt_level, {"O0", "O1", "O2", "O3"})},
       {"autocast", "OP=RULE,...",
        fmt::format("override autocast's rule (half, fp32 or inputs) for: {}", fmt::join(op_names, ", ")),
        autocast_overrides(config.autocast_overrides)},
       {"tf32", "", "let fp32 matmuls and convolutions use TF32, on sm_80 and later", toggle(config.tf32)}}};
  if (command != Command::train) return group;
  group.flags.insert(
      group.flags.end(),
      {{"loss-scale", "X",
        fmt::format("the initial dynamic loss scale, if --amp or --wire is fp16 (default: {:g}, or more for very many "
                    "tokens in a step)",
                    optim::DistributedOptions().initial_loss_scale),
        loss_scale(config.loss_scale), "static-loss-scale"},
       {"static-loss-scale", "X", "a loss scale that never changes", loss_scale(config.static_loss_scale),
        "loss-scale"},
       {"gradient-ranges", "", "report each tensor's share of gradient values that underflow or near overflow in fp16",
        toggle(config.gradient_ranges)},
       {"peak-tflops", "X", "one rank's peak TFLOP/s, for the utilisation in the log (default: that of a known GPU)",
        positive(device.peak_teraflops)}});
  return group;
}

void check_precision_flags(const PrecisionConfig& config, const CommConfig& comm) {
  const DType type = config.compute_type();
  if (config.opt_level && (config.opt_level == OptLevel::o0) != (type == DType::fp32)) {
    throw InputError(fmt::format("--opt-level O{} means {} passes, but --amp is {}. Leave one of them out",
                                 static_cast<int>(*config.opt_level),
                                 config.opt_level == OptLevel::o0 ? "fp32" : "16-bit", name_of(type)));
  }
  if (!config.autocast_overrides.empty() && type == DType::fp32)
    throw InputError("--autocast has no effect with --amp fp32. Leave it out");
  if (config.static_loss_scale && type != DType::fp16 && comm.wire != DType::fp16)
    throw InputError("--static-loss-scale has no effect unless --amp or --wire is fp16. Leave it out");
}

}  // namespace ringfuse::launch
