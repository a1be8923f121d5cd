#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/record.hpp>
#include <ringfuse/launch/setup/runtime.hpp>

namespace ringfuse::launch {

struct Timing {
  double median = 0;  ///< In seconds, of the slowest rank in each repeat.
  double least = 0;
  std::int64_t repeats = 0;
};

/// Times work on all ranks, and prints the results of a benchmark.
class Bench {
 public:
  /// The runtime outlives it, and its engine has been started. The methods are collective.
  Bench(Runtime& runtime, bool prints_json);

  Device& device() const { return engine_.device(); }
  comm::Engine& engine() { return engine_; }

  /// Times `run` to its end on the device, `seconds` in all but at least three times. The ranks meet before each.
  Timing time(double seconds, const std::function<void()>& run);

  /// As in "2 ranks on 1 node, device cpu, over shared memory".
  std::string describe() const;

  /// Prints the record, with the fields that all have, if JSON was asked for; else the line.
  void report(Record record, const std::string& line);
  void say_unless_json(const std::string& line);

 private:
  comm::World& world_;
  comm::Engine& engine_;
  bool prints_json_;
  Progress progress_;
};

}  // namespace ringfuse::launch
