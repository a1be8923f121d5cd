#pragma once

#include <cmath>
#include <span>
#include <string>

#include <ringfuse/core/data/options.hpp>

// Whether labels are classes or targets, when neither a flag nor the weights say it.

namespace ringfuse::data {

/// How a table's or an array's labels were found.
enum class LabelOrigin : std::uint8_t {
  guessed,  ///< By a column's place, or by a name that suits only classes.
  named,    ///< By a name such as "target" or "y_train", or by --label-column.
  targets   ///< By --targets.
};

/// Looks at some samples' labels. Those that it does not see cannot change the task: one that does not fit is refused
/// when it is read.
class TaskEvidence {
 public:
  static constexpr std::int64_t enough_rows = 1000;

  /// A row of numbers, with NaN for a missing one.
  void add(std::span<const double> row);
  void add_word() { ++words_; }
  bool is_enough() const { return rows_ + words_ >= enough_rows; }

  /// Throws InputError if the labels could be either. `where` is a file, and `what` the labels within it.
  Task decide(std::int64_t columns, LabelOrigin origin, const std::string& where, const std::string& what) const;

 private:
  std::int64_t rows_ = 0;
  std::int64_t words_ = 0;
  std::int64_t probability_rows_ = 0;  ///< One-hot rows, and others that add up to 1.
  std::int64_t fractions_ = 0;
  double last_fraction_ = NAN;
  bool do_fractions_vary_ = false;
  bool are_binary_ = true;
};

}  // namespace ringfuse::data
