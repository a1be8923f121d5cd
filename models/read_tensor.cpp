#include <algorithm>
#include <vector>

#include <ringfuse/models/read_tensor.hpp>

namespace ringfuse::models {
namespace {

/// NaN and infinity have all bits of the exponent set.
template <class Bits>
bool read_pieces(const io::SafetensorsSet::Tensor& stored, DType type, Bits exponent, const Tensor& to) {
  constexpr std::int64_t piece_size = 1 << 16;
  const std::int64_t offset = stored.entry().offset;
  std::vector<Bits> buffer(std::min(piece_size, to.size()));
  for (std::int64_t first = 0; first < to.size(); first += piece_size) {
    const std::span<Bits> piece = std::span(buffer).first(std::min(piece_size, to.size() - first));
    stored.file->read(offset + first * size_of(type), std::as_writable_bytes(piece));
    Bits not_finite = 0;
    for (const Bits bits : piece) not_finite |= (bits & exponent) == exponent;
    if (not_finite != 0) return false;
    const Shape shape{std::ssize(piece)};
    to.view(first, shape).copy_from(Tensor::from_bytes(to.device(), shape, type, std::as_bytes(piece)));
  }
  return true;
}

}  // namespace

bool read_if_finite(const io::SafetensorsSet::Tensor& stored, const Tensor& to) {
  const std::string& type = stored.entry().type;
  if (type == "F32") return read_pieces<std::uint32_t>(stored, DType::fp32, 0x7F800000, to);
  if (type == "F16") return read_pieces<std::uint16_t>(stored, DType::fp16, 0x7C00, to);
  return type == "BF16" && read_pieces<std::uint16_t>(stored, DType::bf16, 0x7F80, to);
}

}  // namespace ringfuse::models
