#include <algorithm>
#include <utility>

#include <ringfuse/core/image/orientation.hpp>

namespace ringfuse::image {
namespace {

class OrientedDecoder final : public Decoder {
 public:
  OrientedDecoder(std::unique_ptr<Decoder> stored, int orientation)
      : stored_(std::move(stored)),
        swaps_axes_(orientation >= 5),
        mirrors_rows_(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7),
        mirrors_columns_(orientation == 2 || orientation == 3 || orientation >= 7) {}

  Size size() const override { return turned(stored_->size()); }
  bool is_stored_grey() const override { return stored_->is_stored_grey(); }
  bool has_16_bits() const override { return stored_->has_16_bits(); }
  int largest_shrink() const override { return stored_->largest_shrink(); }

  Picture<std::uint8_t> decode(Box wanted, int channels, int shrink, std::vector<std::uint8_t>& buffer) override {
    const Size whole{divide_up(stored_->size().height, shrink), divide_up(stored_->size().width, shrink)};
    std::vector<std::uint8_t> stored_buffer;
    return turn(stored_->decode(box_of(whole), channels, shrink, stored_buffer), whole, wanted, buffer);
  }

  Picture<std::uint16_t> decode_16_bits(int channels, std::vector<std::uint8_t>& buffer) override {
    std::vector<std::uint8_t> stored_buffer;
    return turn(stored_->decode_16_bits(channels, stored_buffer), stored_->size(), box_of(size()), buffer);
  }

 private:
  template <class Value>
  Picture<Value> turn(const Picture<Value>& stored, Size whole, Box wanted, std::vector<std::uint8_t>& buffer) const {
    buffer.resize(wanted.rows.size * wanted.columns.size * stored.channels * sizeof(Value));
    auto* const values = reinterpret_cast<Value*>(buffer.data());
    Value* out = values;
    for (std::int64_t row = wanted.rows.begin; row < wanted.rows.end(); ++row) {
      for (std::int64_t column = wanted.columns.begin; column < wanted.columns.end(); ++column) {
        const auto [y, x] = turned({row, column});
        out =
            std::copy_n(stored.at(mirrors_rows_ ? whole.height - 1 - y : y, mirrors_columns_ ? whole.width - 1 - x : x),
                        stored.channels, out);
      }
    }
    return {values, wanted, stored.channels};
  }

  Size turned(Size size) const { return swaps_axes_ ? Size{size.width, size.height} : size; }

  std::unique_ptr<Decoder> stored_;
  bool swaps_axes_;
  bool mirrors_rows_;  ///< Both refer to the stored image's axes.
  bool mirrors_columns_;
};

}  // namespace

int orientation_in(std::string_view exif) {
  const bool is_big_endian = exif.starts_with("MM");
  if (!is_big_endian && !exif.starts_with("II")) return 1;
  const auto number_at = [&](std::uint64_t at, std::uint64_t bytes) {
    std::uint64_t number = 0;
    for (std::uint64_t index = 0; index < bytes && at + bytes <= exif.size(); ++index)
      number = number << 8U | static_cast<std::uint8_t>(exif[at + (is_big_endian ? index : bytes - 1 - index)]);
    return number;
  };
  constexpr std::uint64_t orientation_tag = 0x0112;
  constexpr std::uint64_t entry_bytes = 12;
  const std::uint64_t directory = number_at(4, 4);
  const std::uint64_t end = std::min<std::uint64_t>(directory + 2 + entry_bytes * number_at(directory, 2), exif.size());
  for (std::uint64_t entry = directory + 2; entry < end; entry += entry_bytes) {
    const std::uint64_t value = number_at(entry + 8, 2);
    if (number_at(entry, 2) == orientation_tag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

std::unique_ptr<Decoder> upright(std::unique_ptr<Decoder> stored, int orientation) {
  if (orientation == 1) return stored;
  return std::make_unique<OrientedDecoder>(std::move(stored), orientation);
}

}  // namespace ringfuse::image
