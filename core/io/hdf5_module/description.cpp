#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <hdf5_hl.h>

#include <ringfuse/core/io/hdf5_module/description.hpp>
#include <ringfuse/core/io/hdf5_module/values.hpp>

namespace ringfuse::io::hdf5 {
namespace {

namespace fs = std::filesystem;

std::string file_name_of(hid_t object) {
  return text_from([&](char* out, std::size_t size) { return H5Fget_name(object, out, size); });
}

/// Throws if `path` is a soft or an external link. Call it once opening the path has failed.
void reject_broken_link(const Call& call, hid_t file, const std::string& path) {
  H5L_info_t link{};
  call.check(H5Lget_info(file, path.c_str(), &link, H5P_DEFAULT));
  if (link.type != H5L_TYPE_SOFT && link.type != H5L_TYPE_EXTERNAL) return;
  std::string value(link.u.val_size, '\0');
  call.check(H5Lget_val(file, path.c_str(), value.data(), value.size(), H5P_DEFAULT));
  const char* other_file = "this file";
  const char* object = value.c_str();
  if (link.type == H5L_TYPE_EXTERNAL)
    call.check(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &other_file, &object));
  throw InputError(
      fmt::format("{} is a link to {} in {}, which is missing or cannot be read. Restore that, or mend the link",
                  call.subject(), object, other_file));
}

/// Looks where the library does: by an absolute name, in HDF5_VDS_PREFIX, beside the file, and in the working folder.
Id open_source_file(const Call& call, const fs::path& folder, fs::path name) {
  std::vector<fs::path> places;
  if (name.is_absolute()) places.push_back(std::exchange(name, name.filename()));
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");
  for (std::string_view rest = prefixes != nullptr ? prefixes : ""; !rest.empty();) {
    std::string prefix(rest.substr(0, rest.find(':')));
    rest.remove_prefix(std::min(prefix.size() + 1, rest.size()));
    if (constexpr std::string_view origin = "${ORIGIN}"; prefix.starts_with(origin))
      prefix.replace(0, origin.size(), (folder / ".").string());
    places.push_back(prefix / name);
  }
  places.insert(places.end(), {folder / name, name});
  for (const fs::path& place : places) {
    Id file(H5Fopen(place.c_str(), H5F_ACC_RDONLY, shared().access));
    if (call.succeeded<hid_t>(file)) return file;
  }
  return Id();
}

void require_sources(const Call& call, hid_t dataset, hid_t creation) {
  std::size_t count = 0;
  call.check(H5Pget_virtual_count(creation, &count));
  std::set<std::pair<std::string, std::string>> sources;
  for (std::size_t index = 0; index < count; ++index) {
    sources.emplace(
        text_from([&](char* out, std::size_t size) { return H5Pget_virtual_filename(creation, index, out, size); }),
        text_from([&](char* out, std::size_t size) { return H5Pget_virtual_dsetname(creation, index, out, size); }));
  }
  const fs::path own = file_name_of(dataset);
  for (const auto& [path, name] : sources) {
    if ((path + name).find('%') != std::string::npos) continue;  // A pattern, whose matches set the dataset's size.
    const Id file = path == "." ? call.own(H5Iget_file_id(dataset)) : open_source_file(call, own.parent_path(), path);
    if (file.is_valid() && call.succeeded<hid_t>(Id(H5Dopen2(file, name.c_str(), H5P_DEFAULT)))) continue;
    throw InputError(fmt::format(
        "{} is a virtual dataset whose source, {} in {}, is missing or cannot be read. Put that file beside it",
        call.subject(), name, path == "." ? own.string() : path));
  }
}

void describe_chunks(const Call& call, hid_t creation, Hdf5Dataset& found) {
  std::vector<hsize_t> sides(found.shape.size());
  const int axes = call.check(H5Pget_chunk(creation, static_cast<int>(sides.size()), sides.data()));
  if (axes != std::ssize(sides) || sides.empty() || std::ranges::min(sides) == 0)
    throw InputError(call.subject() + " has a damaged shape of chunks. Copy or download it again");
  found.chunk.assign(sides.begin(), sides.end());
  unsigned options = 0;
  call.check(H5Pget_chunk_opts(creation, &options));
  if (options != 0) found.needs_library = true;
  for (int index = 0; index < H5Pget_nfilters(creation); ++index) {
    std::array<char, 64> name{};
    std::array<unsigned, 1> values{};
    std::size_t value_count = values.size();
    unsigned flags = 0;
    // This fails for a filter that is not installed, unless its last argument is null.
    const int id = call.check(
        H5Pget_filter2(creation, index, &flags, &value_count, values.data(), name.size(), name.data(), nullptr));
    found.filters.push_back({id, name.data(), H5Zfilter_avail(id) > 0});
    const bool is_ours = id == Hdf5Filter::deflate || id == Hdf5Filter::fletcher32 || id == Hdf5Filter::lzf ||
                         (id == Hdf5Filter::shuffle && std::cmp_equal(values[0], found.type.bytes));
    if (!is_ours) found.needs_library = true;
  }
}

void describe_storage(const Call& call, hid_t file, hid_t dataset, Hdf5Dataset& found) {
  const Id creation = call.own(H5Dget_create_plist(dataset));
  const Id type = call.own(H5Dget_type(dataset));
  const H5D_layout_t layout = H5Pget_layout(creation);
  found.needs_library = !found.holds_numbers() || describe_type(call, type).is_converted;
  if (layout == H5D_VIRTUAL) require_sources(call, dataset, creation);
  if (layout == H5D_CHUNKED) describe_chunks(call, creation, found);
  if (layout == H5D_CONTIGUOUS && !found.needs_library && H5Dget_storage_size(dataset) > 0 &&
      H5Pget_external_count(creation) == 0 && file_name_of(dataset) == file_name_of(file))
    found.address = static_cast<std::int64_t>(H5Dget_offset(dataset));
  if (layout != H5D_CHUNKED && found.address < 0) found.needs_library = true;

  H5D_fill_value_t status{};
  call.check(H5Pfill_value_defined(creation, &status));
  double fill = 0;
  if (status == H5D_FILL_VALUE_USER_DEFINED && found.holds_numbers() &&
      H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill) >= 0)
    found.fill = fill;
}

/// A dataset that was copied from another file may refer to scales that are gone. It then has none.
void describe_dimensions(hid_t dataset, Hdf5Dataset& found) {
  for (unsigned axis = 0; axis < found.shape.size(); ++axis) {
    std::string& scale = found.scales.emplace_back(found.is_scale && axis == 0 ? found.name : "");
    const H5DS_iterate_t note = [](hid_t /*dataset*/, unsigned /*axis*/, hid_t each, void* path) {
      *static_cast<std::string*>(path) =
          text_from([&](char* out, std::size_t size) { return H5Iget_name(each, out, size); });
      return herr_t{1};
    };
    if (H5DSget_num_scales(dataset, axis) > 0) H5DSiterate_scales(dataset, axis, nullptr, note, &scale);
    std::array<char, 256> label{};
    H5DSget_label(dataset, axis, label.data(), label.size());
    std::string& name =
        found.dimensions.emplace_back(label[0] != '\0' ? label.data() : fs::path(scale).filename().string());
    std::ranges::replace(name, '/', '_');
  }
}

}  // namespace

Id open_dataset(const Call& call, hid_t file, const std::string& name) {
  Id object;
  fs::path path;
  for (const fs::path& part : fs::path(name).relative_path()) {
    path /= part;
    if (part.empty() || (object.is_valid() && H5Iget_type(object) != H5I_GROUP) ||
        call.check(H5Lexists(file, path.c_str(), H5P_DEFAULT)) == 0)
      return Id();
    object = Id(H5Oopen(file, path.c_str(), H5P_DEFAULT));
    if (call.succeeded<hid_t>(object)) continue;
    reject_broken_link(call, file, path);
    object = call.own(H5Oopen(file, path.c_str(), H5P_DEFAULT));  // Again, for the library's reason.
  }
  return object.is_valid() && H5Iget_type(object) == H5I_DATASET ? std::move(object) : Id();
}

Hdf5Dataset describe_briefly(const Call& call, hid_t dataset, const std::string& name) {
  const TypeDescription type = describe_type(call, call.own(H5Dget_type(dataset)));
  return {.name = fs::path(name).relative_path(),
          .shape = shape_of(call, call.own(H5Dget_space(dataset))),
          .type = type.type,
          .unreadable_type = type.unreadable,
          .is_scale = H5DSis_scale(dataset) > 0};
}

Hdf5Dataset describe_fully(const Call& call, hid_t file, hid_t dataset, const std::string& name) {
  Hdf5Dataset found = describe_briefly(call, dataset, name);
  describe_storage(call, file, dataset, found);
  describe_dimensions(dataset, found);
  call.check(0);  // That ignores the errors of the library, but not those of the driver.
  found.attributes = read_attributes(call, dataset);
  found.is_netcdf = call.check(H5Aexists(file, "_NCProperties")) > 0 || found.attribute("_Netcdf4Dimid") != nullptr;
  return found;
}

}  // namespace ringfuse::io::hdf5
