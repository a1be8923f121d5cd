#include <cmath>
#include <numeric>

#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/models/weights.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace ringfuse::testing {
namespace {

using models::WeightFile;

class Weights : public ::testing::Test {
 protected:
  std::unique_ptr<models::Model> build(const models::ModelKind& kind,
                                       const models::Blueprint& plan = {{8, 8, 1}, 4}) const {
    models::Initializer init(*device, Random(1));
    return kind.build(init, plan);
  }

  std::string load_error(const reference::Weights& weights) const {
    const WeightFile file(write_weights(scratch / "given", weights), cnn);
    return error_from<InputError>([&] { file.load_into(*build(cnn)); });
  }

  std::unique_ptr<Device> device = cpu::make_device();
  models::ModelKind cnn = models::cnn();
  Scratch scratch;
};

TEST_F(Weights, TheModelsHavePyTorchsParameterCounts) {
  for (const auto& [kind, expected] :
       {std::pair{models::mlp(), 1863690}, std::pair{models::cnn(), 421642}, std::pair{models::resnet20(), 272186},
        std::pair{models::resnet18(), 11689512}, std::pair{models::resnet50(), 25557032},
        std::pair{models::gpt_tiny(), 842496}, std::pair{models::lstm(), 1020160}}) {
    const auto model = build(kind, kind.usual);
    std::int64_t count = 0;
    for (const NamedParameter& each : model->parameters()) count += each.parameter->value().size();
    EXPECT_EQ(count, expected);
  }
}

TEST_F(Weights, ColourImagesOfAnySizeMeanWhatTheyDoInPyTorch) {
  const reference::Samples samples{random_array({3, 3, 9, 14}, 1), {4, 0, 2}};
  for (const models::ModelKind& kind : {models::mlp(), models::cnn()}) {
    const auto model = build(kind, {{9, 14, 3}, 5});
    save_weights(*model, kind, scratch / "saved");
    const Variable logits = model->forward(upload(*device, channels_last(samples.inputs)), {});
    EXPECT_NEAR(ops::cross_entropy(logits, upload_labels(*device, samples.labels)).value().to_floats()[0],
                reference::evaluate(read_weights(scratch / "saved"), samples).loss, 1e-5);
    EXPECT_EQ(WeightFile(scratch / "saved", kind).classes(), 5);
  }
}

TEST_F(Weights, WhatIsLoadedIsSavedUnchangedWithAVersion) {
  const reference::Weights given = random_weights("cnn");
  const auto model = build(models::cnn());
  WeightFile(write_weights(scratch / "given", given), cnn).load_into(*model);
  save_weights(*model, models::cnn(), scratch / "saved");
  for (const auto& [name, array] : read_weights(scratch / "saved")) {
    EXPECT_TRUE(array.shape == given.at(name).shape && array.values == given.at(name).values) << name;
  }
  EXPECT_EQ(io::SafetensorsFile(scratch / "saved").metadata().at("ringfuse_format"), "2");
}

TEST_F(Weights, AFileThatDoesNotFitIsRefused) {
  reference::Weights weights = random_weights("cnn");
  weights["fc1.bias"][3] = NAN;
  EXPECT_THAT(load_error(weights), Says("given", "fc1.bias", "NaN"));
  weights["fc9.bias"] = Array({1});
  EXPECT_THAT(load_error(weights), Says("given", "fc9.bias"));
  weights["conv2.weight"] = Array({64, 3, 3, 32});
  EXPECT_THAT(load_error(weights), Says("conv2.weight", "[64, 3, 3, 32]", "not [64, 32, 3, 3]"));
  weights.erase("conv1.weight");
  EXPECT_THAT(load_error(weights), Says("no tensor conv1.weight"));
}

TEST_F(Weights, AWrappersPrefixIsNoPartOfAName) {
  reference::Weights wrapped;
  for (const auto& [name, array] : random_weights("cnn")) wrapped["module._orig_mod." + name] = array;
  const auto model = build(cnn);
  WeightFile(write_weights(scratch / "given", wrapped), cnn).load_into(*model);
  save_weights(*model, cnn, scratch / "saved");
  EXPECT_EQ(read_weights(scratch / "saved").at("fc1.bias").values, wrapped.at("module._orig_mod.fc1.bias").values);
}

TEST_F(Weights, AProgramsOwnModelMayUseTheNamesOfWrappersAndOfGpt2) {
  struct Own : models::Model {
    Own(Device& place, const std::vector<std::string>& names, float first) {
      for (const std::string& name : names) add_parameter(name, Tensor::from_floats(place, {1}, std::array{first++}));
    }
    Variable forward(const Tensor& input, models::Pass /*pass*/) override { return Variable(input); }
  };
  const models::ModelKind kind{.name = "own", .is_own = true};
  for (const std::vector<std::string>& names :
       {std::vector<std::string>{"transformer.wte.weight", "lm_head.weight"}, {"module.weight", "module.attn.bias"}}) {
    save_weights(Own(*device, names, 5), kind, scratch / "own");
    const Own loaded(*device, names, 0);
    WeightFile(scratch / "own", kind).load_into(loaded);
    EXPECT_EQ(loaded.parameters()[0].parameter->value().to_floats()[0], 5);
    EXPECT_EQ(loaded.parameters()[1].parameter->value().to_floats()[0], 6);
  }
}

TEST_F(Weights, AnotherModelsOrALaterReleasesFileIsExplained) {
  const auto refusal = [&] {
    return error_from<InputError>(
        [&] { WeightFile(scratch / "saved", models::mlp()).load_into(*build(models::mlp())); });
  };
  save_weights(*build(models::cnn()), models::cnn(), scratch / "saved");
  EXPECT_THAT(refusal(), Says("weights of cnn"));
  io::write_safetensors(scratch / "saved", {}, {{"ringfuse_format", "3"}});
  EXPECT_THAT(refusal(), Says("version 3", "newer release"));
}

TEST_F(Weights, AGptIsTakenAsTransformersSavesIt) {
  const models::ModelKind kind = models::gpt2();
  const auto model = build(kind, {.classes = 5, .size = {.depth = 11, .width = 4, .heads = 2, .context = 3}});
  save_weights(*model, kind, scratch / "saved", {.heads = 2});
  EXPECT_EQ(WeightFile(scratch / "saved", kind).size().heads, 2);

  reference::Weights theirs{{"transformer.h.0.attn.bias", Array({1, 1, 3, 3})}};
  for (const auto& [name, array] : read_weights(scratch / "saved")) theirs["transformer." + name] = array;
  theirs["transformer.h.10.ln_2.bias"][1] = 7;
  theirs["lm_head.weight"] = theirs["transformer.wte.weight"];
  const WeightFile file(write_weights(scratch / "theirs", theirs), kind);
  EXPECT_TRUE(file.classes() == 5 && file.size().depth == 11 && file.size().width == 4 && file.size().context == 3);
  file.load_into(*model);
  save_weights(*model, kind, scratch / "saved");
  EXPECT_EQ(read_weights(scratch / "saved").at("h.10.ln_2.bias")[1], 7);

  theirs["lm_head.weight"][0] += 1;  // No longer tied.
  EXPECT_THAT(
      error_from<InputError>([&] { WeightFile(write_weights(scratch / "untied", theirs), kind).load_into(*model); }),
      Says("lm_head.weight"));
}

TEST_F(Weights, ColourFiltersSeeAGreyImageAsThreeCopiesOfIt) {
  const auto colour = build(cnn, {{8, 8, 3}, 4});
  const auto grey = build(cnn);
  save_weights(*colour, cnn, scratch / "saved");
  EXPECT_TRUE(WeightFile(scratch / "saved", cnn).load_into(*grey));
  const Array image = random_array({1, 8, 8, 1}, 1);
  Array copies({1, 8, 8, 3});
  for (std::int64_t i = 0; i < copies.size(); ++i) copies[i] = image[i / 3];
  EXPECT_TRUE(rounds_from(download(grey->forward(upload(*device, image), {}).value()),
                          download(colour->forward(upload(*device, copies), {}).value()), DType::fp32));
}

TEST_F(Weights, InitialWeightsHaveTheRequestedDeviation) {
  const Array values = download(models::Initializer(*device, Random(1)).bell({40000}, 0.02F));
  EXPECT_NEAR(distance(values, Array({40000})) / 200, 0.02, 3e-4);
  EXPECT_NEAR(std::accumulate(values.values.begin(), values.values.end(), 0.0) / 40000, 0, 4e-4);
}

TEST_F(Weights, TheCnnRefusesImagesThatItWouldPoolAway) {
  EXPECT_THAT(error_from<InputError>([&] { build(models::cnn(), {{3, 8, 1}, 2}); }), Says("4x4", "3x8"));
}

}  // namespace
}  // namespace ringfuse::testing
