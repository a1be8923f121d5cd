#include <ringfuse/core/data/formats/formats.hpp>

namespace ringfuse::data {

std::optional<Samples> open_split(OpenContext& context, const Split& part, bool is_training_part) {
  // There is no default, so that the compiler asks for the case of a new kind.
  switch (part.kind()) {
    case FileKind::array:
      return open_arrays(context, part);
    case FileKind::binary:
      return open_cifar(context, part);
    case FileKind::table:
      return open_tables(context, part);
    case FileKind::folder:
      return open_class_folders(context, part, is_training_part);
    case FileKind::shard:
    case FileKind::pipe:
      return open_shards(context, part);
    case FileKind::archive:  // Discovery lists the arrays in it instead.
    case FileKind::image:
    case FileKind::other_image:
    case FileKind::text:
    case FileKind::other:
      break;
  }
  refuse_unknown(context.request.path, Modality::images);
}

}  // namespace ringfuse::data
