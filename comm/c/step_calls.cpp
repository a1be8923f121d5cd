#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/c/arguments.hpp>
#include <ringfuse/comm/c/context.hpp>
#include <ringfuse/comm/c/errors.hpp>

// The functions of ringfuse.h for steps.

namespace ringfuse::comm::c {
namespace {

Phase parse_phase(int phase) {
  static_assert(RINGFUSE_COMMUNICATION == static_cast<int>(Phase::exchange) &&
                RINGFUSE_OTHER == static_cast<int>(Phase::other));
  if (phase >= RINGFUSE_INPUT && phase <= RINGFUSE_OTHER) return static_cast<Phase>(phase);
  throw InputError(fmt::format("{} is not a valid phase. Use one from RINGFUSE_INPUT to RINGFUSE_OTHER", phase));
}

}  // namespace
}  // namespace ringfuse::comm::c

namespace c = ringfuse::comm::c;

int ringfuse_is_in_study(const ringfuse_engine* engine) { return engine->steps()->is_in_study() ? 1 : 0; }

ringfuse_status ringfuse_end_step(ringfuse_engine* engine, int64_t samples, int next_phase, int gpu, void* stream,
                                  int* next_step) {
  return c::catch_errors([&] {
    if (samples < 0) throw ringfuse::InputError(fmt::format("the step has {} samples. Give 0 or more", samples));
    c::required(engine, "engine").device(gpu);
    if (engine->steps()->end_step(samples, c::parse_phase(next_phase), stream)) ringfuse_abort(engine, 0);
    if (next_step != nullptr) *next_step = engine->steps()->kind_of_step();
  });
}

ringfuse_status ringfuse_enter_phase(ringfuse_engine* engine, int phase) {
  return c::catch_errors([&] { c::required(engine, "engine").steps()->enter(c::parse_phase(phase)); });
}

ringfuse_status ringfuse_describe_job(ringfuse_engine* engine, const ringfuse_job* job) {
  return c::catch_errors([&] {
    const ringfuse_job given = c::with_defaults(job);
    if (given.parameters < 0 || given.peak_gpu_bytes < 0 ||
        !(given.flops_per_sample >= 0 && given.flops_per_sample < 1e24))
      throw ringfuse::InputError("a count in the job's description is out of range. Leave it zero if it is unknown");
    const auto text = [](const char* or_null) { return or_null != nullptr ? or_null : ""; };
    c::required(engine, "engine")
        .steps()
        ->describe({text(given.model), text(given.libraries), text(given.precision), given.parameters,
                    given.flops_per_sample, given.peak_gpu_bytes, std::max(given.threads, 1)});
  });
}
