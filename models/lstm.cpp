#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/inference.hpp>
#include <ringfuse/core/ops/lstm.hpp>
#include <ringfuse/models/catalog.hpp>
#include <ringfuse/models/decoder.hpp>
#include <ringfuse/models/layers/linear.hpp>

// An embedding of half the width, PyTorch's LSTM, and a linear classifier. Each sample starts from a state of zeros.

namespace ringfuse::models {
namespace {

class LstmModel final : public CachingModel {
 public:
  LstmModel(Initializer& init, const Blueprint& plan)
      : dropout_(plan.dropout),
        table_(add_parameter("embed.weight", init.bell({plan.classes, divide_up(plan.size.width, 2)}, 1))) {
    const std::int64_t width = plan.size.width;
    for (std::int64_t layer = 0; layer < plan.size.depth; ++layer) {
      const auto add = [&](std::string_view name, const Shape& shape) {
        return &add_parameter(fmt::format("lstm.{}_l{}", name, layer),
                              init.uniform(shape, 1 / std::sqrt(static_cast<float>(width))));
      };
      layers_.push_back({add("weight_ih", {4 * width, layer == 0 ? table_.shape()[1] : width}),
                         add("weight_hh", {4 * width, width}), add("bias_ih", {4 * width}),
                         add("bias_hh", {4 * width})});
    }
    head_ = &add_layer<Linear>("head", init, width, plan.classes);
  }

  Variable forward(const Tensor& input, Pass pass) override {
    const auto first = [this](const Tensor& ids, const Pass& /*pass*/) {
      return ops::lstm(ids, table_.variable(), layers_[0].weights());
    };
    const auto further = [this](const Layer& layer, const Variable& x, const Pass& own) {
      return ops::lstm(ops::dropout(x, own.dropout(dropout_)), layer.weights());
    };
    Variable x = pass.run_block(first, input);
    for (std::size_t layer = 1; layer < layers_.size(); ++layer) x = pass.run_block(further, layers_[layer], x);
    return head_->forward(ops::dropout(x, pass.dropout(dropout_)));
  }

  std::unique_ptr<Decoder> make_decoder(std::int64_t /*capacity*/) const override {
    return std::make_unique<LstmDecoder>(*this);
  }

 private:
  struct State {
    Variable hidden;
    Variable cell;
  };

  struct Layer {
    Parameter* input;
    Parameter* hidden;
    Parameter* input_bias;
    Parameter* hidden_bias;

    ops::LstmWeights weights() const {
      return {input->variable(), hidden->variable(), input_bias->variable(), hidden_bias->variable()};
    }

    /// One step of `ops::lstm`, for x[1, inputs].
    State advance(const Variable& x, const State& state) const {
      const Variable gates =
          ops::add(Variable(ops::inference::linear(x.value(), input->value(), input_bias->value())),
                   Variable(ops::inference::linear(state.hidden.value(), hidden->value(), hidden_bias->value())));
      const Tensor& like = state.cell.value();
      const auto gate = [&](std::int64_t index) {
        return Variable(gates.value().view(index * like.size(), like.shape()));
      };
      const Variable cell = ops::add(ops::multiply(ops::sigmoid(gate(1)), state.cell),
                                     ops::multiply(ops::sigmoid(gate(0)), ops::tanh(gate(2))));
      return {ops::multiply(ops::sigmoid(gate(3)), ops::tanh(cell)), cell};
    }
  };

  class LstmDecoder final : public Decoder {
   public:
    explicit LstmDecoder(const LstmModel& model) : model_(model) {
      const Tensor& weight = model.layers_[0].hidden->value();
      const Variable zeros(Tensor::zeros(weight.device(), {1, weight.shape()[1]}));
      states_.assign(model.layers_.size(), {zeros, zeros});
    }

    Tensor feed(const Tensor& tokens) override {
      for (std::int64_t token = 0; token < tokens.size(); ++token) {
        const Variable row = ops::embedding(tokens.view(token, {1, 1}), model_.table_.variable());
        Variable x = ops::reshape(row.to(DType::fp32), {1, row.value().size()});
        for (std::size_t layer = 0; layer < states_.size(); ++layer) {
          states_[layer] = model_.layers_[layer].advance(x, states_[layer]);
          x = states_[layer].hidden;
        }
      }
      const std::vector<ModelParameter>& head = model_.head_->parameters();
      return ops::inference::linear(states_.back().hidden.value(), head[0].parameter->value(),
                                    head[1].parameter->value());
    }

   private:
    const LstmModel& model_;
    std::vector<State> states_;
  };

  float dropout_;
  Parameter& table_;
  std::vector<Layer> layers_;
  Linear* head_ = nullptr;
};

std::unique_ptr<Model> build_lstm(Initializer& init, const Blueprint& plan) {
  check_parameter_count(plan, plan.size.width * (8 * plan.size.depth * plan.size.width + 3 * plan.classes / 2));
  return std::make_unique<LstmModel>(init, plan);
}

ModelSize lstm_size_in_file(const ShapeInFile& shape_of) {
  const Shape hidden = shape_of("lstm.weight_hh_l0");
  if (hidden.size() != 2) return {};
  ModelSize size{.width = hidden[1]};
  while (!shape_of(fmt::format("lstm.weight_hh_l{}", size.depth)).empty()) ++size.depth;
  return size;
}

}  // namespace

ModelKind lstm() {
  return {.name = "lstm",
          .summary = "an embedding, LSTM layers and a classifier, for bytes of text",
          .build = build_lstm,
          .classifier = {"head", "embed"},
          .usual = {.classes = 256, .size = {.depth = 2, .width = 256}},
          .size_in_file = lstm_size_in_file,
          .synthetic_held_out = 64,
          .recipe = {.global_batch = 32,
                     .length = 64,
                     .epochs = 4,
                     .optimizer = "adamw",
                     .learning_rate = 5e-3,
                     .beta2 = 0.99,
                     .weight_decay = 0.1,
                     .clip_norm = 1,
                     .warmup_fraction = 0.05,
                     .schedule = "cosine"}};
}

}  // namespace ringfuse::models
