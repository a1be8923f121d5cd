#include <filesystem>

#include <fmt/format.h>

#include <ringfuse/core/data/idx_dataset.hpp>
#include <ringfuse/core/data/synthetic.hpp>
#include <ringfuse/core/data/tokens.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/launch/data_choice.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t synthetic_samples = 65536;

struct ImageParts {
  std::unique_ptr<data::ImageDataset> training;
  std::unique_ptr<data::ImageDataset> held_out;
};

ImageParts make_synthetic_images(Job job, const Options& options, std::int64_t classes) {
  const models::ImageSize& usual = options.model->usual.image;
  const auto make = [&](std::int64_t size, SeedUse use) {
    return data::make_synthetic(size, {usual.height, usual.width, usual.channels}, classes, options.random_for(use));
  };
  return {job == Job::train ? make(synthetic_samples, SeedUse::synthetic_training) : nullptr,
          make(options.model->synthetic_held_out, SeedUse::synthetic_held_out)};
}

ImageParts read_images(Job job, const std::string& folder) {
  ImageParts parts;
  if (job == Job::train) parts.training = data::open_idx(folder, data::Part::training);
  if (job == Job::eval || parts.training) parts.held_out = data::open_idx(folder, data::Part::held_out);
  if (!(job == Job::train ? parts.training : parts.held_out)) {
    throw InputError(
        fmt::format("{0} has no {1}-images-idx3-ubyte and {1}-labels-idx1-ubyte, plain or .gz. Name the "
                    "folder that holds them",
                    folder, job == Job::train ? "train" : "t10k"));
  }
  if (parts.training && parts.held_out && parts.training->image_shape() != parts.held_out->image_shape()) {
    throw InputError(
        fmt::format("in {}, train-images-idx3-ubyte has images of {} but t10k-images-idx3-ubyte of {}. Use "
                    "files of one data set",
                    folder, to_string(parts.training->image_shape()), to_string(parts.held_out->image_shape())));
  }
  return parts;
}

OpenData open_images(Job job, const Options& options, std::optional<ClassCount> classes) {
  const bool is_synthetic = options.data == "synthetic";
  if (is_synthetic && !classes) classes = {options.model->usual.classes, "the model"};
  ImageParts parts =
      is_synthetic ? make_synthetic_images(job, options, classes->count) : read_images(job, options.data);
  if (!classes) classes = {count_classes(*parts.training), "the training labels (see --classes)"};
  for (const data::ImageDataset* part : {parts.training.get(), parts.held_out.get()}) {
    if (part != nullptr) check_labels(*part, classes->count, classes->origin);
  }
  const Shape shape = (parts.training ? parts.training : parts.held_out)->image_shape();
  return {std::move(parts.training),
          std::move(parts.held_out),
          {shape[0], shape[1], shape[2]},
          classes->count,
          fmt::format("images of {}x{}x{} in {} classes", shape[2], shape[0], shape[1], classes->count)};
}

data::TokenParts read_text(Job job, const Options& options, const std::optional<ClassCount>& stated,
                           std::int64_t length) {
  data::TokenParts parts = data::open_text(options.data, length);
  if (stated && stated->count != data::byte_vocabulary) {
    throw InputError(
        fmt::format("{} is text, whose tokens are its 256 byte values, but the vocabulary of {} has {}. That needs "
                    "token files: encode the text with the "
                    "model's tokenizer into train.bin and val.bin, as nanoGPT does, and name their folder",
                    options.data, stated->origin, stated->count));
  }
  if (job == Job::train ? parts.training : parts.held_out) return parts;
  throw InputError(fmt::format(
      "{} is too short: its {} must have more than the {} bytes of --seq-len. Use more text, or lower that",
      options.data, job == Job::train ? "first nine tenths, which train," : "last tenth, which is held out,", length));
}

data::TokenParts read_token_files(Job job, const std::string& folder, std::int64_t length, std::int64_t vocabulary) {
  data::TokenParts parts = data::open_token_files(folder, length, vocabulary);
  if (job == Job::train ? parts.training : parts.held_out) return parts;
  throw InputError(
      fmt::format("{} has no {} with more than the {} tokens of --seq-len. A language model needs a text file, or a "
                  "folder of 16-bit token files",
                  folder, job == Job::train ? "train.bin" : "val.bin", length));
}

OpenData open_tokens(Job job, const Options& options, const std::optional<ClassCount>& stated, std::int64_t length) {
  std::int64_t vocabulary = stated ? stated->count : options.model->usual.classes;
  data::TokenParts parts;
  if (std::error_code unknown; options.data == "synthetic") {
    const auto make = [&](std::int64_t size, SeedUse use) {
      return data::make_synthetic_tokens(size, length, vocabulary, options.random_for(use));
    };
    parts = {make(synthetic_samples, SeedUse::synthetic_training),
             make(options.model->synthetic_held_out, SeedUse::synthetic_held_out)};
  } else if (fs::is_directory(options.data, unknown)) {
    parts = read_token_files(job, options.data, length, vocabulary);
  } else {
    parts = read_text(job, options, stated, length);
    vocabulary = data::byte_vocabulary;
  }
  if (job == Job::eval) parts.training.reset();
  return {std::move(parts.training),
          std::move(parts.held_out),
          {},
          vocabulary,
          fmt::format("samples of {} tokens, from a vocabulary of {}", length, vocabulary)};
}

}  // namespace

OpenData open_data(Job job, const Options& options, const std::optional<ClassCount>& stated, std::int64_t length) {
  return options.model->reads_tokens() ? open_tokens(job, options, stated, length) : open_images(job, options, stated);
}

}  // namespace ringfuse::launch
