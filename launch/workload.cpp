#include <optional>

#include <fmt/format.h>

#include <ringfuse/core/data/idx_dataset.hpp>
#include <ringfuse/core/data/synthetic.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/command.hpp>
#include <ringfuse/launch/workload.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

struct ClassCount {
  std::int64_t count;
  std::string origin;
};

std::optional<ClassCount> stated_classes(const Options& options, const io::SafetensorsFile* weights) {
  if (options.classes) return ClassCount{*options.classes, "--classes"};
  if (weights != nullptr) return ClassCount{models::classes_in(*weights, *options.model), options.init};
  if (options.data == "synthetic") return ClassCount{options.model->usual_task.classes, "the model"};
  return std::nullopt;
}

void make_synthetic_data(Workload& workload, Job job, const Options& options, std::int64_t classes) {
  const models::ImageTask& usual = options.model->usual_task;
  const Shape shape{usual.height, usual.width, usual.channels};
  if (job == Job::train) {
    workload.training = data::make_synthetic(65536, shape, classes, random_for(SeedUse::synthetic_training, options));
  }
  workload.held_out = data::make_synthetic(1024, shape, classes, random_for(SeedUse::synthetic_held_out, options));
}

void read_data(Workload& workload, Job job, const std::string& folder) {
  if (job == Job::train) workload.training = data::open_idx(folder, data::Part::training);
  if (job == Job::eval || workload.training) workload.held_out = data::open_idx(folder, data::Part::held_out);
  if (!(job == Job::train ? workload.training : workload.held_out)) {
    throw InputError(
        fmt::format("{0} has no {1}-images-idx3-ubyte and {1}-labels-idx1-ubyte, plain or .gz. Name the "
                    "folder that holds them",
                    folder, job == Job::train ? "train" : "t10k"));
  }
  if (workload.training && workload.held_out && workload.training->image_shape() != workload.held_out->image_shape()) {
    throw InputError(
        fmt::format("in {}, train-images-idx3-ubyte has images of {} but t10k-images-idx3-ubyte of {}. Use "
                    "files of one data set",
                    folder, to_string(workload.training->image_shape()), to_string(workload.held_out->image_shape())));
  }
}

std::string identify(const data::Dataset* dataset) {
  return dataset == nullptr ? "none"
                            : fmt::format("{} samples, fingerprint {}", dataset->size(), fingerprint(*dataset));
}

Workload load_on_this_rank(Device& device, Job job, const Options& options) {
  const auto weights = options.init.empty() ? nullptr : std::make_unique<io::SafetensorsFile>(options.init);
  const std::optional<ClassCount> stated = stated_classes(options, weights.get());

  Workload workload;
  if (options.data == "synthetic") {
    make_synthetic_data(workload, job, options, stated.value().count);
  } else {
    read_data(workload, job, options.data);
  }
  const ClassCount classes =
      stated ? *stated : ClassCount{count_classes(*workload.training), "the training labels (see --classes)"};
  for (const data::Dataset* part : {workload.training.get(), workload.held_out.get()}) {
    if (part != nullptr) check_labels(*part, classes.count, classes.origin);
  }

  const Shape shape = (workload.training ? workload.training : workload.held_out)->image_shape();
  workload.task = {shape[0], shape[1], shape[2], classes.count};
  models::Initializer init(device, random_for(SeedUse::weights, options));
  workload.model = options.model->build(init, workload.task);
  if (weights) models::load_weights(*workload.model, *options.model, *weights);

  workload.identity = {{"command", job == Job::train ? "train" : "eval"},
                       {"--model", std::string(options.model->name)},

                       {"--classes", std::to_string(classes.count)},
                       {"training data", identify(workload.training.get())},
                       {"held-out data", identify(workload.held_out.get())},
                       {"--init", weights ? "fingerprint " + io::Fingerprint().add(weights->bytes()).text() : "none"},
                       {"--amp", std::string(name_of(options.amp))}};
  return workload;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

Random random_for(SeedUse use, const Options& options) {
  return Random(options.seed).fork(static_cast<std::uint64_t>(use));
}

Workload load_workload(comm::World& world, Device& device, Job job, const Options& options) {
  Workload workload;
  world.together([&] {
    const comm::Activity::Scope loading = world.activity().take_long("the loading of data");
    workload = load_on_this_rank(device, job, options);
  });
  world.activity().enter("start-up");
  return workload;
}

void introduce(Progress& progress, const comm::World& world, const Device& device, const Options& options,
               const Workload& workload) {
  const auto size_of = [](const auto& part) { return part ? part->size() : 0; };
  std::int64_t parameters = 0;
  for (const NamedParameter& each : workload.model->parameters()) parameters += each.parameter->value().size();
  const auto [height, width, channels, classes] = workload.task;

  progress.say_unless_quiet(fmt::format("ringfuse {}: {} on {}, device {}", version(), counted(world.size(), "rank"),
                                        counted(world.topology().node_count(), "node"), device.description()));
  progress.say_unless_quiet(
      fmt::format("data   {}: {}{} held-out images of {}x{}x{} in {} classes", options.data,
                  workload.training ? fmt::format("{} training and ", workload.training->size()) : "",
                  size_of(workload.held_out), channels, height, width, classes));
  progress.say_unless_quiet(fmt::format("model  {}: {} parameters{}, passes in {}", options.model->name, parameters,
                                        options.init.empty() ? "" : " from " + options.init, name_of(options.amp)));
}

}  // namespace ringfuse::launch
