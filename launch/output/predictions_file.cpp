#include <algorithm>
#include <cmath>
#include <iterator>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/csv_text.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/predictions_file.hpp>

namespace ringfuse::launch {
namespace {

std::string text_cell(std::string_view text) { return csv_text(io::as_utf8(text)); }

}  // namespace

PredictionFormat::PredictionFormat(const data::InputSpec& spec, bool all_probabilities)
    : spec_(spec), all_probabilities_(all_probabilities) {
  const data::TargetSpec& targets = spec.targets;
  for (std::int64_t target = 0; target < targets.count(); ++target) {
    // A target far from zero, such as a timestamp, needs digits for its mean on top of those of fp32.
    const double offset = std::log10(1 + std::abs(targets.mean[target]) / targets.deviation[target]);
    digits_.push_back(8 + static_cast<int>(std::fmin(offset, 9)));
  }
}

std::int64_t PredictionFormat::columns() const {
  return spec_.targets.count() > 0 ? spec_.targets.count() : 2 + (all_probabilities_ ? spec_.classes : 0);
}

std::string PredictionFormat::class_name(std::int64_t number) const {
  return number < std::ssize(spec_.class_names) ? spec_.class_names[number] : std::to_string(number);
}

std::string PredictionFormat::header() const {
  std::string text = spec_.targets.count() > 0 ? "sample" : "sample,label,probability";
  for (const std::string& name : spec_.targets.names)
    text += ',' + text_cell(name == "sample" ? "predicted_sample" : name);
  for (std::int64_t number = 0; all_probabilities_ && number < spec_.classes; ++number)
    text += ',' + text_cell("probability_" + class_name(number));
  return text + '\n';
}

void PredictionFormat::append_row(std::string& text, std::string_view sample, std::span<const float> outputs) const {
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

void PredictionFormat::append_empty_row(std::string& text, std::string_view sample) const {
  text.append(text_cell(sample)).append(columns(), ',') += '\n';
}

PredictionsFile::PredictionsFile(const RunFolder& folder)
    : folder_(folder),
      partial_(io::partial_path(folder.path_of(predictions_name))),
      file_(partial_, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW) {}

PredictionsFile::~PredictionsFile() {
  if (partial_.empty()) return;
  const io::WatchedCall removing(io::Action::remove, partial_);
  unlink(partial_.c_str());
}

void PredictionsFile::append(std::string_view text) {
  io::with_retries([&] { file_.write_at(size_, text); });
  size_ += std::ssize(text);
  // One sync of a huge file would look like a call that hangs.
  if (size_ - synced_size_ < 128 << 20) return;
  file_.sync();
  synced_size_ = size_;
}

std::string PredictionsFile::commit() {
  file_.sync();
  folder_.require_lock();
  const std::filesystem::path path = folder_.path_of(predictions_name);
  const bool differs = has_contents(path) && !(io::link_status_of(path).type == io::FileType::regular &&
                                               io::have_same_contents(path, partial_));
  std::string warning = differs ? rename_existing(path, path) : "";
  io::rename_path(partial_, path);
  partial_.clear();
  io::sync_folder(path.parent_path());
  return warning;
}

}  // namespace ringfuse::launch
