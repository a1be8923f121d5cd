#include <algorithm>
#include <bit>
#include <utility>

#include <ringfuse/core/data/datasets/regression_dataset.hpp>
#include <ringfuse/core/io/fingerprint.hpp>

namespace ringfuse::data {
namespace {

class RegressionDataset final : public Dataset {
 public:
  RegressionDataset(std::unique_ptr<Dataset> inputs, TargetReader read_targets, TargetSpec spec, TargetSummary summary)
      : read_targets_(std::move(read_targets)),
        inputs_(std::move(inputs)),
        spec_(std::move(spec)),
        missing_(std::move(summary.missing)),
        targets_fingerprint_(std::move(summary.fingerprint)) {}

  std::int64_t size() const override { return inputs_->size(); }

  SampleLayout layout() const override {
    SampleLayout layout = inputs_->layout();
    layout.labels = {spec_.count()};
    layout.label_type = DType::fp32;
    layout.has_missing_targets = !missing_.empty();
    return layout;
  }

  void read(std::int64_t index, std::int64_t epoch, std::span<std::byte> input, std::span<std::int32_t> labels,
            Scratch& scratch) const override {
    inputs_->read(index, epoch, input, labels.first(1), scratch);
    if (!read_targets_) return static_cast<void>(std::ranges::fill(labels, 0));
    TargetBuffer buffer;
    const std::span<const double> values = read_targets_(index, buffer);
    for (std::size_t target = 0; target < values.size(); ++target) {
      const double standardized = (values[target] - spec_.mean[target]) / spec_.deviation[target];
      labels[target] = std::bit_cast<std::int32_t>(static_cast<float>(standardized));
    }
  }

  std::int64_t missing_targets(std::int64_t index) const override { return missing_.empty() ? 0 : missing_[index]; }
  std::string name_of(std::int64_t index) const override { return inputs_->name_of(index); }

  std::int64_t samples_per_task() const override {
    return std::min(inputs_->samples_per_task(), divide_up(16 << 10, spec_.count()));
  }

  std::string fingerprint() const override {
    const std::string both = inputs_->fingerprint() + targets_fingerprint_;
    return io::Fingerprint().add(std::as_bytes(std::span(both))).text();
  }

  std::optional<std::uint64_t> files_fingerprint_term(int rank, int ranks) const override {
    return inputs_->files_fingerprint_term(rank, ranks);
  }

 private:
  TargetReader read_targets_;
  std::unique_ptr<Dataset> inputs_;
  TargetSpec spec_;
  std::vector<std::int32_t> missing_;
  std::string targets_fingerprint_;
};

}  // namespace

std::unique_ptr<Dataset> make_regression_dataset(std::unique_ptr<Dataset> inputs, TargetReader read_targets,
                                                 TargetSpec spec, TargetSummary summary) {
  return std::make_unique<RegressionDataset>(std::move(inputs), std::move(read_targets), std::move(spec),
                                             std::move(summary));
}

}  // namespace ringfuse::data
