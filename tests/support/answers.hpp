#pragma once

#include <string>
#include <vector>

#include "support/job.hpp"

namespace ringfuse::testing {

/// A short run of one PyTorch process in float64, which tests/peers/record_answers.py recorded in tests/answers. It has
/// three steps, of 8, 8 and 2 samples.
class Answer {
 public:
  /// Writes the run's samples to "samples" and its initial weights to "start", in `folder`.
  Answer(const std::string& name, const Scratch& folder);

  /// The arguments that make ringfuse repeat the run, followed by `more`.
  Words arguments(const std::string& more) const;

  /// The largest relative error of a step's loss in the output folder `out`.
  double loss_error(const fs::path& out) const;

  /// Compares how far each tensor has moved, and in which direction; the tolerance is a share of that distance. A
  /// tensor that PyTorch left alone must have kept its bits.
  ::testing::AssertionResult has_the_weights_of(const fs::path& out, double tolerance) const;

  const reference::Weights& start() const { return start_; }

 private:
  struct Change {
    std::string tensor;
    double norm = 0;
    double along_noise = 0;  ///< The dot product with a fixed random vector.
  };

  std::string flags_;
  std::vector<double> losses_;
  std::vector<Change> changes_;
  reference::Weights start_;
};

/// The value of a field in each line of a run's metrics.jsonl, or in its summary.json.
std::vector<double> logged(const fs::path& out, const std::string& field);
double summarized(const fs::path& out, const std::string& field);

}  // namespace ringfuse::testing
