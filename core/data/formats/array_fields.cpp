#include <fmt/format.h>

#include <ringfuse/core/data/formats/array_file.hpp>
#include <ringfuse/core/data/formats/formats.hpp>
#include <ringfuse/core/data/formats/variable_samples.hpp>

namespace ringfuse::data {
namespace {

/// An array's name says little, so the flag's or the weights' name comes first.
std::string name_for_array(const std::vector<std::string>& stated, const std::vector<VariableSpec>& known,
                           const char* usual) {
  if (stated.size() > 1)
    throw InputError(
        "NumPy files give one array of inputs and one of targets. Give each one name, or use an HDF5 file");
  return !stated.empty() ? stated[0] : known.size() == 1 ? known[0].name : usual;
}

io::FileRange add_array(OpenContext& context, const Entry& entry, std::string name, VariableFile& file) {
  ArrayFile array(context, entry);
  const io::ArrayHeader& header = array.header();
  if (header.shape.empty() || header.type.is_text() || (header.is_fortran_order && header.shape.size() > 2))
    io::reject(array.name(),
               "cannot be read as fields, which are numbers in C order. Save it with numpy.ascontiguousarray");
  if (file.variables.empty()) file = {array.name(), header.shape[0]};
  if (header.shape[0] != file.samples) {
    io::reject(file.name, fmt::format("has {} samples, but {} has {}. Use two files of one data set", file.samples,
                                      array.name(), header.shape[0]));
  }
  const Shape shape(header.shape.begin() + 1, header.shape.end());
  file.variables.push_back({std::move(name), shape, std::vector<std::string>(shape.size()), "", {header.type}});
  return array.slices(context.group, 0);
}

}  // namespace

Samples open_array_fields(OpenContext& context, const Split& split) {
  const DataOptions& options = context.options;
  const FieldSpec& known = context.weights_spec.fields;
  if (!options.axes.empty() && !options.axes.starts_with('N'))
    throw InputError("the first axis of a NumPy array of fields is the sample. Start --axes with N");
  VariableFiles stored{"NumPy", std::vector<VariableFile>(split.files.size()), 1};
  std::vector<std::vector<io::FileRange>> arrays(split.files.size());
  for (std::size_t each = 0; each < split.files.size(); ++each) {
    VariableFile& file = stored.files[each];
    arrays[each].push_back(
        add_array(context, split.files[each], name_for_array(options.input_columns, known.inputs, "x"), file));
    if (!options.is_for_prediction)
      arrays[each].push_back(
          add_array(context, split.labels[each], name_for_array(options.target_columns, known.targets, "y"), file));
  }
  stored.read = [arrays = std::move(arrays)](std::size_t file, std::size_t variable, Range samples,
                                             std::span<std::byte> out) {
    arrays[file][variable].read(samples.begin * (std::ssize(out) / samples.size), out);
  };
  return make_variable_samples(context, std::move(stored));
}

}  // namespace ringfuse::data
