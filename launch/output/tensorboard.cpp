#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <span>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/tensorboard.hpp>

// An event file is a sequence of TFRecords, each with a protobuf Event. The few field types that it needs are encoded
// here, to avoid a dependency on protobuf.

namespace ringfuse::launch {
namespace {

/// TensorBoard draws a chart for each scalar.
constexpr std::size_t max_scalars_per_field = 64;

template <class Value>
std::string little_endian(Value value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
  }
  return little_endian<std::uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string proto_field(unsigned number, std::int64_t value) { return varint(number << 3U) + varint(value); }
std::string proto_field(unsigned number, double value) { return varint(number << 3U | 1U) + little_endian(value); }
std::string proto_field(unsigned number, float value) { return varint(number << 3U | 5U) + little_endian(value); }
std::string proto_field(unsigned number, const std::string& value) {
  return varint(number << 3U | 2U) + varint(value.size()) + value;
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard reads the files in the order of their names.
std::filesystem::path new_event_path(const std::filesystem::path& folder) {
  return folder / fmt::format("events.out.tfevents.{:.6f}.ringfuse", seconds_since_1970());
}

}  // namespace

EventFile::EventFile(const std::filesystem::path& folder, std::int64_t first_step, io::LogFile::Pause pause)
    : file_(new_event_path(folder),
            [folder] {
              io::create_folders(folder);
              return 0;
            },
            {.pause = std::move(pause)}) {
  write_event(0, proto_field(3, std::string("brain.Event:2")));
  write_event(first_step, proto_field(7, proto_field(1, std::int64_t{1})));  // A SessionLog with the status START.
}

void EventFile::add(std::int64_t step, std::string_view prefix, const JsonRecord& record) {
  std::string values;
  const auto add_scalar = [&](std::string_view tag, double value) {
    values += proto_field(
        1, proto_field(1, io::as_utf8(fmt::format("{}{}", prefix, tag))) + proto_field(2, static_cast<float>(value)));
  };
  for (const auto& [name, field] : record) {
    const auto add_field = [&, &tag = name]<class Value>(const Value& value) {
      if constexpr (std::is_arithmetic_v<Value>) add_scalar(tag, static_cast<double>(value));
      if constexpr (std::is_same_v<Value, NamedNumbers>) {
        for (const auto& [key, number] : std::span(value).first(std::min(value.size(), max_scalars_per_field)))
          add_scalar(fmt::format("{}/{}", tag, key), number);
      }
    };
    if (name != "step") std::visit(add_field, field);
  }
  write_event(step, proto_field(5, values));
}

void EventFile::write_event(std::int64_t step, const std::string& contents) {
  const std::string event = proto_field(1, seconds_since_1970()) + proto_field(2, step) + contents;
  const std::string length = little_endian<std::uint64_t>(event.size());
  file_.append(length + masked_crc32c(length) + event + masked_crc32c(event));
}

}  // namespace ringfuse::launch
