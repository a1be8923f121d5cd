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

using Tree = nlohmann::ordered_json;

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

inline void encode_raw_bytes(Tree& tree, const char* name, const std::string& bytes) {
  if (io::as_utf8(bytes) != bytes) tree[hex_field_name(name)] = io::hexadecimal(bytes);
}

inline void decode_raw_bytes(const Tree& tree, const char* name, std::string& text) {
  if (!tree.contains(hex_field_name(name))) return;
  const auto digits = tree[hex_field_name(name)].get<std::string>();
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
Tree encode(const Value& value) {
  Tree tree;
  if constexpr (HasFields<Value>) {
    Value::fields(value, [&](const char* name, const auto& field) {
      tree[name] = encode(field);
      if constexpr (is_text<decltype(field)>) encode_raw_bytes(tree, name, field);
    });
  } else if constexpr (is_list<Value>) {
    tree = Tree::array();
    for (const auto& item : value) tree.push_back(encode(item));
  } else if constexpr (is_text<Value>) {
    tree = io::as_utf8(value);
  } else {
    tree = value;
  }
  return tree;
}

template <class Value>
void decode(const Tree& tree, Value& value) {
  if constexpr (HasFields<Value>) {
    Value::fields(value, [&](const char* name, auto& field) {
      if (tree.contains(name)) decode(tree[name], field);
      if constexpr (is_text<decltype(field)>) decode_raw_bytes(tree, name, field);
    });
  } else if constexpr (is_list<Value>) {
    value.clear();
    for (const Tree& item : tree.get_ref<const Tree::array_t&>()) decode(item, value.emplace_back());
  } else {
    tree.get_to(value);
  }
}

/// The text of a file: the versions, the contents and a newline.
inline std::string page(std::int64_t format_version, const Tree& contents, int indent = 2) {
  Tree whole{{"format_version", format_version}, {"ringfuse", version()}};
  whole.update(contents);
  return whole.dump(indent, ' ', false, Tree::error_handler_t::replace) + '\n';
}

/// Throws InputError if the file is malformed, is from a newer release, or fails `is_valid`.
template <class Value>
Value read(const std::string& path, std::int64_t format_version, const auto& is_valid) {
  const io::Bytes file = io::read_whole(path);
  const auto damaged = [&](std::string_view reason) {
    return InputError(
        fmt::format("{} is damaged or is not ringfuse's ({:.80}). Restore it, or move it away", path, reason));
  };
  const auto is_shallow = [&](int depth, Tree::parse_event_t /*event*/, Tree& /*parsed*/) {
    if (depth > 16) throw damaged("it is nested too deeply");
    return true;
  };
  Value value;
  try {
    const Tree tree = Tree::parse(file.text(), is_shallow);
    if (const auto found = tree.at("format_version").get<std::int64_t>(); found > format_version) {
      throw InputError(fmt::format("{} has format version {}, but this ringfuse reads {}. Use a newer release", path,
                                   found, format_version));
    }
    decode(tree, value);
  } catch (const Tree::exception& error) {
    throw damaged(error.what());
  }
  if (!is_valid(value)) throw damaged("values are missing or out of range");
  return value;
}

}  // namespace ringfuse::launch::json
