#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include <ringfuse/core/error.hpp>

// Serialises values for messages between ranks of one build. A struct lists its members in `static auto fields(auto&
// self)`.

namespace ringfuse::io {
namespace detail {

template <class Value>
concept Plain = std::is_arithmetic_v<Value> || std::is_enum_v<Value>;

template <class Value>
concept Optional = requires(Value value) {
  value.has_value();
};

template <class Value>
concept List = requires(Value value) {
  value.resize(0);
};

template <class Value>
void write(std::string& bytes, const Value& value) {
  if constexpr (Plain<Value>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Optional<Value>) {
    write(bytes, value.has_value());
    if (value) write(bytes, *value);
  } else if constexpr (std::is_same_v<Value, std::string>) {
    write(bytes, static_cast<std::uint32_t>(value.size()));
    bytes += value;
  } else if constexpr (List<Value>) {
    write(bytes, static_cast<std::uint32_t>(value.size()));
    for (const auto& element : value) write(bytes, element);
  } else {
    std::apply([&](const auto&... fields) { (write(bytes, fields), ...); }, Value::fields(value));
  }
}

inline const char* consume(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) throw Error("a message between ranks is cut short. Run one build of ringfuse on all ranks");
  bytes.remove_prefix(count);
  return bytes.data() - count;
}

template <class Value>
void read(std::string_view& bytes, Value& value) {
  if constexpr (Plain<Value>) {
    std::memcpy(&value, consume(bytes, sizeof value), sizeof value);
  } else if constexpr (Optional<Value>) {
    if (*consume(bytes, 1) != 0) read(bytes, value.emplace(typename Value::value_type()));
  } else if constexpr (List<Value>) {
    std::uint32_t size = 0;
    read(bytes, size);
    if constexpr (std::is_same_v<Value, std::string>) {
      value.assign(consume(bytes, size), size);
    } else {
      value.resize(size);
      for (auto& element : value) read(bytes, element);
    }
  } else {
    std::apply([&](auto&... fields) { (read(bytes, fields), ...); }, Value::fields(value));
  }
}

}  // namespace detail

template <class Message>
std::string encode(const Message& message) {
  std::string bytes;
  detail::write(bytes, message);
  return bytes;
}

template <class Message>
Message decode(std::string_view bytes) {
  Message message{};
  detail::read(bytes, message);
  return message;
}

}  // namespace ringfuse::io
