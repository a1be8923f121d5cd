#include <algorithm>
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
                         const comm::Settings& settings, std::int64_t checkpoint_bytes)
    : folder_(folder),
      progress_(progress),
      path_(folder.path_of(best_weights_name)),
      metadata_(std::move(metadata)),
      checkpoint_bytes_(checkpoint_bytes) {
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

void BestWeights::offer(Score score, std::vector<io::TensorToSave> tensors, bool may_wait) {
  if (score.loss >= lowest_.loss) return;
  lowest_ = score;
  waiting_ = std::move(tensors);
  may_wait_ = may_wait;
  may_wait ? flush_if_cheap() : flush();
  if (!may_wait) waiting_.clear();
  for (io::TensorToSave& tensor : waiting_) {
    if (tensor.values) tensor.values = [copy = tensor.values()] { return copy; };
  }
}

void BestWeights::flush_if_cheap() {
  constexpr double largest_share_of_time = 0.02;
  if (seconds_per_write_ <= largest_share_of_time * since_write_.seconds()) flush();
}

void BestWeights::finish() {
  checkpoint_bytes_ = 0;
  flush();
}

bool BestWeights::leaves_room_for_checkpoints() const {
  if (checkpoint_bytes_ == 0) return true;
  std::int64_t bytes = checkpoint_bytes_ * std::max<std::int64_t>(0, 2 - std::ssize(folder_.checkpoints().steps()));
  for (const io::TensorToSave& tensor : waiting_) bytes += element_count(tensor.shape) * size_of(DType::fp32);
  return bytes <= io::free_bytes(path_.parent_path());
}

void BestWeights::warn_once(std::string_view cause) {
  if (std::exchange(has_warned_, true)) return;
  progress_.warn(fmt::format("{}. {}", cause,
                             may_wait_ ? "The best weights wait in memory, and are lost if the job stops first"
                                       : "The best weights of this step are not saved"));
}

void BestWeights::flush() {
  if (waiting_.empty()) return;
  const Stopwatch stopwatch;
  metadata_[best_step_key] = fmt::to_string(lowest_.step);
  metadata_[best_loss_key] = fmt::to_string(lowest_.loss);
  try {
    folder_.require_lock();
    if (!leaves_room_for_checkpoints())
      return warn_once(fmt::format("{} would leave no room for two checkpoints", path_.string()));
    folder_.save_model_files();
    io::write_safetensors(path_, waiting_, metadata_, [this](const std::filesystem::path& /*written*/) {
      folder_.require_lock();
      if (has_contents(path_) && score_in_file().step == 0) progress_.warn(rename_existing(path_, path_));
    });
    saved_ = lowest_;
    waiting_.clear();
    has_warned_ = false;
  } catch (const io::StorageError& error) {
    warn_once(error.cause());
  }
  seconds_per_write_ = stopwatch.seconds();
  since_write_ = {};
}

}  // namespace ringfuse::launch
