#pragma once

#include <string>
#include <vector>

namespace ringfuse::launch {

/// A file that belongs beside the weights in a Hugging Face folder, such as config.json or tokenizer.json.
struct ModelFile {
  std::string name;
  std::string contents;
};

using ModelFiles = std::vector<ModelFile>;

}  // namespace ringfuse::launch
