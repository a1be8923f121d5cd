#include <cstdlib>
#include <sstream>

#include <fmt/format.h>

#include <ringfuse/comm/recording/study_run.hpp>
#include <ringfuse/core/error.hpp>

namespace ringfuse::comm {

std::string StudyRun::steps_text() const { return fmt::format("{},{},{}", warmup_steps, steps, seconds); }

std::optional<StudyRun> StudyRun::from_environment() {
  const char* path = std::getenv(study_out_variable);
  if (path == nullptr || *path == '\0') return std::nullopt;
  const char* given = std::getenv(study_steps_variable);
  std::istringstream text(given != nullptr ? given : "");
  text.imbue(std::locale::classic());
  StudyRun run{.out = path};
  char comma = 0;
  text >> run.warmup_steps >> comma >> run.steps >> comma >> run.seconds;
  if (text && run.warmup_steps >= 1 && run.steps >= 0 && run.seconds >= 0) return run;
  throw InputError(fmt::format("{} is set, but not by ringfuse scale. Unset it", study_out_variable));
}

}  // namespace ringfuse::comm
