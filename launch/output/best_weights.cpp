#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/output/best_weights.hpp>
#include <ringfuse/launch/output/own_file.hpp>

namespace ringfuse::launch {
namespace {

constexpr const char* best_step_key = "validation_step";
constexpr const char* best_loss_key = "validation_loss";
constexpr const char* best_run_key = "run_fingerprint";

}  // namespace

BestWeights::BestWeights(const RunFolder& folder, Progress& progress, io::Metadata metadata,
                         const comm::Settings& settings)
    : folder_(folder), progress_(progress), path_(folder.path_of(best_weights_name)), metadata_(std::move(metadata)) {
  metadata_[best_run_key] = fingerprint_of_run(settings);
  lowest_ = saved_ = score_in_file();
}

/// Nothing, unless the file is this run's.
BestWeights::Score BestWeights::score_in_file() const {
  if (io::link_status_of(path_).type != io::FileType::regular) return {};
  try {
    io::Metadata found = io::SafetensorsFile(path_).metadata();
    const double step = io::to_number(found[best_step_key]).value_or(0);
    const std::optional<double> loss = io::to_number(found[best_loss_key]);
    if (found[best_run_key] != metadata_.at(best_run_key) || !loss || step < 1 || step > 1e18) return {};
    return {static_cast<std::int64_t>(step), *loss};
  } catch (const InputError&) {
    return {};
  }
}

void BestWeights::offer(Score score, std::vector<io::TensorToSave> tensors) {
  if (score.loss >= lowest_.loss) return;
  lowest_ = score;
  waiting_ = std::move(tensors);
  flush_if_cheap();
  for (io::TensorToSave& tensor : waiting_) {
    if (tensor.values) tensor.values = [copy = tensor.values()] { return copy; };
  }
}

void BestWeights::flush_if_cheap() {
  constexpr double largest_share_of_time = 0.02;
  if (seconds_per_write_ <= largest_share_of_time * since_write_.seconds()) flush();
}

void BestWeights::flush() {
  if (waiting_.empty()) return;
  const Stopwatch stopwatch;
  metadata_[best_step_key] = fmt::to_string(lowest_.step);
  metadata_[best_loss_key] = fmt::to_string(lowest_.loss);
  try {
    folder_.require_lock();
    io::write_safetensors(path_, waiting_, metadata_, [this](const std::filesystem::path& /*written*/) {
      folder_.require_lock();
      if (has_contents(path_) && score_in_file().step == 0) progress_.warn(rename_existing(path_, path_));
    });
    saved_ = lowest_;
    waiting_.clear();
    has_warned_ = false;
  } catch (const io::StorageError& error) {
    if (!std::exchange(has_warned_, true))
      progress_.warn(fmt::format("{}. The best weights, of step {}, wait in memory until the job ends", error.cause(),
                                 lowest_.step));
  }
  seconds_per_write_ = stopwatch.seconds();
  since_write_ = {};
}

}  // namespace ringfuse::launch
