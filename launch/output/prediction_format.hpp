#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/launch/output/predictions_file.hpp>

namespace ringfuse::launch {

/// Any rank turns a sample's outputs into a row of bytes. Rank 0 writes all rows, in the data's order.
class PredictionFormat {
 public:
  virtual ~PredictionFormat() = default;

  virtual const char* file_name() const = 0;

  /// About how large a row is.
  virtual std::int64_t row_bytes() const = 0;

  /// The outputs must be finite.
  virtual void append_row(std::string& rows, std::string_view sample, std::span<const float> outputs) const = 0;
  virtual void append_empty_row(std::string& rows, std::string_view sample) const = 0;

  /// Writes all that is not a row, and returns warnings.
  virtual std::vector<std::string> start(PredictionsFile& file) = 0;
  virtual void write(PredictionsFile& file, std::string_view rows) = 0;
};

}  // namespace ringfuse::launch
