#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <ringfuse/core/io/hdf5_module/description.hpp>
#include <ringfuse/core/io/hdf5_module/values.hpp>

namespace ringfuse::io::hdf5 {
namespace {

/// The library keeps a virtual dataset's sources open, with half a megabyte each, until the dataset is closed.
constexpr std::int64_t max_open_sources = 128;

/// How many rows to read at once, so that few sources are open together.
std::int64_t rows_at_once(const Call& call, hid_t dataset, std::int64_t rows) {
  const Id creation = call.own(H5Dget_create_plist(dataset));
  std::size_t sources = 0;
  if (H5Pget_layout(creation) == H5D_VIRTUAL) call.check(H5Pget_virtual_count(creation, &sources));
  return std::max<std::int64_t>(rows / (1 + static_cast<std::int64_t>(sources) / (max_open_sources / 4)), 1);
}

herr_t read_stored_chunk(hid_t dataset, const hsize_t* origin, std::uint32_t* skipped_filters, void* out,
                         [[maybe_unused]] std::size_t size) {
#if H5_VERS_MAJOR >= 2
  return H5Dread_chunk2(dataset, H5P_DEFAULT, origin, skipped_filters, out, &size);
#else
  return H5Dread_chunk(dataset, H5P_DEFAULT, origin, skipped_filters, out);
#endif
}

class Reader final : public Hdf5Reader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {
    const Call call(path_);
    file_ = call.own(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, shared().access));
  }

  ~Reader() override {
    const Call call("");
    close_datasets();
    file_ = Id();
  }

  std::vector<Hdf5Dataset> list() override {
    const Call call(path_);
    std::vector<std::string> names;
    const H5L_iterate_t note = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* found) {
      auto& all = *static_cast<std::vector<std::string>*>(found);
      all.emplace_back(name);
      return herr_t{all.size() < max_listed ? 0 : 1};
    };
    call.check(H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_INC, note, &names));
    std::vector<Hdf5Dataset> datasets;
    for (const std::string& name : names) {
      const Id object(H5Oopen(file_, name.c_str(), H5P_DEFAULT));
      if (call.succeeded<hid_t>(object) && H5Iget_type(object) == H5I_DATASET)
        datasets.push_back(describe_briefly(call, object, name));
    }
    return datasets;
  }

  std::optional<Hdf5Dataset> describe(const std::string& name) override {
    const Call call(subject(name));
    const Id dataset = open_dataset(call, file_, name);
    if (!dataset.is_valid()) return std::nullopt;
    return describe_fully(call, file_, dataset, name);
  }

  /// The library's call for a chunk's address walks the whole index. Its call for the chunk's bytes searches the
  /// index, so the driver notes where that would read.
  std::optional<Hdf5Chunk> locate(const Hdf5Dataset& dataset, const Shape& origin) override {
    const Call call(subject(dataset.name));
    const hid_t id = kept_open(call, dataset.name);
    const std::vector<hsize_t> start = to_sizes(origin);
    hsize_t size = 0;
    const std::int64_t plausible = 2 * element_count(dataset.chunk) * dataset.type.bytes + 4096;
    if (!call.succeeded(H5Dget_chunk_storage_size(id, start.data(), &size)) || size == 0 ||
        std::cmp_greater(size, plausible))
      return std::nullopt;
    Shared& state = shared();
    if (state.decoy_bytes < size) {
      state.decoy.reset(new std::byte[size]);
      state.decoy_bytes = size;
    }
    Hdf5Chunk chunk;
    const herr_t status = read_stored_chunk(id, start.data(), &chunk.skipped_filters, state.decoy.get(), size);
    chunk.stored = std::exchange(state.located, {});
    call.check(status);
    if (!chunk.stored.file) return std::nullopt;
    return chunk;
  }

  void read(const Hdf5Dataset& dataset, const Shape& origin, const Shape& sides, std::span<std::byte> out) override {
    std::ranges::fill(out, std::byte{});  // The library skips unwritten chunks if they have no fill value.
    const Call call(subject(dataset.name));
    const hid_t id = kept_open(call, dataset.name);
    const Id type = memory_type(call, call.own(H5Dget_type(id)));
    if (dataset.shape.size() != sides.size() || std::cmp_not_equal(H5Tget_size(type), dataset.type.bytes))
      throw InputError(path_ + " has changed since it was opened. Leave data alone while a job reads it");
    if (sides.empty()) return read_box(call, dataset.name, origin, sides, type, out.data());
    const bool is_split = sides[0] > 1 && dataset.chunk.empty();
    const std::int64_t step = is_split ? rows_at_once(call, id, dataset.rows()) : sides[0];
    Shape start = origin;
    Shape part = sides;
    for (std::int64_t row = 0; row < sides[0]; row += step) {
      start[0] = origin[0] + row;
      part[0] = std::min(step, sides[0] - row);
      read_box(call, dataset.name, start, part, type, out.data() + row * (std::ssize(out) / sides[0]));
    }
  }

  std::vector<std::string> read_texts(const Hdf5Dataset& dataset, Range rows) override {
    const Call call(subject(dataset.name));
    const hid_t id = kept_open(call, dataset.name);
    Shape origin(dataset.shape.size());
    Shape sides = dataset.shape;
    if (!sides.empty()) std::tie(origin[0], sides[0]) = std::tie(rows.begin, rows.size);
    return read_strings(call, call.own(H5Dget_type(id)), element_count(sides), [&](hid_t type, void* out) {
      read_box(call, dataset.name, origin, sides, type, out);
      return herr_t{0};
    });
  }

 private:
  std::string subject(const std::string& dataset) const { return fmt::format("{}: the dataset '{}'", path_, dataset); }

  hid_t kept_open(const Call& call, const std::string& name) {
    Id& dataset = datasets_[name];
    if (!dataset.is_valid()) dataset = call.own(H5Dopen2(file_, name.c_str(), H5P_DEFAULT));
    return dataset;
  }

  void close_datasets() {
    datasets_.clear();
    shared().open_sources -= std::exchange(open_sources_, 0);
  }

  /// It may close the datasets.
  void read_box(const Call& call, const std::string& name, const Shape& origin, const Shape& sides, hid_t type,
                void* out) {
    const hid_t dataset = kept_open(call, name);
    Shared& state = shared();
    const std::int64_t open_before = state.open_files;
    const Id stored = call.own(H5Dget_space(dataset));
    const Id memory = call.own(H5Screate_simple(static_cast<int>(sides.size()), to_sizes(sides).data(), nullptr));
    if (!sides.empty())
      call.check(H5Sselect_hyperslab(stored, H5S_SELECT_SET, to_sizes(origin).data(), nullptr, to_sizes(sides).data(),
                                     nullptr));
    // Checked here, since closing the dataspaces clears the library's reason.
    call.check(H5Dread(dataset, type, memory, stored, H5P_DEFAULT, out));
    open_sources_ += state.open_files - open_before;
    state.open_sources += state.open_files - open_before;
    if (state.open_sources > max_open_sources) close_datasets();
  }

  std::string path_;
  Id file_;
  std::map<std::string, Id> datasets_;
  std::int64_t open_sources_ = 0;
};

}  // namespace

std::unique_ptr<Hdf5Reader> open_reader(const std::string& path) { return std::make_unique<Reader>(path); }

}  // namespace ringfuse::io::hdf5
