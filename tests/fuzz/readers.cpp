#include <fstream>

#include <ringfuse/core/data/datasets/classes.hpp>
#include <ringfuse/core/data/datasets/image_shape.hpp>
#include <ringfuse/core/data/datasets/regression_dataset.hpp>
#include <ringfuse/core/data/datasets/token_dataset.hpp>
#include <ringfuse/core/data/datasets/value_scale.hpp>
#include <ringfuse/core/data/formats/time_units.hpp>
#include <ringfuse/core/image/orientation.hpp>
#include <ringfuse/core/io/hdf5_filters.hpp>
#include <ringfuse/core/io/safetensors.hpp>

#include "fuzz/readers.hpp"

namespace ringfuse::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;
using File = std::pair<const char*, std::string_view>;

constexpr File two_images{"train-images-idx3-ubyte", "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\1ab"sv};
constexpr File two_labels{"train-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\2\0\1"sv};

fs::path folder_with(const fs::path& folder, std::initializer_list<File> files) {
  for (const auto& [name, contents] : files) {
    fs::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << contents;
  }
  return folder;
}

void read_some(const data::Dataset& dataset) {
  const data::SampleLayout layout = dataset.layout();
  std::vector<std::byte> input(layout.input_bytes());
  std::vector<std::int32_t> labels(element_count(layout.labels));
  data::Scratch scratch;
  for (const std::int64_t sample : data::evenly_spaced(dataset.size(), 3))
    dataset.read(sample, 0, input, labels, scratch);
}

void read_images(const data::DataOptions& options, const data::ImageOptions& requested = {},
                 const data::InputSpec& weights = {}) {
  data::RankGroup group;
  data::OpenContext context(group, options, data::Modality::images, weights);
  data::StoredSplits stored = data::open_stored_splits(context, /*needs_training=*/true);
  if (context.task != data::Task::regression) data::resolve_classes(stored, {}, options.is_for_training);
  data::ImageTransform transform = data::choose_shape(context, stored, requested, {"mlp", {8, 8}});
  data::choose_scale(context, stored, requested, transform);
  if (stored.held_out) read_some(*data::make_image_dataset(*stored.held_out, transform));
  transform.random = Random(1);
  read_some(*data::make_image_dataset(stored.first(), transform));
  if (stored.first().target_count == 0) return;
  const data::TargetSummary summary = data::summarize_targets(group, stored.first());
  const data::TargetSpec spec = data::standardize_targets(context, summary);
  data::check_targets(context, stored.first(), summary, spec, {.is_trained_on = true});
  read_some(*data::make_regression_dataset(data::make_image_dataset(stored.first(), transform),
                                           stored.first().read_targets, spec, summary));
}

void read_images(const fs::path& folder, const data::ImageOptions& requested = {}) {
  read_images(data::DataOptions{.path = folder}, requested);
}

/// With weights that predict "y" from the columns `inputs`, which the training table had behind it.
void read_unlabelled(const fs::path& folder, const std::vector<std::string>& inputs) {
  data::ColumnSpec columns{.features = inputs, .count = std::ssize(inputs), .label = "y", .target_places = {0}};
  columns.width = columns.count + 1;
  for (std::int32_t place = 1; place < columns.width; ++place) columns.feature_places.push_back(place);
  read_images({.path = folder, .is_for_training = false, .is_for_prediction = true}, {},
              {.source = data::InputSpec::Source::current, .columns = columns, .targets = {{"y"}, {0.0}, {1.0}}});
}

void read_tokens(const fs::path& folder) {
  data::RankGroup group;
  const data::DataOptions options{.path = folder};
  data::OpenContext context(group, options, data::Modality::tokens);
  if (const data::TokenSplits splits = data::open_tokens(context, 2, 50257); splits.training)
    read_some(*splits.training);
}

/// The HDF5 library parses the rest of such a file. ringfuse decodes the chunks itself.
void read_chunk(const fs::path& path) {
  using Filter = io::Hdf5Filter;
  io::Hdf5Dataset dataset{.name = "u", .type = {io::ElementType::Kind::real, 4}, .chunk = {4, 16}};
  dataset.filters = {{Filter::shuffle}, {Filter::lzf}, {Filter::deflate}, {Filter::fletcher32}};
  const io::FileRange stored = io::open_file_range(path);
  for (std::uint32_t skipped = 0; skipped < 16; ++skipped) io::decode_chunk(dataset, stored, skipped);
}

void read_name(const std::string& name) {
  const data::Entry entry{name, data::kind_of_file(name), name.substr(name.size() / 2)};
  data::split_role_of(entry);
  data::content_hint_of(entry);
  data::name_template(name);
  data::sort_key(name);
  data::expand_braces(name);
}

void run_reader(char reader, std::string_view input, const fs::path& folder) {
  const auto with = [&](std::initializer_list<File> files) {
    return folder_with(folder / std::string(1, reader), files);
  };
  switch (reader) {
    case 'a':  // An IDX file or a .npy file.
      return read_images(with({{two_images.first, input}, two_labels}));
    case 'b':
      return read_images(with({{"data_batch_1.bin", input}}));
    case 'c':
      return read_images(with({{"train.csv", input}}));
    case 'd':
      return static_cast<void>(data::parse_time_units(std::string(input), "standard"));
    case 'e':
      return static_cast<void>(image::orientation_in(input));
    case 'f':
      return read_chunk(with({{"chunk", input}}) / "chunk");
    case 'h':
      return read_images(with({{"train.csv", "id,a,b,label\n1,2,3,x\n2,4,5,y\n"}, {"test.csv", input}}));
    case 'i':
      return read_images(with({{"train/a/1.jpg", input}}), {image::Size{9, 7}, {}, {true, 1, true}});
    case 'l':
      return read_images(with({two_images, {two_labels.first, input}}));
    case 'n':
      return read_name(std::string(input));
    case 'o':
      return read_unlabelled(with({{"new.csv", input}}), {"a"});
    case 'p':
      return read_unlabelled(with({{"new.csv", input}}), {"a", "b"});
    case 'r':
      return read_images(data::DataOptions{.path = with({{"train.csv", input}}), .target_columns = {"a", "last"}});
    case 's':
      return read_images(with({{"train.tar", input}}));
    case 't':
      return read_tokens(with({{"train.bin", input}}));
    case 'w':
      return static_cast<void>(io::SafetensorsFile(with({{"weights", input}}) / "weights"));
    case 'z':
      return read_images(with({{"all.npz", input}}));
    default:
      throw InputError("no such reader");
  }
}

}  // namespace

bool try_reader(std::string_view input, const fs::path& folder) {
  try {
    if (input.empty()) return false;
    run_reader(input[0], input.substr(1), folder);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace ringfuse::testing
