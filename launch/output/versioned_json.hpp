#pragma once

#include <charconv>
#include <cmath>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/core/version.hpp>

// JSON for structs that list their `fields`. A field that a file lacks keeps its default, so adding one needs no new
// format version. This header is heavy: include it in sources only.

namespace ringfuse::launch::json {

using Node = nlohmann::ordered_json;

template <class Value>
concept HasFields = requires(Value& value) {
  Value::fields(value, [](const char* /*name*/, auto& /*field*/) {});
};

template <class Value>
inline constexpr bool is_list = false;
template <class Item>
inline constexpr bool is_list<std::vector<Item>> = true;

// JSON text must be UTF-8, but a path need not be. Then NAME holds a readable form, and NAME_hex the exact bytes.
inline std::string hex_field_name(const char* name) { return std::string(name) + "_hex"; }

inline void encode_raw_bytes(Node& node, const char* name, const std::string& bytes) {
  if (io::as_utf8(bytes) != bytes) node[hex_field_name(name)] = io::hexadecimal(bytes);
}

inline void decode_raw_bytes(const Node& node, const char* name, std::string& text) {
  if (!node.contains(hex_field_name(name))) return;
  const auto digits = node[hex_field_name(name)].get<std::string>();
  std::string bytes;
  for (std::size_t place = 0; place + 2 <= digits.size(); place += 2) {
    unsigned char byte = 0;
    std::from_chars(digits.data() + place, digits.data() + place + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  if (io::as_utf8(bytes) == text) text = bytes;  // Otherwise someone has edited the readable form.
}

template <class Value>
inline constexpr bool is_text = std::is_same_v<std::remove_cvref_t<Value>, std::string>;

template <class Value>
Node encode(const Value& value) {
  Node node;
  if constexpr (HasFields<Value>) {
    Value::fields(value, [&](const char* name, const auto& field) {
      node[name] = encode(field);
      if constexpr (is_text<decltype(field)>) encode_raw_bytes(node, name, field);
    });
  } else if constexpr (is_list<Value>) {
    node = Node::array();
    for (const auto& item : value) node.push_back(encode(item));
  } else if constexpr (is_text<Value>) {
    node = io::as_utf8(value);
  } else {
    node = value;
  }
  return node;
}

template <class Value>
void decode(const Node& node, Value& value) {
  if constexpr (HasFields<Value>) {
    Value::fields(value, [&](const char* name, auto& field) {
      if (node.contains(name)) decode(node[name], field);
      if constexpr (is_text<decltype(field)>) decode_raw_bytes(node, name, field);
    });
  } else if constexpr (is_list<Value>) {
    value.clear();
    for (const Node& item : node.get_ref<const Node::array_t&>()) decode(item, value.emplace_back());
  } else {
    node.get_to(value);
  }
}

/// The text of a file: the versions, the contents and a newline.
inline std::string dump(std::int64_t format_version, const Node& contents, int indent = 2) {
  Node whole{{"format_version", format_version}, {"ringfuse", version()}};
  whole.update(contents);
  return whole.dump(indent, ' ', false, Node::error_handler_t::replace) + '\n';
}

/// Throws InputError if the file is malformed, is from a newer release, or fails `is_valid`.
template <class Value>
Value read(const std::string& path, std::int64_t format_version, const auto& is_valid) {
  const io::Bytes file = io::read_whole(path);
  const auto damaged = [&](std::string_view reason) {
    return InputError(
        fmt::format("{} is damaged or is not ringfuse's ({:.80}). Restore it, or move it away", path, reason));
  };
  const auto is_shallow = [&](int depth, Node::parse_event_t /*event*/, Node& /*parsed*/) {
    if (depth > 16) throw damaged("it is nested too deeply");
    return true;
  };
  Value value;
  try {
    const Node node = Node::parse(file.text(), is_shallow);
    if (const auto found = node.at("format_version").get<std::int64_t>(); found > format_version) {
      throw InputError(fmt::format("{} has format version {}, but this ringfuse reads {}. Use a newer release", path,
                                   found, format_version));
    }
    decode(node, value);
  } catch (const Node::exception& error) {
    throw damaged(error.what());
  }
  if (!is_valid(value)) throw damaged("values are missing or out of range");
  return value;
}

}  // namespace ringfuse::launch::json
