#include <algorithm>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/hdf5_chunks.hpp>
#include <ringfuse/core/data/formats/hdf5_names.hpp>
#include <ringfuse/core/data/formats/hdf5_sample_axis.hpp>
#include <ringfuse/core/data/formats/variable_samples.hpp>
#include <ringfuse/core/data/formats/variable_spec.hpp>
#include <ringfuse/core/io/folder.hpp>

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

InspectedFile inspect(const OpenContext& context, const Entry& entry, const DatasetNames& names, bool is_one_sample) {
  const std::string path = context.path_of(entry);
  const std::unique_ptr<io::Hdf5Reader> file = io::open_hdf5(path);
  InspectedFile found{io::status_of(path).size, is_one_sample ? 1 : 0};
  std::vector<std::string> all = names.inputs;
  all.insert(all.end(), names.targets.begin(), names.targets.end());
  for (const std::string& name : all) {
    const char* flag = found.datasets.size() < names.inputs.size() ? "--inputs" : "--targets";
    io::require_readable(path, found.datasets.emplace_back(find_dataset(*file, path, entry, name, flag)));
  }
  const std::vector<bool> has_sample_axis =
      is_one_sample ? std::vector<bool>(all.size())
                    : find_sample_axes(path, found.datasets, names.inputs.size(), known_variables(context).inputs);
  std::vector<VariableSpec> known = known_variables(context).inputs;
  std::ranges::copy(known_variables(context).targets, std::back_inserter(known));
  for (std::size_t each = 0; each < all.size(); ++each) {
    if (!has_sample_axis[each]) continue;
    if (context.options.axes.empty()) require_samples_first(path, found.datasets[each], known);
    found.samples = std::max(found.samples, found.datasets[each].rows());
  }
  for (std::size_t each = 0; each < all.size(); ++each) {
    const io::Hdf5Dataset& dataset = found.datasets[each];
    const int skipped = has_sample_axis[each] ? 1 : 0;
    found.variables.push_back({all[each],
                               {dataset.shape.begin() + skipped, dataset.shape.end()},
                               {dataset.dimensions.begin() + skipped, dataset.dimensions.end()},
                               dataset.text("units"),
                               encoding_of(dataset, io::name_dataset(path, dataset.name)),
                               has_sample_axis[each],
                               has_sample_axis[each] ? found.samples - dataset.rows() : 0});
  }
  found.is_netcdf = found.datasets[0].is_netcdf;
  return found;
}

/// The dataset with the most coordinates to give.
const std::string& source_of_coordinates(const InspectedFile& file) {
  const auto richest = std::ranges::max_element(file.variables, {}, [](const StoredVariable& each) {
    return std::pair(each.has_sample_axis, each.shape.size());
  });
  return file.datasets[richest - file.variables.begin()].name;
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
  std::vector<std::vector<bool>> has_sample_axis(inspected.size());
  context.sources.clear();
  for (std::size_t each = 0; each < inspected.size(); ++each) {
    const Entry& entry = split.files[each];
    const std::string path = context.path_of(entry);
    InspectedFile& file = inspected[each];
    if (options.is_for_prediction) context.sources.push_back({path, source_of_coordinates(file), file.samples});
    for (const StoredVariable& variable : file.variables) has_sample_axis[each].push_back(variable.has_sample_axis);
    stored.files.push_back(
        {entry.member.empty() ? path : path + ":" + entry.member, file.samples, std::move(file.variables)});
    members.push_back({path, file.bytes, std::move(file.datasets)});
  }
  const RowOrder order = is_one_sample                                  ? RowOrder::whole_files
                         : is_training_split && options.is_for_training ? RowOrder::shuffled
                                                                        : RowOrder::sequential;
  const Hdf5Rows rows = open_hdf5_rows(context, std::move(members), order);
  const auto rows_of = [set = rows.files, has_sample_axis](std::size_t file, std::size_t variable, Range samples) {
    return has_sample_axis[file][variable] ? samples : Range{0, set->member(file).datasets[variable].rows()};
  };
  stored.read = [rows, rows_of](std::size_t file, std::size_t variable, Range samples, std::span<std::byte> out) {
    rows.read(file, variable, rows_of(file, variable, samples), out);
  };
  stored.read_texts = [set = rows.files, rows_of](std::size_t file, std::size_t variable, Range samples) {
    return set->reader(file)->read_texts(set->member(file).datasets[variable], rows_of(file, variable, samples));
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
