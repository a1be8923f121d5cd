#include <fmt/format.h>

#include <ringfuse/comm/negotiation/signature.hpp>

namespace ringfuse::comm {
namespace {

std::string describe(const Shape& shape) {
  const std::string text = to_string(shape);
  return !shape.empty() && shape[0] == Signature::any_rows ? "[any" + text.substr(text.find_first_of(",]")) : text;
}

std::vector<std::pair<std::string, std::string>> aspects_of(const Signature& signature) {
  const Arithmetic& arithmetic = signature.arithmetic;
  std::vector<std::pair<std::string, std::string>> aspects{{"collective", std::string(name_of(signature.collective))},
                                                           {"device", signature.on_gpu ? "cuda" : "cpu"},
                                                           {"type", std::string(name_of(arithmetic.type))},
                                                           {"operation", std::string(name_of(arithmetic.op))},
                                                           {"wire type", std::string(name_of(arithmetic.wire))},
                                                           {"pre-scale", fmt::to_string(arithmetic.prescale)},
                                                           {"post-scale", fmt::to_string(arithmetic.postscale)},
                                                           {"root", fmt::to_string(signature.root)},
                                                           {"tensor count", fmt::to_string(signature.shapes.size())}};
  for (std::size_t tensor = 0; tensor < signature.shapes.size(); ++tensor) {
    aspects.emplace_back(signature.shapes.size() > 1 ? fmt::format("shape of tensor {}", tensor) : "shape",
                         describe(signature.shapes[tensor]));
  }
  aspects.emplace_back("memory layout", signature.layout.empty() ? "row-major order" : signature.layout);
  aspects.emplace_back("tensor fusion", signature.travels_alone ? "fusion off" : "fusion on");
  return aspects;
}

}  // namespace

std::int64_t Signature::wire_bytes() const {
  std::int64_t count = 0;
  for (const Shape& shape : shapes) count += element_count(shape);
  return count * size_of(arithmetic.wire);
}

std::optional<Difference> first_difference(const Signature& first, const Signature& second) {
  if (first == second) return std::nullopt;
  const auto left = aspects_of(first);
  const auto right = aspects_of(second);
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (left[i] != right[i]) return Difference{left[i].first, left[i].second, right[i].second};
  }
  return std::nullopt;
}

}  // namespace ringfuse::comm
