#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/optim/parameter_store.hpp>

namespace ringfuse::optim {

/// Compares checksums of the ranks' weights, which should have the same bits.
class ReplicaCheck {
 public:
  ReplicaCheck(comm::Engine& engine, std::vector<Replica> replicas);
  ~ReplicaCheck();

  /// Queues the checksums of the weights as they are after this step.
  void start(std::int64_t step);

  /// Collective; does nothing unless a check was started. Throws a JobError that names a rank and a tensor whose
  /// weights differ from the majority's.
  void finish();

 private:
  std::vector<std::uint64_t> tensor_checksums() const;
  [[noreturn]] void throw_drift_error(std::int64_t step, std::uint64_t own, const std::vector<std::uint64_t>& tensors);

  comm::Engine& engine_;
  std::vector<Replica> replicas_;
  std::vector<Range> segments_of_replica_;
  std::vector<std::pair<std::string, Range>> segments_of_tensor_;
  Tensor segments_;
  Tensor sums_;
  std::shared_ptr<void> copy_;
  std::unique_ptr<Event> arrived_;
  int serial_;
  std::int64_t started_ = 0;
  std::int64_t finished_ = 0;
};

}  // namespace ringfuse::optim
