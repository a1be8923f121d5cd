#pragma once

#include <cstdint>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>

namespace ringfuse::launch {

/// Counts the corrupt samples that this rank leaves out, and names the first few.
class SkippedSamples {
 public:
  void add(const data::Batch& batch);
  std::int64_t count() const { return count_; }

 private:
  std::int64_t count_ = 0;
};

/// Collective. Takes the samples that any rank has left out off the batch's global counts.
void recount(comm::Engine& engine, data::Batch& batch);

}  // namespace ringfuse::launch
