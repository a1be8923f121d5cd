#include <algorithm>
#include <cmath>
#include <iterator>

#include <fmt/format.h>

#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/csv_text.hpp>
#include <ringfuse/launch/output/predictions_csv.hpp>

namespace ringfuse::launch {
namespace {

std::string text_cell(std::string_view text) { return csv_text(io::as_utf8(text)); }

class CsvFormat final : public PredictionFormat {
 public:
  CsvFormat(const data::InputSpec& spec, bool all_probabilities) : spec_(spec), all_probabilities_(all_probabilities) {
    const data::TargetSpec& targets = spec.targets;
    for (std::int64_t target = 0; target < targets.count(); ++target) {
      // A target far from zero, such as a timestamp, needs digits for its mean on top of those of fp32.
      const double offset = std::log10(1 + std::abs(targets.mean[target]) / targets.deviation[target]);
      digits_.push_back(8 + static_cast<int>(std::fmin(offset, 9)));
    }
  }

  const char* file_name() const override { return predictions_name; }
  std::int64_t row_bytes() const override { return 32 + 16 * columns(); }

  void append_row(std::string& text, std::string_view sample, std::span<const float> outputs) const override {
    text += text_cell(sample);
    const auto end = std::back_inserter(text);
    const data::TargetSpec& targets = spec_.targets;
    for (std::int64_t target = 0; target < targets.count(); ++target)
      fmt::format_to(end, ",{:.{}g}", targets.mean[target] + targets.deviation[target] * outputs[target],
                     digits_[target]);
    if (targets.count() == 0) {
      const auto largest = std::ranges::max_element(outputs);
      double sum = 0;
      for (const float logit : outputs) sum += std::exp(logit - *largest);
      fmt::format_to(end, ",{},{:.6g}", text_cell(class_name(largest - outputs.begin())), 1 / sum);
      for (const float logit : outputs.first(all_probabilities_ ? outputs.size() : 0))
        fmt::format_to(end, ",{:.6g}", std::exp(logit - *largest) / sum);
    }
    text += '\n';
  }

  void append_empty_row(std::string& text, std::string_view sample) const override {
    text.append(text_cell(sample)).append(columns(), ',') += '\n';
  }

  std::vector<std::string> start(PredictionsFile& file) override {
    write(file, header());
    return {};
  }

  void write(PredictionsFile& file, std::string_view rows) override {
    file.write_at(size_, rows);
    size_ += std::ssize(rows);
  }

 private:
  /// The columns after `sample`.
  std::int64_t columns() const {
    return spec_.targets.count() > 0 ? spec_.targets.count() : 2 + (all_probabilities_ ? spec_.classes : 0);
  }

  std::string class_name(std::int64_t number) const {
    return number < std::ssize(spec_.class_names) ? spec_.class_names[number] : std::to_string(number);
  }

  std::string header() const {
    std::string text = spec_.targets.count() > 0 ? "sample" : "sample,label,probability";
    for (const std::string& name : spec_.targets.names)
      text += ',' + text_cell(name == "sample" ? "predicted_sample" : name);
    for (std::int64_t number = 0; all_probabilities_ && number < spec_.classes; ++number)
      text += ',' + text_cell("probability_" + class_name(number));
    return text + '\n';
  }

  const data::InputSpec& spec_;
  bool all_probabilities_;
  std::vector<int> digits_;  ///< For each target.
  std::int64_t size_ = 0;
};

}  // namespace

std::unique_ptr<PredictionFormat> make_csv_format(const data::InputSpec& spec, bool all_probabilities) {
  return std::make_unique<CsvFormat>(spec, all_probabilities);
}

}  // namespace ringfuse::launch
