#include <algorithm>
#include <deque>
#include <iostream>
#include <optional>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/parameter.hpp>

#include "core/ops/pytorch/op_table.hpp"
#include "support/devices.hpp"

// Runs the graphs of cases.py on each test device. A message, either way, is a line of JSON and then the bytes of the
// tensors that it lists.

namespace ringfuse::testing {
namespace {

DType type_named(const std::string& name) { return *std::ranges::find(all_types, name, name_of); }

class Graph {
 public:
  Graph(Device& device, std::span<const std::byte> bytes) : device_(device), rest_(bytes) {}

  /// Appends the result, and then the gradient of each input that has one, to `values`.
  Arguments run(const OpTable& table, const Arguments& request, std::vector<float>& values) {
    std::optional<Autocast> autocast;
    if (!request["autocast"].is_null()) autocast.emplace(AutocastPolicy(type_named(request["autocast"])));
    for (const Arguments& node : request["nodes"]) {
      if (!node.contains("op")) {
        nodes_.push_back(input(node));
        continue;
      }
      Inputs inputs;
      for (const Arguments& index : node["inputs"]) inputs.push_back(index.is_null() ? Variable() : nodes_.at(index));
      nodes_.push_back(table.at(node["op"])(inputs, node["arguments"]));
    }
    const Variable result = nodes_.at(request["result"]);
    nodes_.clear();
    const auto append = [&](const Tensor& tensor) { std::ranges::copy(tensor.to_floats(), back_inserter(values)); };
    append(result.value());
    if (result.tracks_gradient()) result.backward(next_tensor(request["seed"], DType::fp32));
    for (const Parameter& each : parameters_)
      append(each.has_gradient() ? each.gradient() : Tensor::zeros(device_, each.shape()));
    return {{"shape", result.shape()}, {"type", name_of(result.type())}, {"tracks", result.tracks_gradient()}};
  }

 private:
  Tensor next_tensor(const Shape& shape, DType type) {
    const auto bytes = static_cast<std::size_t>(element_count(shape) * size_of(type));
    Tensor tensor = Tensor::from_bytes(device_, shape, type, rest_.first(bytes));
    rest_ = rest_.subspan(bytes);
    return tensor;
  }

  Variable input(const Arguments& node) {
    const DType type = type_named(node["type"]);
    const Tensor value = next_tensor(node["shape"], is_floating(type) ? DType::fp32 : type);
    if (node["role"] == "constant") return Variable(value.to(type));
    const Variable& leaf = parameters_.emplace_back(value).variable();
    if (node["role"] == "parameter") return leaf.to(type);
    return Variable::result(value.to(type), {leaf}, [](Backward& pass) { pass.pass_on(0, pass.upstream()); });
  }

  Device& device_;
  std::span<const std::byte> rest_;
  std::deque<Parameter> parameters_;
  Inputs nodes_;
};

void serve() {
  OpTable table = general_ops();
  table.merge(layer_ops());
  table.merge(window_ops());
  std::map<std::string, std::unique_ptr<Device>> devices;
  for (const TestDevice& each : test_devices()) {
    if (each.skip_reason.empty()) devices[each.name] = each.make();
  }
  for (std::string line; std::getline(std::cin, line);) {
    const Arguments request = Arguments::parse(line);
    std::string bytes(request["bytes"].get<std::size_t>(), 0);
    std::cin.read(bytes.data(), std::ssize(bytes));
    Arguments answers;
    std::vector<float> values;
    for (const auto& [name, device] : devices) {
      try {
        answers[name] = Graph(*device, std::as_bytes(std::span(bytes))).run(table, request, values);
      } catch (const Error& error) {
        answers[name] = {{"error", error.what()}};
      }
    }
    std::cout << Arguments{{"answers", answers}, {"values", values.size()}} << '\n';
    std::cout.write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * 4).flush();
  }
}

}  // namespace
}  // namespace ringfuse::testing

int main() { ringfuse::testing::serve(); }  // NOLINT(bugprone-exception-escape): a failure should end the test.
