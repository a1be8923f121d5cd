#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/io/encoding.hpp>
#include <ringfuse/launch/output/predictions_csv.hpp>
#include <ringfuse/launch/output/predictions_hdf5.hpp>
#include <ringfuse/launch/setup/load_workload.hpp>
#include <ringfuse/launch/train/messages.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>
#include <ringfuse/launch/train/train.hpp>

namespace ringfuse::launch {
namespace {

/// Runs the model on this rank's share of each batch, and formats the rows.
class Predictor {
 public:
  Predictor(const Runtime& runtime, const RunConfig& config, const Workload& workload, const PredictionFormat& format,
            const data::Sampler& sampler)
      : workload_(workload),
        precision_(config.precision),
        format_(format),
        sampler_(sampler),
        loader_(*workload.data.held_out, sampler, {0, sampler.steps_per_epoch()}, runtime.device(),
                config.precision.input_type(), runtime.read_options()) {}

  std::string next_rows() {
    const NoGrad no_grad;
    const Autocast autocast{precision_.autocast()};
    const data::Batch batch = loader_.next();
    skipped_.add(batch);
    const std::vector<float> outputs =
        batch.size() > 0 ? workload_.model->forward(batch.inputs, {}).value().to_floats() : std::vector<float>();
    const std::int64_t width = workload_.blueprint.outputs();
    if (std::ssize(outputs) != batch.size() * width) {
      throw InputError(fmt::format(
          "{} gives {} values for a sample, not one for each of the {} targets. Predict with a Trainer in your program",
          workload_.kind->name, std::ssize(outputs) / batch.size(), width));
    }
    const Range own = even_part(sampler_.positions(step_++), sampler_.ranks, sampler_.rank);
    std::string rows;
    std::span<const float> rest = outputs;
    for (std::int64_t position = 0; position < own.size; ++position) {
      const std::string name = workload_.data.held_out->name_of(own.begin + position);
      if (std::ranges::binary_search(batch.skipped_positions, position)) {
        format_.append_empty_row(rows, name);
        continue;
      }
      if (!std::ranges::all_of(rest.first(width), [](float value) { return std::isfinite(value); }))
        throw Error(fmt::format("the prediction for sample {} is not finite {}", name,
                                explain_overflow(find_largest_weight(workload_, nullptr), precision_)));
      format_.append_row(rows, name, rest.first(width));
      rest = rest.subspan(width);
    }
    times_.add(stopwatch_.lap(), batch.global_size, batch.global_size == sampler_.global_batch);
    return rows;
  }

  RunTotals totals() const {
    return {.seconds = stopwatch_.seconds(),
            .input_wait = loader_.seconds_waited(),
            .skipped_samples = skipped_.count(),
            .samples_per_s = times_.median_samples_per_s()};
  }

 private:
  const Workload& workload_;
  const PrecisionConfig& precision_;
  const PredictionFormat& format_;
  data::Sampler sampler_;
  data::Loader loader_;
  std::int64_t step_ = 0;
  SkippedSamples skipped_;
  StepTimes times_;
  Stopwatch stopwatch_;
};

/// Collective. Each rank has its rows of the same steps. Returns all of them on rank 0, in the data's order.
std::string gather_rows(comm::World& world, const std::vector<std::string>& own) {
  std::string bytes = io::encode(own);
  bytes.resize(std::ranges::max(world.all_gather(bytes.size())));
  std::vector<std::string> received(world.rank() == 0 ? world.size() : 0);
  constexpr std::size_t at_once = 16 << 20;  // A batch of fields may be larger than an MPI message.
  for (std::size_t at = 0; at < bytes.size(); at += at_once) {
    const std::string_view piece = std::string_view(bytes).substr(at, at_once);
    const std::vector<std::byte> gathered = world.gather(std::as_bytes(std::span(piece)), 0);
    for (std::size_t rank = 0; rank < received.size(); ++rank)
      received[rank] += io::Bytes{nullptr, gathered}.text().substr(rank * piece.size(), piece.size());
  }
  std::vector<std::vector<std::string>> by_rank;
  by_rank.reserve(received.size());
  for (std::string& each : received) by_rank.push_back(io::decode<std::vector<std::string>>(std::exchange(each, {})));
  std::string rows;
  for (std::size_t step = 0; step < own.size(); ++step) {
    for (const std::vector<std::string>& steps : by_rank) rows += steps[step];
  }
  return rows;
}

/// Collective. Predicts every sample, and has rank 0 append the rows to `file`. Returns the totals of all ranks.
RunTotals predict_all(const Runtime& runtime, const RunConfig& config, const Workload& workload,
                      std::int64_t global_batch, Progress& progress, PredictionFormat& format, PredictionsFile* file) {
  comm::World& world = runtime.world();
  const data::Sampler sampler{workload.data.held_out->size(), global_batch, std::nullopt, world.rank(), world.size()};
  // The ranks meet only once in many steps, which grow to about a second or a megabyte of rows.
  const std::int64_t max_steps = divide_up(1 << 20, global_batch * format.row_bytes());
  std::int64_t steps = 1;
  std::optional<Predictor> predictor;
  std::string rows;
  const auto write_rows = [&] {
    const comm::Activity::Scope saving = world.activity().enter_long_phase("the save");
    if (file != nullptr) format.write(*file, rows);
  };
  const Stopwatch stopwatch;
  for (std::int64_t done = 0; done < sampler.steps_per_epoch();) {
    std::vector<std::string> own(std::min(steps, sampler.steps_per_epoch() - done));
    const Stopwatch round;
    world.run_and_sync_errors([&] {
      write_rows();
      if (!predictor) predictor.emplace(runtime, config, workload, format, sampler);
      for (std::string& each : own) {
        world.activity().enter("the prediction");
        each = predictor->next_rows();
      }
    });
    rows = gather_rows(world, own);
    done += std::ssize(own);
    if (std::ranges::max(world.all_gather(round.seconds())) < 1) steps = std::min(2 * steps, max_steps);
    progress.show_count("predicted", std::min(done * global_batch, sampler.samples), sampler.samples,
                        stopwatch.seconds());
  }
  world.run_and_sync_errors(write_rows);
  return reduce_totals(world, predictor.value().totals());
}

}  // namespace

ExitStatus predict(comm::World& world, const RunConfig& config) {
  Progress progress(config.output.progress, world.rank());
  const Runtime runtime(world, config);
  const Workload workload = load_workload(world, runtime.device(), config);
  const std::int64_t global_batch = config.loop.global_batch_on(world.size(), workload.kind->recipe);
  comm::Settings identity = workload.identity;
  identity.emplace_back("--probabilities", fmt::to_string(config.output.all_probabilities));
  world.require_same(identity);
  world.require_same({{"the global batch", std::to_string(global_batch)}});
  if (config.output.all_probabilities && workload.data.spec.targets.count() > 0)
    throw comm::JobError("--probabilities is for classes, but these weights predict targets. Leave it out",
                         /*bad_input=*/true);

  // A fingerprint does not cover all of large data, so earlier predictions are not trusted.
  bool is_repeated = false;
  const std::unique_ptr<RunFolder> folder = open_run_folder(
      world, {.path = config.output.folder, .settings = identity, .repeats_finished_run = true}, is_repeated);
  const Datasets& data = workload.data;
  const std::unique_ptr<PredictionFormat> format = data.spec.fields.has_field_targets
                                                       ? make_hdf5_format(data.spec, *data.held_out, data.sources)
                                                       : make_csv_format(data.spec, config.output.all_probabilities);
  std::unique_ptr<PredictionsFile> file;
  std::vector<std::string> warnings;
  world.run_and_sync_errors([&] {
    if (!folder) return;
    const comm::Activity::Scope saving = world.activity().enter_long_phase("the opening of --out");
    folder->start_predicting(format->file_name());
    file = std::make_unique<PredictionsFile>(*folder, format->file_name());
    warnings = format->start(*file);
  });
  print_workload(progress, runtime, config, workload);
  point_to_best_weights(world, progress, config.model.init);
  for (const std::string& warning : warnings) progress.warn(warning);

  const RunTotals totals = predict_all(runtime, config, workload, global_batch, progress, *format, file.get());
  const std::int64_t samples = workload.data.held_out->size() - totals.skipped_samples;
  Outcome outcome{.global_batch = global_batch, .totals = totals};
  JsonRecord summary = summarize(runtime, config, workload.data, outcome);
  std::erase_if(summary, [](const auto& field) { return field.first.find("test_") != std::string::npos; });
  summary.emplace_back("samples", samples);
  world.run_and_sync_errors([&] {
    if (!folder) return;
    const comm::Activity::Scope saving = world.activity().enter_long_phase("the save");
    warn_if_any(progress, file->commit());
    if (!is_repeated) warn_if_any(progress, folder->finish(summary));
    progress.print(fmt::format(
        "saved the predictions for {} samples in {}{}", samples, folder->path_of(format->file_name()).string(),
        totals.skipped_samples > 0 ? fmt::format("; {} corrupt ones have empty rows", totals.skipped_samples) : ""));
  });
  return status_done;
}

}  // namespace ringfuse::launch
