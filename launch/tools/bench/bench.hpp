#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/setup/runtime.hpp>

namespace ringfuse::launch {

/// In seconds. Each repeat counts as long as its slowest rank took.
struct Timing {
  double median = 0;
  double min = 0;
  std::int64_t repeats = 0;
};

/// Times work on all ranks, and prints the results of a benchmark.
class Bench {
 public:
  /// `runtime` must outlive this, and have its engine started. The methods are collective.
  Bench(Runtime& runtime, bool prints_json);

  Device& device() const { return engine_.device(); }
  comm::Engine& engine() { return engine_; }

  /// Times `run` until the device is done, and repeats that for `seconds`, from 3 to 1,000 times. The ranks
  /// synchronise before each repeat.
  Timing time(double seconds, const std::function<void()>& run);

  /// As in "2 ranks on 1 node, device cpu, over shared memory".
  std::string describe() const;

  /// With --json, prints `record` and the fields that all benchmarks share. Otherwise prints `line`.
  void report(JsonRecord record, const std::string& line);
  void print_unless_json(const std::string& line);

 private:
  comm::World& world_;
  comm::Engine& engine_;
  bool prints_json_;
  Progress progress_;
};

}  // namespace ringfuse::launch
