// Writes what a model would be given, as floats, for the tests in this folder.
// Usage: read_samples FOLDER EPOCHS train|eval|predict FLAGS
// Instead of weights, --init may name a JSON file with their metadata, and with their number of outputs as "outputs".
// Of anything else, only an image processor is read.
// By itself it takes the samples in their stored order. Under mpirun it shuffles and shares them as training does.

#include <fstream>
#include <iostream>

#include <nlohmann/json.hpp>

#include <ringfuse/comm/backends/mpi/launcher.hpp>
#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/launch/cli/commands.hpp>
#include <ringfuse/launch/setup/data.hpp>
#include <ringfuse/launch/setup/image_processor.hpp>
#include <ringfuse/launch/setup/rank_group.hpp>
#include <ringfuse/launch/setup/spec_metadata.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

struct Task {
  std::string folder;
  std::int64_t epochs = 1;
  RunConfig config;

  std::int64_t global_batch_on(int ranks) const {
    return config.loop.global_batch_on(ranks, config.model.kind->recipe);
  }

  data::InputSpec trained() const {
    const std::string& init = config.model.init;
    if (!init.ends_with(".json")) {
      data::InputSpec spec;
      if (const auto processor = init.empty() ? std::nullopt : find_image_processor(init)) {
        spec.channels = 3;
        apply_image_processor(*processor, "ConvNext", spec);
      }
      return spec;
    }
    const auto metadata = nlohmann::json::parse(std::ifstream(init)).get<io::Metadata>();
    data::InputSpec spec = spec_in(metadata, init);
    if (metadata.contains("outputs")) spec.classes = std::stoll(metadata.at("outputs"));
    return spec;
  }

  Datasets open(data::RankGroup& group) const {
    return open_data(
        group, config.data,
        {*config.model.kind, config.precision.input_type(), config.data.sequence_length.value_or(0), config.seed},
        trained());
  }
};

void append(std::ofstream& file, const Tensor& tensor) {
  const std::vector<float> values = tensor.to_floats();
  file.write(reinterpret_cast<const char*>(values.data()), std::ssize(std::as_bytes(std::span(values))));
}

nlohmann::json write_split(const Task& task, const std::string& path, const data::Dataset* split,
                           data::Sampler sampler) {
  if (split == nullptr) return nullptr;
  sampler.samples = split->size();
  const std::int64_t steps = task.epochs * sampler.steps_per_epoch();
  const auto device = cpu::make_device();
  data::Loader loader(*split, sampler, {0, steps}, *device, DType::fp32,
                      {static_cast<int>(task.config.data.workers.value_or(1)), task.config.data.files.skips_corrupt});
  std::ofstream inputs(path + ".inputs");
  std::ofstream labels(path + ".labels");
  std::vector<std::int64_t> sizes;
  std::vector<std::string> skipped;
  for (std::int64_t step = 0; step < steps; ++step) {
    const data::Batch batch = loader.next();
    append(inputs, batch.inputs);
    append(labels, batch.labels);
    sizes.push_back(batch.size());
    skipped.insert(skipped.end(), batch.skipped.begin(), batch.skipped.end());
  }
  std::vector<std::string> names;
  std::vector<std::int64_t> missing;
  for (std::int64_t index = 0; index < split->size(); ++index) {
    if (task.config.data.files.is_for_prediction) names.push_back(split->name_of(index));
    if (split->layout().has_missing_targets) missing.push_back(split->missing_targets(index));
  }
  return {{"names", names},
          {"missing", missing},
          {"has_targets", split->layout().label_type == DType::fp32},
          {"input_shape", split->layout().input},
          {"label_shape", split->layout().labels},
          {"sizes", sizes},
          {"skipped", skipped},
          {"fingerprint", split->fingerprint()}};
}

void write_all(const Task& task, const Datasets& opened, const data::Sampler& sampler) {
  const std::string stem = task.folder + "/" + std::to_string(sampler.rank);
  io::Metadata metadata = to_metadata(opened.spec);
  metadata[models::weights_format_key] = "2";
  const nlohmann::json found{{"metadata", metadata},
                             {"format", opened.format},
                             {"classes", opened.spec.classes},
                             {"class_names", opened.spec.class_names},
                             {"notes", opened.notes},
                             {"warnings", opened.warnings},
                             {"training", write_split(task, stem + "-training", opened.training.get(), sampler)},
                             {"held_out", write_split(task, stem + "-held_out", opened.held_out.get(), sampler)}};
  std::ofstream(stem + ".json") << found.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void run(const Task& task) {
  if (!comm::mpi::launcher_rank()) {
    data::RankGroup alone;
    return write_all(task, task.open(alone), {.global_batch = task.global_batch_on(1)});
  }
  comm::mpi::Session session;
  comm::World& world = session.world();
  Datasets opened;
  with_rank_group(world, task.config.data.files.path, [&](data::RankGroup& group) { opened = task.open(group); });
  write_all(task, opened,
            {0, task.global_batch_on(world.size()), task.config.seed.generator(Seed::Use::sample_order), world.rank(),
             world.size()});
  session.finish();
}

}  // namespace
}  // namespace ringfuse::launch

int main(int count, char** words) {
  using ringfuse::launch::Command;
  try {
    const std::vector<std::string> arguments(words, words + count);
    const Command command = arguments.at(3) == "eval"   ? Command::eval
                            : arguments[3] == "predict" ? Command::predict
                                                        : Command::train;
    ringfuse::launch::run(
        {arguments[1], std::stoll(arguments[2]), parse_flags(command, {arguments.begin() + 4, arguments.end()}).run});
    return 0;
  } catch (const ringfuse::InputError& error) {
    std::cerr << error.what();
    return 2;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
