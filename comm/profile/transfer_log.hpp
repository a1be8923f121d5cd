#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include <ringfuse/comm/profile/measurement.hpp>

namespace ringfuse::comm {

/// When some steps submitted their collectives, and when they waited for each. A prediction replays such a step.
///
/// A call is noted when the host makes it, but gets its time once the device has come that far. The times leave out
/// the waits for communication, so they hold for any network.
class TransferLog {
 public:
  /// A submission or a wait that has no time yet.
  struct Note {
    std::size_t entry = 0;
    bool is_wait = false;
  };

  /// `key` stands for the collective until it is waited for.
  Note submit(const void* key, std::int64_t step, Transfer transfer);

  /// Notes the first wait for a collective. A null key stands for all that have had none.
  std::vector<Note> wait_for(const void* key);

  void set_time(const Note& note, double seconds);
  void set_start(std::int64_t step, double seconds) { starts_.emplace(step, seconds); }

  /// The collectives of the step of median length.
  std::vector<Transfer> typical_step() const;

 private:
  std::vector<std::pair<std::int64_t, Transfer>> entries_;  ///< Each with its step.
  std::map<const void*, std::size_t> unawaited_;
  std::map<std::int64_t, double> starts_;
};

}  // namespace ringfuse::comm
