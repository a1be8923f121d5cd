#include <algorithm>

#include <ringfuse/models/decoder.hpp>

namespace ringfuse::models {
namespace {

class UncachedDecoder final : public Decoder {
 public:
  UncachedDecoder(Model& model, std::int64_t capacity, std::int64_t trained_length)
      : model_(model),
        trained_length_(trained_length),
        sequence_(Tensor::zeros(model.device(), {std::max(capacity, trained_length)}, DType::int32)) {}

  Tensor feed(const Tensor& tokens) override {
    sequence_.view(length_, tokens.shape()).copy_from(tokens);
    length_ += tokens.size();
    const Tensor logits = model_.forward(sequence_.view(0, {1, std::max(length_, trained_length_)}), {}).value();
    const std::int64_t vocabulary = logits.shape().back();
    return logits.view((length_ - 1) * vocabulary, {1, vocabulary});
  }

 private:
  Model& model_;
  std::int64_t trained_length_;
  Tensor sequence_;
  std::int64_t length_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> make_decoder(Model& model, std::int64_t capacity, std::int64_t trained_length) {
  if (const auto* caching = dynamic_cast<const CachingModel*>(&model)) return caching->make_decoder(capacity);
  return std::make_unique<UncachedDecoder>(model, capacity, trained_length);
}

}  // namespace ringfuse::models
