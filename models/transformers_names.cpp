#include <charconv>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/models/transformers_names.hpp>

namespace ringfuse::models {
namespace {

/// The number that a part of a name ends with, as in "layer3"; -1 if there is none.
int trailing_number(std::string_view part) {
  part.remove_prefix(part.find_last_not_of("0123456789") + 1);
  int number = -1;
  if (part.size() <= 6) std::from_chars(part.data(), part.data() + part.size(), number);
  return number;
}

std::string guess_torchvision_name(const std::vector<std::string>& parts) {
  const std::string& tensor = parts.back();
  if (parts[0] == "classifier") return "fc." + tensor;
  const bool is_convolution = parts.size() > 1 && parts[parts.size() - 2] == "convolution";
  const char* unit = is_convolution ? "conv" : "bn";
  if (parts.size() < 8) return fmt::format("{}1.{}", unit, tensor);
  const std::string block = fmt::format("layer{}.{}", trailing_number(parts[2]) + 1, parts[4]);
  if (parts[5] == "shortcut") return fmt::format("{}.downsample.{}.{}", block, is_convolution ? 0 : 1, tensor);
  return fmt::format("{}.{}{}.{}", block, unit, trailing_number(parts[6]) + 1, tensor);
}

}  // namespace

std::string to_transformers_resnet_name(const std::string& ours) {
  const std::vector<std::string> parts = io::split(ours, '.');
  const std::string& tensor = parts.back();
  const auto unit = [](bool is_convolution) { return is_convolution ? "convolution" : "normalization"; };
  if (parts[0] == "fc") return "classifier.1." + tensor;
  if (parts.size() < 4) return fmt::format("resnet.embedder.embedder.{}.{}", unit(parts[0] == "conv1"), tensor);
  const std::string block = fmt::format("resnet.encoder.stages.{}.layers.{}", trailing_number(parts[0]) - 1, parts[1]);
  if (parts[2] == "downsample") return fmt::format("{}.shortcut.{}.{}", block, unit(parts[3] == "0"), tensor);
  return fmt::format("{}.layer.{}.{}.{}", block, trailing_number(parts[2]) - 1, unit(parts[2].starts_with("conv")),
                     tensor);
}

std::string from_transformers_resnet_name(const std::string& theirs) {
  constexpr std::string_view base = "resnet.";
  const std::string plain = theirs.starts_with(base) ? theirs.substr(base.size()) : theirs;
  std::string ours = guess_torchvision_name(io::split(plain, '.'));
  const std::string back = to_transformers_resnet_name(ours);
  return back == plain || back == fmt::format("{}{}", base, plain) ? ours : theirs;
}

}  // namespace ringfuse::models
