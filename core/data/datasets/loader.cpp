#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include <ringfuse/core/data/datasets/loader.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>

namespace ringfuse::data {
namespace {

/// Repeats the channels' values for a whole image row, which gives the kernel a long loop.
Tensor for_a_row(Device& device, const std::vector<double>& channels, const Shape& image) {
  if (channels.empty()) return {};
  std::vector<float> row;
  for (std::int64_t column = 0; column < image[1]; ++column) row.insert(row.end(), channels.begin(), channels.end());
  return Tensor::from_floats(device, {std::ssize(row)}, row);
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

float share_of_known(std::int64_t missing, std::int64_t targets) {
  return missing == 0 ? 1 : static_cast<float>(static_cast<double>(targets - missing) / static_cast<double>(targets));
}

Loader::Loader(const Dataset& dataset, const Sampler& sampler, Range steps, Device& device, DType image_type,
               const ReadOptions& options)
    : dataset_(dataset),
      sampler_(sampler),
      device_(device),
      image_type_(image_type),
      end_step_(steps.end()),
      layout_(dataset.layout()),
      inputs_offset_(round_up(sampler.largest_share() * element_count(layout_.labels) * size_of(DType::int32), 256)),
      copy_stream_(device.make_side_stream()),
      means_(for_a_row(device, layout_.normalization.mean, layout_.input)),
      deviations_(for_a_row(device, layout_.normalization.deviation, layout_.input)),
      reader_(dataset, options),
      next_to_fill_(steps.begin),
      next_to_take_(steps.begin) {
  const std::int64_t bytes = inputs_offset_ + sampler.largest_share() * layout_.input_bytes();
  for (Slot& slot : slots_) {
    slot = {device.staging_memory().allocate(bytes),
            Tensor::empty(device, {bytes}, DType::uint8),
            0,
            {},
            device.make_event(),
            device.make_event()};
    device.compute_stream().record(*slot.taken);  // Queued work may still use this block of the pool.
  }
  thread_ = std::thread([this, on_start = options.on_thread_start] {
    if (on_start) on_start();
    prefetch();
  });
}

Loader::~Loader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  reader_.cancel();
  changed_.notify_all();
  thread_.join();
  for (const Slot& slot : slots_) wait_before_freeing(*slot.copied);
}

void Loader::prefetch() {
  std::unique_lock lock(mutex_);
  while (next_to_fill_ < end_step_ && !failure_) {
    changed_.wait(lock, [&] { return stopping_ || next_to_fill_ - next_to_take_ < std::ssize(slots_); });
    if (stopping_) return;
    const std::int64_t step = next_to_fill_;
    lock.unlock();
    try {
      fill(step);
      lock.lock();
      ++next_to_fill_;
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
    }
    changed_.notify_all();
  }
}

void Loader::fill(std::int64_t step) {
  Slot& slot = slot_of(step);
  slot.copied->synchronize();
  const auto start = std::chrono::steady_clock::now();
  const std::vector<std::int64_t> samples = sampler_.local_indices(step);
  slot.skipped =
      reader_.gather(samples, sampler_.epoch_of(step), static_cast<std::byte*>(slot.pinned.get()) + inputs_offset_,
                     static_cast<std::int32_t*>(slot.pinned.get()));
  slot.skipped_positions = reader_.skipped_positions();
  slot.size = std::ssize(samples) - std::ssize(slot.skipped);
  if (layout_.has_missing_targets || layout_.finds_missing_targets) count_missing_targets(step);
  slot.seconds_reading = seconds_since(start);
  copy_stream_->wait(*slot.taken);
  copy_stream_->copy(slot.arrived.data(), slot.pinned.get(), inputs_offset_ + slot.size * layout_.input_bytes(),
                     Stream::Copy::to_device);
  copy_stream_->record(*slot.copied);
}

/// Every rank counts the whole global batch, which is cheaper than a collective.
float Loader::known_fraction(std::int64_t step) const {
  const Sampler whole{sampler_.samples, sampler_.global_batch, sampler_.shuffle};
  const std::int64_t targets = whole.positions(step).size * element_count(layout_.labels);
  std::int64_t missing = 0;
  for (const std::int64_t sample : whole.local_indices(step)) missing += dataset_.missing_targets(sample);
  return share_of_known(missing, targets);
}

void Loader::count_missing_targets(std::int64_t step) {
  Slot& slot = slot_of(step);
  const auto* targets = static_cast<const float*>(slot.pinned.get());
  const std::int64_t count = slot.size * element_count(layout_.labels);
  slot.missing_targets = std::count_if(targets, targets + count, [](float x) { return std::isnan(x); });
  slot.known_fraction =
      layout_.finds_missing_targets ? share_of_known(slot.missing_targets, count) : known_fraction(step);
}

void Loader::scale(kernels::Operand arrived, const Tensor& images) const {
  arrived.type = layout_.type;
  if (layout_.normalization.mean.empty()) {
    images.stream().launch(
        kernels::Unary<kernels::Divide>{arrived, images.operand(), images.size(), {layout_.divisor}});
  } else {
    images.stream().launch(kernels::Normalize{arrived, images.operand(), images.size(), layout_.divisor,
                                              means_.data<float>(), deviations_.data<float>(), means_.size()});
  }
}

Batch Loader::next() {
  const ProfileRange range(device_, "input");
  std::unique_lock lock(mutex_);
  const std::int64_t step = next_to_take_;
  if (step == end_step_) throw Error("the loader has no steps left");
  if (next_to_fill_ == step) {
    const auto start = std::chrono::steady_clock::now();
    changed_.wait(lock, [&] { return failure_ || next_to_fill_ > step; });
    seconds_waited_ += seconds_since(start);
  }
  if (next_to_fill_ == step) std::rethrow_exception(failure_);
  lock.unlock();

  const Slot& slot = slot_of(step);
  const auto for_each_sample = [&](Shape shape, DType type) {
    shape.insert(shape.begin(), slot.size);
    return Tensor::empty(device_, std::move(shape), type);
  };
  const bool has_images = layout_.type != DType::int32;
  const std::int64_t global_size = sampler_.positions(step).size;
  Batch batch{for_each_sample(layout_.input, has_images ? image_type_ : layout_.type),
              for_each_sample(layout_.labels, layout_.label_type),
              global_size,
              even_part({0, global_size}, sampler_.ranks, sampler_.rank).begin,
              slot.skipped,
              slot.seconds_reading,
              slot.skipped_positions,
              slot.known_fraction,
              slot.missing_targets,
              layout_.finds_missing_targets && sampler_.ranks > 1};
  Stream& stream = device_.compute_stream();
  stream.wait(*slot.copied);
  stream.copy(batch.labels.data(), slot.arrived.data(), batch.labels.bytes(), Stream::Copy::on_device);
  const kernels::Operand inputs = slot.arrived.operand() + inputs_offset_;
  if (has_images) {
    scale(inputs, batch.inputs);
  } else {
    stream.copy(batch.inputs.data(), inputs.data, batch.inputs.bytes(), Stream::Copy::on_device);
  }
  stream.record(*slot.taken);

  lock.lock();
  ++next_to_take_;
  lock.unlock();
  changed_.notify_all();
  return batch;
}

}  // namespace ringfuse::data
