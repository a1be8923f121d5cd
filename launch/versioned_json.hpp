#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/launch/command.hpp>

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

template <class Value>
Tree encode(const Value& value) {
  Tree tree;
  if constexpr (HasFields<Value>) {
    Value::fields(value, [&](const char* name, const auto& field) { tree[name] = encode(field); });
  } else if constexpr (is_list<Value>) {
    tree = Tree::array();
    for (const auto& item : value) tree.push_back(encode(item));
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
    });
  } else if constexpr (is_list<Value>) {
    value.clear();
    for (const Tree& item : tree.get_ref<const Tree::array_t&>()) decode(item, value.emplace_back());
  } else {
    tree.get_to(value);
  }
}

/// Puts the versions first, and ends in a newline.
inline std::string page(std::int64_t format_version, const Tree& contents, int indent = 2) {
  Tree whole{{"format_version", format_version}, {"ringfuse", version()}};
  whole.update(contents);
  return whole.dump(indent, ' ', false, Tree::error_handler_t::replace) + '\n';
}

/// `is_sound` says whether what was read makes sense. Every failure is an InputError.
template <class Value>
Value read(const std::string& path, std::int64_t format_version, const auto& is_sound) {
  const io::Bytes file = io::read_whole(path);
  const auto refuse = [&](std::string_view reason) {
    return InputError(
        fmt::format("{} is damaged or is not ringfuse's ({:.80}). Restore it, or move it away", path, reason));
  };
  const auto is_shallow = [&](int depth, Tree::parse_event_t /*event*/, Tree& /*parsed*/) {
    if (depth > 16) throw refuse("it is nested too deeply");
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
    throw refuse(error.what());
  }
  if (!is_sound(value)) throw refuse("figures are missing or out of range");
  return value;
}

}  // namespace ringfuse::launch::json
