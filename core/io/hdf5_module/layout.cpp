#include <map>

#include <fmt/format.h>
#include <hdf5_hl.h>

#include <ringfuse/core/io/hdf5_module/values.hpp>

namespace ringfuse::io::hdf5 {
namespace {

/// Without times of creation, the same contents give the same bytes.
Id timeless_properties(const Call& call, hid_t kind) {
  Id properties = call.own(H5Pcreate(kind));
  call.check(H5Pset_obj_track_times(properties, false));
  return properties;
}

void create_groups_above(const Call& call, hid_t file, const std::string& name) {
  for (std::size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    const std::string group = name.substr(0, slash);
    if (call.check(H5Lexists(file, group.c_str(), H5P_DEFAULT)) == 0)
      call.own(H5Gcreate2(file, group.c_str(), H5P_DEFAULT, timeless_properties(call, H5P_GROUP_CREATE), H5P_DEFAULT));
  }
}

Id create_dataset(const Call& call, hid_t file, const Hdf5Dataset& dataset) {
  const Id creation = timeless_properties(call, H5P_DATASET_CREATE);
  const bool has_values = dataset.unreadable_type.empty();
  if (has_values) {
    call.check(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY));
    call.check(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
  }
  create_groups_above(call, file, dataset.name);
  const Id space =
      call.own(H5Screate_simple(static_cast<int>(dataset.shape.size()), to_sizes(dataset.shape).data(), nullptr));
  Id made = call.own(H5Dcreate2(file, dataset.name.c_str(), library_type(call, dataset.type), space, H5P_DEFAULT,
                                creation, H5P_DEFAULT));
  for (const Hdf5Attribute& attribute : dataset.attributes) write_attribute(call, made, attribute);
  if (dataset.is_scale) {
    const std::string name = has_values ? dataset.name : fmt::format("{}{:10}", bare_dimension_mark, dataset.shape[0]);
    call.check(H5DSset_scale(made, name.c_str()));
  }
  return made;
}

}  // namespace

Hdf5Layout lay_out(const std::vector<Hdf5Dataset>& datasets, const std::vector<Hdf5Attribute>& attributes) {
  const Call call("the new file");
  Hdf5Layout layout;
  shared().layout = &layout;
  {
    const Id file(H5Fcreate("new", H5F_ACC_TRUNC, timeless_properties(call, H5P_FILE_CREATE), shared().access));
    shared().layout = nullptr;
    call.check<hid_t>(file);
    for (const Hdf5Attribute& attribute : attributes) write_attribute(call, file, attribute);
    std::map<std::string, Id> made;
    for (const Hdf5Dataset& each : datasets) {
      const hid_t dataset = made[each.name] = create_dataset(call, file, each);
      for (unsigned axis = 0; axis < each.scales.size(); ++axis)
        call.check(H5DSattach_scale(dataset, made.at(each.scales[axis]), axis));
      layout.addresses.push_back(static_cast<std::int64_t>(H5Dget_offset(dataset)));
    }
  }
  call.check(0);  // Closing the file has written its metadata.
  return layout;
}

}  // namespace ringfuse::io::hdf5
