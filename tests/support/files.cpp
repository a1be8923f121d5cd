#include <cmath>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include <zlib.h>

#include <ringfuse/core/io/safetensors.hpp>

#include "support/files.hpp"

namespace ringfuse::testing {

Scratch::Scratch() {
  std::string name = fs::temp_directory_path() / "ringfuse tést XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path write_file(const fs::path& path, const std::string& contents) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

std::string read_file(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

std::string gzip(const std::string& contents) {
  const Scratch scratch;
  gzFile file = gzopen((scratch / "packed").c_str(), "wb");
  gzwrite(file, contents.data(), static_cast<unsigned>(contents.size()));
  gzclose(file);
  return read_file(scratch / "packed");
}

std::string idx_bytes(const Shape& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const std::int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

reference::Samples write_idx_part(const fs::path& folder, const std::string& split, std::int64_t count,
                                  std::uint64_t seed) {
  std::mt19937_64 generator(seed);
  reference::Samples samples{Array({count, 1, 8, 8}), {}};
  std::string pixels;
  for (std::int64_t sample = 0; sample < count; ++sample) {
    const auto label = static_cast<std::int32_t>(sample < 4 ? sample : generator() % 4);
    samples.labels.push_back(label);
    for (int pixel = 0; pixel < 64; ++pixel) {
      const int value = static_cast<int>(generator() % 156) + (pixel / 32 * 2 + pixel % 8 / 4 == label ? 100 : 0);
      pixels += static_cast<char>(value);
      samples.inputs[sample * 64 + pixel] = value / 255.0;
    }
  }
  write_file(folder / (split + "-images-idx3-ubyte"), idx_bytes({count, 8, 8}, pixels));
  write_file(folder / (split + "-labels-idx1-ubyte"),
             idx_bytes({count}, {samples.labels.begin(), samples.labels.end()}));
  return samples;
}

reference::Weights random_weights(const std::string& model) {
  using Layers = std::map<std::string, Shape>;
  const Layers layers =
      model == "mlp"
          ? Layers{{"fc1", {1024, 64}}, {"fc2", {1024, 1024}}, {"fc3", {4, 1024}}}
          : Layers{{"conv1", {32, 1, 3, 3}}, {"conv2", {64, 32, 3, 3}}, {"fc1", {128, 256}}, {"fc2", {4, 128}}};
  reference::Weights weights;
  for (const auto& [name, shape] : layers) {
    const double bound = std::sqrt(static_cast<double>(shape[0]) / static_cast<double>(element_count(shape)));
    weights.emplace(name + ".weight", random_array(shape, weights.size(), DType::fp32, 2 * bound));
    weights.emplace(name + ".bias", random_array({shape[0]}, weights.size(), DType::fp32, bound));
  }
  return weights;
}

fs::path write_weights(const fs::path& path, const reference::Weights& weights) {
  std::vector<io::TensorToSave> tensors;
  for (const auto& [name, array] : weights) {
    tensors.push_back(
        {name, array.shape, [&values = array.values] { return std::vector<float>(values.begin(), values.end()); }});
  }
  io::write_safetensors(path, tensors, {});
  return path;
}

reference::Weights read_weights(const fs::path& path) {
  const io::SafetensorsFile file(path);
  reference::Weights weights;
  for (const auto& [name, entry] : file.entries()) {
    if (entry.type == "I64") continue;
    const std::vector<float> values = file.floats(name);
    weights[name] = {entry.shape, {values.begin(), values.end()}};
  }
  return weights;
}

}  // namespace ringfuse::testing
