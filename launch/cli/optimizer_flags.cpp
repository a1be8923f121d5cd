#include <ringfuse/launch/cli/flags.hpp>
#include <ringfuse/launch/cli/setters.hpp>

namespace ringfuse::launch {

using namespace setters;  // NOLINT(google-build-using-namespace): the tables below are written in them.

FlagGroup optimizer_flags(OptimizerConfig& config) {
  return {"Optimizer",
          {{"optimizer", "NAME",
            "sgd, adamw, lamb or lars; one that is not the model's default has its own default --lr and --weight-decay",
            word(config.name, {optimizer_names.begin(), optimizer_names.end()})},
           {"lr", "X", "the peak learning rate; only --lr-base-batch rescales it", not_negative(config.learning_rate)},
           {"lr-base-batch", "N", "the linear scaling rule: multiply --lr and --min-lr by the global batch over N",
            integer(config.learning_rate_base_batch, 1)},
           {"momentum", "X", "for sgd and lars (default: 0.9)", below_one(config.momentum)},
           {"nesterov", "", "use Nesterov momentum", toggle(config.nesterov)},
           {"trust-coefficient", "X", "for lars (default: 0.001)", positive(config.trust_coefficient)},
           {"beta1", "X", "for adamw and lamb (default: 0.9)", below_one(config.beta1)},
           {"beta2", "X", "for adamw and lamb (default: the model's, else 0.999)", below_one(config.beta2)},
           {"epsilon", "X", "for adamw (default: 1e-8) and lamb (default: 1e-6)", positive(config.epsilon)},
           {"weight-decay", "X", "applies to tensors of two or more dimensions", not_negative(config.weight_decay)},
           {"clip-norm", "X", "clip the global gradient norm to X; 0 is off (default: the model's)",
            not_negative(config.clip_norm)},
           {"schedule", "NAME", "the learning rate's decay after warm-up: constant, linear or cosine",
            word(config.schedule, {schedule_names.begin(), schedule_names.end()})},
           {"warmup-steps", "N", "steps over which the learning rate rises to --lr", integer(config.warmup_steps, 0)},
           {"min-lr", "X", "the learning rate that the schedule decays to (default: 0)",
            not_negative(config.min_learning_rate)}}};
}

FlagGroup loss_flags(LossConfig& config) {
  return {"Regression loss, on the standardised targets",
          {{"loss", "NAME", "mse, l1 or huber (default: that of --init, else mse)",
            word(config.name, {loss_names.begin(), loss_names.end()})},
           {"huber-delta", "X", "the error, in standard deviations, from which huber is linear (default: 1)",
            number(config.huber_delta, "a number from 1e-6 to 1e6", [](double x) { return x >= 1e-6 && x <= 1e6; })}}};
}

}  // namespace ringfuse::launch
