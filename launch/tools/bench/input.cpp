#include <ctime>
#include <limits>

#include <fmt/format.h>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/setup/data_description.hpp>
#include <ringfuse/launch/setup/rank_group.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>
#include <ringfuse/launch/tools/bench/commands.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>
#include <ringfuse/launch/train/summary.hpp>

namespace ringfuse::launch {
namespace {

/// What one rank loaded, in how much wall time and CPU time.
struct LoaderTiming {
  double samples = 0;
  double seconds = 0;
  double cpu_seconds = 0;
};

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

LoaderTiming time_loader(data::Loader& loader, Device& device, double seconds, comm::Activity& activity) {
  SkippedSamples skipped;
  const auto next_batch = [&] {
    activity.enter("the input");
    const data::Batch batch = loader.next();
    skipped.add(batch);
    return static_cast<double>(batch.size());
  };
  for (int warm_up = 0; warm_up < 3; ++warm_up) next_batch();
  LoaderTiming timing{.cpu_seconds = -cpu_seconds()};
  const Stopwatch stopwatch;
  for (int step = 0; step < 3 || stopwatch.seconds() < seconds; ++step) timing.samples += next_batch();
  device.compute_stream().synchronize();
  timing.seconds = stopwatch.seconds();
  timing.cpu_seconds += cpu_seconds();
  return timing;
}

}  // namespace

ExitStatus bench_input(comm::World& world, const RunConfig& config, const BenchConfig& options) {
  Runtime runtime(world, config);
  runtime.start_engine();
  Bench bench(runtime, options.json);
  const models::ModelKind& model = *config.model.kind;
  world.require_same(data_settings(config.data, model.name));
  Datasets opened;
  const Stopwatch opening;
  with_rank_group(world, config.data.files.path, [&](data::RankGroup& group) {
    opened = open_data(
        group, config.data,
        {model, config.precision.input_type(), config.data.sequence_length.value_or(model.recipe.length), config.seed},
        {});
  });
  const double opening_seconds = opening.seconds();
  bench.print_unless_json(bench.describe());
  Progress progress(options.json ? ProgressStyle::none : ProgressStyle::plain, world.rank());
  print_data(progress, config.data.files.path, opened);

  const data::Sampler sampler{opened.training->size(), config.loop.global_batch_on(world.size(), model.recipe),
                              config.seed.generator(Seed::Use::sample_order), world.rank(), world.size()};
  LoaderTiming own;
  world.run_and_sync_errors([&] {
    data::Loader loader(*opened.training, sampler, {0, std::numeric_limits<std::int64_t>::max()}, bench.device(),
                        config.precision.input_type(), runtime.read_options());
    own = time_loader(loader, bench.device(), options.seconds, world.activity());
  });
  double samples_per_s = 0;
  LoaderTiming all;
  for (const LoaderTiming& timing : world.all_gather(own)) {
    samples_per_s += timing.samples / timing.seconds;
    all.samples += timing.samples;
    all.cpu_seconds += timing.cpu_seconds;
  }
  const double memory = largest_peak_rss_mib(world);
  bench.report(
      {{"format", opened.format},
       {"samples", opened.training->size()},
       {"workers", std::int64_t{runtime.read_options().workers}},
       {"samples_per_s", samples_per_s},
       {"samples_per_core_s", all.samples / all.cpu_seconds},
       {"opening_s", opening_seconds},
       {"peak_rss_mib", memory}},
      fmt::format(
          "{:.0f} samples/s with --workers {}; {:.0f} per busy core; opened in {:.2f} s; peak memory {:.0f} MiB",
          samples_per_s, runtime.read_options().workers, all.samples / all.cpu_seconds, opening_seconds, memory));
  return status_done;
}

}  // namespace ringfuse::launch
