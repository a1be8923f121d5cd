#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/cli/recipe_flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/launch/setup/optimizer.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {
namespace {

using namespace setters;  // NOLINT(google-build-using-namespace): they are this file's vocabulary.

Setter list(std::vector<std::string>& field) {
  return [&field](const std::string& value) { field = parse_list(value); };
}

Setter overrides(std::vector<std::pair<Op, Precision>>& field) {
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

Setter below_one(auto& field) {
  return number(field, "a number from 0 to below 1", [](double x) { return x >= 0 && static_cast<float>(x) < 1; });
}

Setter positive(auto& field) {
  return number(field, "a number above 0", [](double x) { return x > 0; });
}

Setter loss_scale(auto& field) {
  return number(field, "a number above 0, up to 2^40", [](double x) { return x > 0 && x <= optim::max_loss_scale; });
}

void append(FlagGroup& group, std::initializer_list<Flag> flags) { group.flags.insert(group.flags.end(), flags); }

void settle_amp(Options& o) {
  o.amp = o.stated_amp.value_or(o.opt_level == OptLevel::o0 ? DType::fp32 : DType::fp16);
  if (!o.opt_level || (o.opt_level == OptLevel::o0) == (o.amp == DType::fp32)) return;
  throw InputError(fmt::format("--opt-level O{} means {} passes, but --amp is {}. Leave one of them out",
                               static_cast<int>(*o.opt_level), o.opt_level == OptLevel::o0 ? "fp32" : "16-bit",
                               name_of(o.amp)));
}

}  // namespace

FlagGroup model_flags(Job job, Options& o) {
  FlagGroup group{"Model (sizes default to those of --init, else to the model's own)",
                  {{"classes", "N", "the class count (default: that of --init, else of the training labels)",
                    integer(o.classes, 1, 1'000'000), "vocabulary"},
                   {"vocabulary", "N", "the same for a language model (default: that of --init; 256 for text)",
                    integer(o.classes, 1, 1'000'000), "classes"},
                   {"seq-len", "T", "tokens in a sample (default: those of --init, else the model's own)",
                    integer(o.sequence_length, 1, 1 << 20)},
                   {"depth", "N", "blocks or layers, in a model that has a choice", integer(o.size.depth, 1, 1000)},
                   {"width", "N", "values for each token or layer; in a ResNet, channels in the first stage",
                    integer(o.size.width, 1, 1 << 16)},
                   {"heads", "N", "a GPT's attention heads (default at another width: heads of the usual size)",
                    integer(o.size.heads, 1, 1 << 16)},
                   {"context", "N", "the most tokens that a GPT can see (default: at least --seq-len)",
                    integer(o.size.context, 1, 1 << 20)}}};
  if (job != Job::train) return group;
  append(group,
         {{"dropout", "X", "the share of values to drop (default: 0)", below_one(o.dropout)},
          {"label-smoothing", "X", "the share of a target that is spread over all classes, in training (default: 0)",
           below_one(o.label_smoothing)},
          {"sync-bn", "", "take batch norm's statistics over the samples of all ranks", toggle(o.sync_batch_norm)}});
  return group;
}

FlagGroup transfer_flags(Options& o) {
  return {"Transfer learning",
          {{"new-classifier", "", "start the classifier afresh, for the data's class count; the rest comes from --init",
            toggle(o.new_classifier)},
           {"freeze", "LAYERS", "leave these as they are, as in conv1,bn1,layer1", list(o.freeze), "train-only"},
           {"train-only", "LAYERS", "freeze all but these, as in layer4,fc", list(o.train_only), "freeze"}}};
}

FlagGroup precision_flags(Job job, Options& o) {
  FlagGroup group{"Precision",
                  {{"amp", "TYPE", "the type of the passes: fp16 (default), bf16 or fp32", float_type(o.stated_amp)},
                   {"opt-level", "LEVEL",
                    "as in Apex: O0 fp32; O1 autocast (default); O2 all activations in 16 bits; O3 that without master "
                    "weights or loss scaling",
                    choice<OptLevel>(o.opt_level, {"O0", "O1", "O2", "O3"})},
                   {"autocast", "OP=RULE,...",
                    fmt::format("override the rule (half, fp32 or inputs) for: {}", fmt::join(op_names, ", ")),
                    overrides(o.autocast_overrides)},
                   {"tf32", "", "let fp32 products use TF32, on sm_80 and later", toggle(o.tf32)}}};
  if (job != Job::train) return group;
  append(
      group,
      {{"loss-scale", "X",
        fmt::format("where the dynamic loss scale starts; unused unless something is fp16 (default: {:g}, or more for "
                    "very many tokens in a step)",
                    optim::DistributedOptions().initial_loss_scale),
        loss_scale(o.loss_scale), "static-loss-scale"},
       {"static-loss-scale", "X", "a loss scale that never changes", loss_scale(o.static_loss_scale), "loss-scale"},
       {"gradient-ranges", "", "report each tensor's share of gradient values that underflow or near overflow in fp16",
        toggle(o.gradient_ranges)},
       {"peak-tflops", "X", "one rank's peak, for the utilisation in the log (default: that of a known GPU)",
        positive(o.peak_teraflops)}});
  return group;
}

FlagGroup optimizer_flags(Options& o) {
  return {"Optimizer",
          {{"optimizer", "NAME",
            "sgd, adamw, lamb or lars; another than the model's brings its own --lr and --weight-decay",
            word(o.optimizer, {optimizer_names.begin(), optimizer_names.end()})},
           {"lr", "X", "the peak learning rate; never rescaled unasked", not_negative(o.learning_rate)},
           {"lr-base-batch", "N", "scale --lr and --min-lr linearly: by the global batch over N",
            integer(o.learning_rate_base_batch, 1)},
           {"momentum", "X", "of sgd and lars (default: 0.9)", below_one(o.momentum)},
           {"nesterov", "", "use Nesterov's momentum", toggle(o.nesterov)},
           {"trust-coefficient", "X", "of lars (default: 0.001)", positive(o.trust_coefficient)},
           {"beta1", "X", "of adamw and lamb (default: 0.9)", below_one(o.beta1)},
           {"beta2", "X", "likewise (default: the model's, else 0.999)", below_one(o.beta2)},
           {"epsilon", "X", "likewise (default: 1e-8 for adamw, 1e-6 for lamb)", positive(o.epsilon)},
           {"weight-decay", "X", "for tensors of two or more dimensions", not_negative(o.weight_decay)},
           {"clip-norm", "X", "the largest global gradient norm; 0 is off", not_negative(o.clip_norm)},
           {"schedule", "NAME", "constant, linear or cosine, after the warm-up",
            word(o.schedule, {schedule_names.begin(), schedule_names.end()})},
           {"warmup-steps", "N", "steps over which the rate rises to its peak", integer(o.warmup_steps, 0)},
           {"min-lr", "X", "the rate that the schedule decays to (default: 0)", not_negative(o.min_learning_rate)}}};
}

void check_recipe_flags(Options& o) {
  settle_amp(o);
  const auto applies = [&](std::string_view flag, bool is_given, bool has_it) {
    if (is_given && !has_it)
      throw InputError(fmt::format("--{} does not apply to {}. Leave it out", flag, o.model->name));
  };
  applies("seq-len", o.sequence_length.has_value(), o.model->reads_tokens());
  for (const auto& [name, field] : size_options) applies(name, o.size.*field > 0, o.model->usual.size.*field > 0);
  applies("new-classifier", o.new_classifier, !o.model->classifier.empty());
  applies("label-smoothing", o.label_smoothing > 0, !o.model->loss);
  if (o.new_classifier && o.init.empty())
    throw InputError("--new-classifier needs --init. Name the weights to start from");

  const OptimizerChoice optimizer(o);
  if (o.nesterov && optimizer.is_adaptive()) {
    throw InputError(
        fmt::format("--nesterov is for sgd and lars, not {}. Leave it out, or pass --optimizer sgd", optimizer.name));
  }
  const auto refuse_unused = [](bool is_unused, std::string_view flag, std::string_view reason) {
    if (is_unused) throw InputError(fmt::format("--{} has no effect with {}. Leave it out", flag, reason));
  };
  refuse_unused(o.beta1 && !optimizer.is_adaptive(), "beta1", optimizer.name);
  refuse_unused(o.beta2 && !optimizer.is_adaptive(), "beta2", optimizer.name);
  refuse_unused(o.epsilon && !optimizer.is_adaptive(), "epsilon", optimizer.name);
  refuse_unused(o.trust_coefficient && optimizer.name != "lars", "trust-coefficient", optimizer.name);
  refuse_unused(!o.autocast_overrides.empty() && o.amp == DType::fp32, "autocast", "--amp fp32");
  refuse_unused(o.static_loss_scale && o.amp != DType::fp16 && o.wire != DType::fp16, "static-loss-scale",
                "nothing in fp16");
  if (o.min_learning_rate > optimizer.learning_rate) {
    throw InputError(fmt::format("--min-lr {} is above --lr {}. Lower the one or raise the other", o.min_learning_rate,
                                 optimizer.learning_rate));
  }
}

}  // namespace ringfuse::launch
