#include <ringfuse/core/data/loader.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>

namespace ringfuse::data {

Loader::Loader(const Dataset& dataset, const Sampler& sampler, Range steps, Device& device, DType image_type)
    : dataset_(dataset),
      sampler_(sampler),
      device_(device),
      image_type_(image_type),
      end_step_(steps.end()),
      layout_(dataset.layout()),
      inputs_offset_(round_up(sampler.largest_share() * element_count(layout_.labels) * size_of(DType::int32), 256)),
      copy_stream_(device.make_side_stream()),
      next_to_fill_(steps.begin),
      next_to_take_(steps.begin) {
  const std::int64_t bytes = inputs_offset_ + sampler.largest_share() * layout_.input_bytes();
  for (Slot& slot : slots_) {
    slot = {device.staging_memory().allocate(bytes), Tensor::empty(device, {bytes}, DType::uint8), 0,
            device.make_event(), device.make_event()};
    device.compute_stream().record(*slot.taken);  // Queued work may still use the block from its earlier life.
  }
  thread_ = std::thread(&Loader::prefetch, this);
}

Loader::~Loader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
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
  const auto input_bytes = static_cast<std::size_t>(layout_.input_bytes());
  const auto label_count = static_cast<std::size_t>(element_count(layout_.labels));
  auto* input = static_cast<std::byte*>(slot.pinned.get()) + inputs_offset_;
  auto* labels = static_cast<std::int32_t*>(slot.pinned.get());
  const std::vector<std::int64_t> samples = sampler_.own_samples(step);
  for (const std::int64_t index : samples) {
    dataset_.read(index, {input, input_bytes}, {labels, label_count});
    input += input_bytes;
    labels += label_count;
  }
  slot.size = std::ssize(samples);
  copy_stream_->wait(*slot.taken);
  copy_stream_->copy(slot.arrived.data(), slot.pinned.get(), input - static_cast<std::byte*>(slot.pinned.get()),
                     Stream::Copy::to_device);
  copy_stream_->record(*slot.copied);
}

Batch Loader::next() {
  const ProfileRange range(device_, "input");
  std::unique_lock lock(mutex_);
  const std::int64_t step = next_to_take_;
  if (step == end_step_) throw Error("the loader has no steps left");
  changed_.wait(lock, [&] { return failure_ || next_to_fill_ > step; });
  if (next_to_fill_ == step) std::rethrow_exception(failure_);
  lock.unlock();

  const Slot& slot = slot_of(step);
  const auto for_each_sample = [&](Shape shape, DType type) {
    shape.insert(shape.begin(), slot.size);
    return Tensor::empty(device_, std::move(shape), type);
  };
  const bool has_images = layout_.type == DType::uint8;
  const std::int64_t global_size = sampler_.places(step).size;
  Batch batch{for_each_sample(layout_.input, has_images ? image_type_ : layout_.type),
              for_each_sample(layout_.labels, DType::int32), global_size,
              even_part({0, global_size}, sampler_.ranks, sampler_.rank).begin};
  Stream& stream = device_.compute_stream();
  stream.wait(*slot.copied);
  stream.copy(batch.labels.data(), slot.arrived.data(), batch.labels.bytes(), Stream::Copy::on_device);
  const kernels::Operand inputs = slot.arrived.operand() + inputs_offset_;
  if (has_images) {
    stream.launch(kernels::Unary<kernels::Divide>{inputs, batch.inputs.operand(), batch.inputs.size(), {255}});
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
