#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/task.hpp>
#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

void TaskEvidence::add(std::span<const double> row) {
  if (std::ranges::all_of(row, [](double x) { return std::isnan(x); })) return;
  ++rows_;
  if (std::ranges::min(row) >= 0 && std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 1e-3)
    ++probability_rows_;
  for (const double x : row) {
    if (std::isnan(x)) continue;
    are_binary_ = are_binary_ && (x == 0 || x == 1);
    // From 2^53, a measurement is whole only because fp64 has no digits left.
    if (x == std::floor(x) && std::abs(x) < 0x1p53) continue;
    do_fractions_vary_ = do_fractions_vary_ || (fractions_ > 0 && x != last_fraction_);
    last_fraction_ = x;
    ++fractions_;
  }
}

Task TaskEvidence::decide(std::int64_t columns, LabelOrigin origin, const std::string& where,
                          const std::string& what) const {
  if (columns > 1) {
    if (rows_ == 0 || (!are_binary_ && 2 * probability_rows_ < rows_)) return Task::regression;
    if (origin != LabelOrigin::targets) return Task::classification;
    io::reject(where,
               fmt::format("has what could be one-hot classes or probabilities in {}. To predict them as numbers, pass "
                           "--task regression; to classify, give each sample one label",
                           what));
  }
  if (10 * words_ > words_ + rows_) return Task::classification;
  // A few fractions, or a single one that recurs, may be mistakes among classes.
  const bool are_measured = do_fractions_vary_ && 10 * fractions_ > rows_;
  if (are_measured && origin != LabelOrigin::guessed) return Task::regression;
  if (are_measured) {
    io::reject(where, fmt::format("has fractions in {}, which was taken for its classes. Name the columns to predict "
                                  "with --targets, or the classes with --label-column",
                                  what));
  }
  if (origin != LabelOrigin::targets) return Task::classification;
  if (rows_ == 0) return Task::regression;  // Which then says that the target has no value.
  io::reject(where, fmt::format("has {}whole numbers in {}, which could be classes or measurements. Pass --task "
                                "classification or regression",
                                fractions_ > 0 ? "mostly " : "", what));
}

}  // namespace ringfuse::data
