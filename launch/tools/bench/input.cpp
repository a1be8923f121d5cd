#include <ctime>
#include <limits>

#include <fmt/format.h>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/cli/data_flags.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/setup/data_report.hpp>
#include <ringfuse/launch/setup/rank_group.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>
#include <ringfuse/launch/train/summary.hpp>

namespace ringfuse::launch {
namespace {

struct Pace {
  double samples = 0;
  double seconds = 0;
  double core_seconds = 0;
};

double core_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

Pace drain(data::Loader& loader, Device& device, double seconds, comm::Activity& activity) {
  SkippedSamples skipped;
  const auto take = [&] {
    activity.enter("the input");
    const data::Batch batch = loader.next();
    skipped.add(batch);
    return static_cast<double>(batch.size());
  };
  for (int warm_up = 0; warm_up < 3; ++warm_up) take();
  Pace pace{.core_seconds = -core_seconds()};
  const Stopwatch stopwatch;
  for (int step = 0; step < 3 || stopwatch.seconds() < seconds; ++step) pace.samples += take();
  device.compute_stream().synchronize();
  pace.seconds = stopwatch.seconds();
  pace.core_seconds += core_seconds();
  return pace;
}

}  // namespace

ExitStatus bench_input(comm::World& world, const Options& options) {
  Bench bench(world, options);
  world.require_same(data_settings(options));
  OpenData opened;
  const Stopwatch context;
  with_rank_group(world, options.data, [&](data::RankGroup& group) {
    opened =
        open_data(group, Job::bench_input, options, {}, options.sequence_length.value_or(options.model->recipe.length));
  });
  const double opening_seconds = context.seconds();
  bench.say_unless_json(bench.describe());
  Progress progress(options.bench.json ? ProgressStyle::none : ProgressStyle::plain, world.rank());
  introduce_data(progress, options, opened);

  const data::Sampler sampler{opened.training->size(), options.global_batch_on(world.size()),
                              options.random_for(SeedUse::sample_order), world.rank(), world.size()};
  Pace own;
  world.together([&] {
    data::Loader loader(*opened.training, sampler, {0, std::numeric_limits<std::int64_t>::max()}, bench.device(),
                        options.image_type(), bench.reading());
    own = drain(loader, bench.device(), options.bench.seconds, world.activity());
  });
  double samples_per_s = 0;
  Pace all;
  for (const Pace& pace : world.all_gather(own)) {
    samples_per_s += pace.samples / pace.seconds;
    all.samples += pace.samples;
    all.core_seconds += pace.core_seconds;
  }
  const double memory = largest_peak_rss_mib(world);
  bench.report(
      {{"format", opened.format},
       {"samples", opened.training->size()},
       {"workers", std::int64_t{bench.reading().workers}},
       {"samples_per_s", samples_per_s},
       {"samples_per_core_s", all.samples / all.core_seconds},
       {"opening_s", opening_seconds},
       {"peak_rss_mib", memory}},
      fmt::format("{:.0f} samples/s with --workers {}; {:.0f} for each busy core; opened in {:.2f} s; {:.0f} MiB",
                  samples_per_s, bench.reading().workers, all.samples / all.core_seconds, opening_seconds, memory));
  return status_done;
}

}  // namespace ringfuse::launch
