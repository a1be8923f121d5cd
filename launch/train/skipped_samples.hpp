#pragma once

#include <cstdint>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>

namespace ringfuse::launch {

/// Counts the corrupt samples that this rank skips, and names the first few.
class SkippedSamples {
 public:
  void add(const data::Batch& batch);
  std::int64_t count() const { return count_; }

 private:
  std::int64_t count_ = 0;
};

/// Collective. Corrects the batch's global size and offset for the samples that any rank has skipped.
void recount(comm::Engine& engine, data::Batch& batch);

}  // namespace ringfuse::launch
