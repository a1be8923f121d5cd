#include <ringfuse/core/data/formats/formats.hpp>

namespace ringfuse::data {

std::optional<Samples> open_split(OpenContext& context, const Split& split, bool is_training_split) {
  if (split.kind() != FileKind::hdf5 && (context.maps_fields || context.weights_spec.fields.has_field_inputs)) {
    if (split.kind() == FileKind::array) return open_array_fields(context, split);
    reject_unknown_data(context.options.path, Modality::fields);
  }
  if (context.options.is_for_prediction && is_image_or_folder(split.files[0])) return open_image_files(context, split);
  // There is no default, so that the compiler asks for the case of a new kind.
  switch (split.kind()) {
    case FileKind::array:
      return open_arrays(context, split);
    case FileKind::hdf5:
      return open_hdf5_files(context, split, is_training_split);
    case FileKind::binary:
      return open_cifar(context, split);
    case FileKind::table:
      return open_tables(context, split);
    case FileKind::folder:
      return open_class_folders(context, split, is_training_split);
    case FileKind::tar:
    case FileKind::pipe:
      return open_shards(context, split);
    case FileKind::npz:  // Discovery lists the arrays in it instead.
    case FileKind::image:
    case FileKind::other_image:
    case FileKind::text:
    case FileKind::other:
      break;
  }
  reject_unknown_data(context.options.path, Modality::images);
}

}  // namespace ringfuse::data
