#include <cmath>
#include <sstream>

#include "support/answers.hpp"

namespace ringfuse::testing {
namespace {

constexpr std::int64_t samples = 18;

double noise(std::size_t seed, std::size_t index) {
  std::uint32_t x = static_cast<std::uint32_t>(index + (seed << 20U)) * 0x9E3779B1U;
  x = (x ^ (x >> 15U)) * 0x85EBCA77U;
  return ((x ^ (x >> 13U)) >> 8U) / 0x1p23 - 1;
}

std::string bytes_of(std::int64_t count, int lowest, int values) {
  std::string bytes;
  for (std::int64_t i = 0; i < count; ++i)
    bytes += static_cast<char>(lowest + static_cast<int>((noise(1, i) + 1) * values / 2));
  return bytes;
}

Array initial_values(std::size_t index, const std::string& name, const Shape& shape) {
  Array array(shape);
  const bool is_near_one = name.ends_with("weight") || name.ends_with("running_var");
  const double bound = std::sqrt(3 * static_cast<double>(shape[0]) / static_cast<double>(array.size()));
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double value = noise(index + 10, i);
    array[i] = static_cast<float>(shape.size() > 1 ? value * bound : is_near_one ? 1 + value / 4 : value / 8);
  }
  return array;
}

void write_images(const fs::path& folder) {
  std::string labels;
  for (int sample = 0; sample < samples; ++sample) labels += static_cast<char>(sample % 4);
  for (const std::string part : {"train", "t10k"}) {
    write_file(folder / (part + "-images-idx3-ubyte"),
               idx_bytes({samples, 40, 40, 3}, bytes_of(samples * 40 * 40 * 3, 0, 256)));
    write_file(folder / (part + "-labels-idx1-ubyte"), idx_bytes({samples}, labels));
  }
}

double field_in(const std::string& text, const std::string& field) {
  const std::size_t start = text.find('"' + field + "\":");
  if (start == std::string::npos) throw std::runtime_error("no " + field + " in " + text);
  return std::stod(text.substr(start + field.size() + 3));
}

}  // namespace

Answer::Answer(const std::string& name, const Scratch& folder) {
  const char* moved = std::getenv("RINGFUSE_TEST_ANSWERS");  // The GPU check's bundle sets it.
  const fs::path answers = moved != nullptr ? moved : RINGFUSE_SOURCE_DIR "/tests/answers";
  const Words lines = lines_of(read_file(answers / (name + ".txt")));
  flags_ = lines.at(0);
  for (const std::string& loss : words(lines.at(1))) losses_.push_back(std::stod(loss));
  for (std::size_t index = 2; index < lines.size(); ++index) {
    std::istringstream line(lines[index]);
    Change& change = changes_.emplace_back();
    line >> change.tensor >> change.norm >> change.along_noise;
    Shape shape;
    for (std::int64_t side = 0; line >> side;) shape.push_back(side);
    start_[change.tensor] = initial_values(index - 2, change.tensor, shape);
  }
  write_weights(folder / "start", start_);
  if (name.starts_with("resnet")) {
    write_images(folder / "samples");
  } else {
    write_file(folder / "samples", bytes_of(422, 'a', 26));  // The training split is 90%: 18 samples of 21 tokens.
  }
}

Words Answer::arguments(const std::string& more) const {
  return words(
      "train --data samples --init start --global-batch 8 --epochs 1 --no-shuffle --schedule constant --warmup-steps 0 "
      "--clip-norm 0 --amp fp32 --log-every 1 " +
      flags_ + " " + more);
}

double Answer::loss_error(const fs::path& out) const {
  const std::vector<double> found = logged(out, "loss");
  double error = found.size() == losses_.size() ? 0 : INFINITY;
  for (std::size_t step = 0; step < found.size(); ++step)
    error = std::max(error, std::abs(found[step] / losses_.at(step) - 1));
  return error;
}

::testing::AssertionResult Answer::has_the_weights_of(const fs::path& out, double tolerance) const {
  const reference::Weights found = read_weights(out / "model.safetensors");
  for (const auto& [tensor, norm, along_noise] : changes_) {
    const Array& before = start_.at(tensor);
    const Array& after = found.at(tensor);
    double found_along = 0;
    for (std::int64_t i = 0; i < before.size(); ++i) found_along += (after[i] - before[i]) * noise(2, i);
    const double storage = norm > 0 ? 2e-7 * distance(before, Array(before.shape)) : 0;  // Rounding to fp32.
    const double error = std::max(std::abs(distance(before, after) - norm), std::abs(found_along - along_noise));
    if (after.shape == before.shape && error <= tolerance * norm + storage) continue;
    return ::testing::AssertionFailure() << tensor << " is off by " << error << ", and should have moved by " << norm;
  }
  return ::testing::AssertionSuccess();
}

std::vector<double> logged(const fs::path& out, const std::string& field) {
  std::vector<double> values;
  for (const std::string& line : lines_of(read_file(out / "metrics.jsonl"))) values.push_back(field_in(line, field));
  return values;
}

double summarized(const fs::path& out, const std::string& field) {
  return field_in(read_file(out / "summary.json"), field);
}

}  // namespace ringfuse::testing
