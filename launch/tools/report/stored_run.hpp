#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/tools/report/run_logs.hpp>

// What the --out of a run holds. A number that is null or absent is NaN.

namespace ringfuse::launch {

/// From evaluation.json, for classification.
struct StoredConfusion {
  struct Cell {
    std::int64_t actual = 0;
    std::int64_t predicted = 0;
    std::int64_t count = 0;
  };

  /// Its number, if it has no name.
  std::string name_of(std::int64_t label) const;

  std::int64_t classes = 0;
  std::vector<std::string> names;
  std::vector<Cell> cells;
};

/// From evaluation.json, for regression. All is in the data's units.
struct StoredTarget {
  std::string name;
  double count = NAN;
  double rmse = NAN;
  double mae = NAN;
  double r2 = NAN;
  std::vector<double> actual{};  ///< A subset of the samples, or none.
  std::vector<double> predicted{};
};

struct StoredRun {
  /// Both are of summary.json. The text is empty if it is absent.
  double number(const std::string& field) const;
  std::string text(const std::string& field) const;

  /// Empty if it is absent.
  std::string setting(std::string_view name) const;

  bool is_evaluation() const { return setting("command") == "eval"; }

  /// A Trainer has no data set, and writes no summary when it ends.
  bool is_from_trainer() const { return !is_evaluation() && setting("training data") == "none"; }

  bool is_language_model() const { return !setting("--seq-len").empty(); }
  bool is_regression() const { return !result.rmse.empty() || !targets.empty(); }

  /// A program's own data, which the setting "data" describes, is taken as it is.
  bool has_standardised_targets() const { return is_regression() && setting("data").empty(); }

  /// Of either log; 0 if they are empty.
  double last_logged_step() const;

  comm::Settings settings;
  double diverged_after = NAN;
  bool is_finished = false;  ///< It has a summary.
  bool is_locked = false;    ///< A job is running in it, or was killed.
  std::map<std::string, double> summary_numbers;
  std::map<std::string, std::string> summary_texts;
  StoredLog training;
  StoredLog validation;
  LoggedStep result;  ///< The final evaluation, or else the latest validation.
  LoggedStep best;    ///< The validation with the lowest loss.
  std::optional<StoredConfusion> confusion;
  std::vector<StoredTarget> targets;
  bool are_targets_fields = false;
  std::optional<Measurement> measurement;
};

/// Throws InputError if a JSON file is damaged or is from a newer release, and for the --out of `predict`.
StoredRun read_stored_run(const std::filesystem::path& folder);

}  // namespace ringfuse::launch
