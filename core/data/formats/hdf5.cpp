#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/hdf5_names.hpp>
#include <ringfuse/core/data/formats/variable_samples.hpp>
#include <ringfuse/core/data/formats/variable_spec.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/hdf5_set.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

constexpr double bytes_per_mib = 1 << 20;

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

/// How much of the data is in chunks that must be decoded for several samples at once.
struct SharedChunks {
  double bytes = 0;
  double slab_bytes = 0;  ///< What one sample needs, in the worst file.
  double widest_bytes = 0;
  std::string path{};  ///< These two are of the largest slab.
  io::Hdf5Dataset widest{};

  void add(const io::Hdf5Set::Member& member) {
    double slabs = 0;
    for (const io::Hdf5Dataset& each : member.datasets) {
      const std::int64_t rows = io::Hdf5Set::slab_rows(each);
      if (rows <= 1 || each.filters.empty()) continue;
      const auto slab = static_cast<double>(rows * each.row_bytes());
      bytes += static_cast<double>(each.rows() * each.row_bytes());
      slabs += slab;
      if (slab > widest_bytes) std::tie(widest_bytes, path, widest) = std::tie(slab, member.path, each);
    }
    slab_bytes = std::max(slab_bytes, slabs);
  }

  std::string describe(double wanted_bytes) const {
    Shape chunk = widest.shape;
    chunk[0] = 1;
    return fmt::format(
        "{} is compressed in chunks of {}, so reading one sample unpacks {} of them. Write it with one sample in "
        "a chunk, as h5repack -l {}:CHUNK={} OLD NEW does; or pass --chunk-cache-mib {:.0f} if each rank has that "
        "memory",
        io::name_dataset(path, widest.name), to_string(widest.chunk), io::Hdf5Set::slab_rows(widest), widest.name,
        fmt::join(chunk, "x"), std::ceil(wanted_bytes / bytes_per_mib) + 1);
  }
};

/// Samples that are read in their order need only the latest slabs.
std::int64_t choose_cache_bytes(OpenContext& context, const std::vector<io::Hdf5Set::Member>& members,
                                bool is_shuffled) {
  SharedChunks shared;
  for (const io::Hdf5Set::Member& each : members) shared.add(each);
  const double limit = static_cast<double>(context.options.chunk_cache_mib) * bytes_per_mib;
  if (shared.slab_bytes > limit) throw InputError(shared.describe(is_shuffled ? shared.bytes : shared.slab_bytes));
  if (is_shuffled && shared.bytes > limit)
    context.warnings.push_back("shuffled reading will be slow. " + shared.describe(shared.bytes));
  return static_cast<std::int64_t>(is_shuffled ? limit : std::min(limit, 3 * shared.slab_bytes + 64 * bytes_per_mib));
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
  const std::int64_t cache_bytes =
      is_one_sample ? 0 : choose_cache_bytes(context, members, is_training_split && options.is_for_training);
  const auto set = std::make_shared<io::Hdf5Set>(std::move(members), cache_bytes);
  const auto rows_of = [is_one_sample](const io::Hdf5Dataset& dataset, Range samples) {
    return is_one_sample ? Range{0, dataset.rows()} : samples;
  };
  stored.read = [set, rows_of](std::size_t file, std::size_t variable, Range samples, std::span<std::byte> out) {
    set->read(file, variable, rows_of(set->member(file).datasets[variable], samples), out);
  };
  stored.read_texts = [set, rows_of](std::size_t file, std::size_t variable, Range samples) {
    const io::Hdf5Dataset& dataset = set->member(file).datasets[variable];
    return set->reader(file)->read_texts(dataset, rows_of(dataset, samples));
  };
  Samples samples = make_variable_samples(context, std::move(stored));
  if (is_one_sample) samples.file_name = [files = split.files](std::int64_t sample) { return files[sample].path; };
  return samples;
}

}  // namespace ringfuse::data
