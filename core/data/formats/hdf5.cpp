#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/hdf5_chunks.hpp>
#include <ringfuse/core/data/formats/hdf5_names.hpp>
#include <ringfuse/core/data/formats/variable_samples.hpp>
#include <ringfuse/core/data/formats/variable_spec.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

/// What one rank finds out about a file, for all.
struct InspectedFile {
  std::int64_t bytes = 0;
  std::int64_t samples = 0;
  bool is_netcdf = false;
  std::vector<io::Hdf5Dataset> datasets;
  std::vector<StoredVariable> variables;

  static auto fields(auto& self) {
    return std::tie(self.bytes, self.samples, self.is_netcdf, self.datasets, self.variables);
  }
};

void require_same_samples(const std::string& path, const io::Hdf5Dataset& first, const io::Hdf5Dataset& other) {
  if (other.shape.empty())
    io::reject(io::name_dataset(path, other.name),
               "is a single value. Give it one for each sample; or if the file is one sample, pass --axes without N");
  if (other.rows() != first.rows()) {
    io::reject(
        path,
        fmt::format("has {} samples in {} of {}, but {} in {} of {}. Give all of them the samples as their first axis",
                    first.rows(), io::quoted(first.name), to_string(first.shape), other.rows(), io::quoted(other.name),
                    to_string(other.shape)));
  }
  if (other.dimensions[0].empty() ||
      std::count(first.dimensions.begin() + 1, first.dimensions.end(), other.dimensions[0]) == 0 ||
      other.dimensions[0] == first.dimensions[0])
    return;
  io::reject(path, fmt::format("has {} along {}, but {} along {}. Give all of them the samples as their first axis",
                               io::quoted(first.name), io::quoted(first.dimensions[0]), io::quoted(other.name),
                               io::quoted(other.dimensions[0])));
}

InspectedFile inspect(const OpenContext& context, const Entry& entry, const DatasetNames& names, bool is_one_sample) {
  const std::string path = context.path_of(entry);
  const std::unique_ptr<io::Hdf5Reader> file = io::open_hdf5(path);
  InspectedFile found{io::status_of(path).size};
  const auto add = [&](const std::string& name, std::string_view flag) {
    const io::Hdf5Dataset& dataset = found.datasets.emplace_back(find_dataset(*file, path, entry, name, flag));
    io::require_readable(path, dataset);
    if (!is_one_sample) require_same_samples(path, found.datasets[0], dataset);
    const int skipped = is_one_sample ? 0 : 1;
    found.variables.push_back({name,
                               {dataset.shape.begin() + skipped, dataset.shape.end()},
                               {dataset.dimensions.begin() + skipped, dataset.dimensions.end()},
                               dataset.text("units"),
                               encoding_of(dataset, io::name_dataset(path, dataset.name))});
  };
  for (const std::string& name : names.inputs) add(name, "--inputs");
  for (const std::string& name : names.targets) add(name, "--targets");
  found.samples = is_one_sample ? 1 : found.datasets[0].rows();
  found.is_netcdf = found.datasets[0].is_netcdf;
  return found;
}

/// Collective. Each rank opens a share of the files.
std::vector<InspectedFile> inspect_all(OpenContext& context, const Split& split, const DatasetNames& names,
                                       bool is_one_sample) {
  RankGroup& group = context.group;
  const Range share = even_part({0, std::ssize(split.files)}, group.size(), group.rank());
  std::vector<InspectedFile> own;
  for (std::int64_t each = share.begin; each < share.end(); ++each)
    own.push_back(inspect(context, split.files[each], names, is_one_sample));
  std::vector<InspectedFile> all;
  for (const std::string& bytes : group.gather(io::encode(own))) {
    for (InspectedFile& each : io::decode<std::vector<InspectedFile>>(bytes)) all.push_back(std::move(each));
  }
  return all;
}

}  // namespace

Samples open_hdf5_files(OpenContext& context, const Split& split, bool is_training_split) {
  const DataOptions& options = context.options;
  const bool is_one_sample =
      options.axes.empty() ? known_variables(context).has_file_per_sample : options.axes.find('N') == std::string::npos;
  const DatasetNames names = context.group.from_rank_0([&] { return choose_datasets(context, split.files[0]); });
  std::vector<InspectedFile> inspected = inspect_all(context, split, names, is_one_sample);

  VariableFiles stored{inspected[0].is_netcdf ? "NetCDF-4" : "HDF5", {}, std::ssize(names.inputs), is_one_sample};
  std::vector<io::Hdf5Set::Member> members;
  context.sources.clear();
  for (std::size_t each = 0; each < inspected.size(); ++each) {
    const Entry& entry = split.files[each];
    const std::string path = context.path_of(entry);
    InspectedFile& file = inspected[each];
    if (options.is_for_prediction) {
      const auto first = std::ranges::max_element(std::span(file.datasets), {},
                                                  [](const io::Hdf5Dataset& one) { return one.shape.size(); });
      context.sources.push_back({path, first->name});
    }
    stored.files.push_back(
        {entry.member.empty() ? path : path + ":" + entry.member, file.samples, std::move(file.variables)});
    members.push_back({path, file.bytes, std::move(file.datasets)});
  }
  const RowOrder order = is_one_sample                                  ? RowOrder::whole_files
                         : is_training_split && options.is_for_training ? RowOrder::shuffled
                                                                        : RowOrder::sequential;
  const Hdf5Rows rows = open_hdf5_rows(context, std::move(members), order);
  const auto rows_of = [is_one_sample](const io::Hdf5Dataset& dataset, Range samples) {
    return is_one_sample ? Range{0, dataset.rows()} : samples;
  };
  stored.read = [rows, rows_of](std::size_t file, std::size_t variable, Range samples, std::span<std::byte> out) {
    rows.read(file, variable, rows_of(rows.files->member(file).datasets[variable], samples), out);
  };
  stored.read_texts = [set = rows.files, rows_of](std::size_t file, std::size_t variable, Range samples) {
    const io::Hdf5Dataset& dataset = set->member(file).datasets[variable];
    return set->reader(file)->read_texts(dataset, rows_of(dataset, samples));
  };
  Samples samples = make_variable_samples(context, std::move(stored));
  if (!is_one_sample) return samples;
  const std::string only_name = std::filesystem::path(options.path).filename();
  samples.file_name = [files = split.files, only_name](std::int64_t sample) {
    return files[sample].path.empty() ? only_name : files[sample].path;
  };
  return samples;
}

}  // namespace ringfuse::data
