#include <set>

#include <ringfuse/core/data/discovery/prediction_files.hpp>
#include <ringfuse/core/image/decoder.hpp>
#include <ringfuse/core/io/file_range.hpp>

namespace ringfuse::data {

bool has_only_images(const Entries& entries, bool takes_rows) {
  const Entries files =
      filter(entries, [](const Entry& entry) { return !is_image_or_folder(entry) || is_unpacked_array(entry); });
  if (files.empty() || takes_rows) return files.empty();
  const auto stem_of = [](const Entry& entry) {
    return std::filesystem::path(entry.path).replace_extension().string();
  };
  std::set<std::string> stems;
  for (const Entry& image : filter(entries, is_image)) stems.insert(stem_of(image));
  return std::ranges::all_of(files, [&](const Entry& file) {
    return stems.contains(stem_of(file)) || (file.kind == FileKind::table && split_role_of(file) == SplitRole::none);
  });
}

bool are_undivided_images(const Entries& entries) {
  std::set<SplitRole> roles;
  for (const Entry& folder : filter(entries, is_folder)) roles.insert(split_role_of(folder));
  if (roles.contains(SplitRole::training) && *roles.rbegin() > SplitRole::training) return false;
  return std::ranges::any_of(entries, is_image) ||
         (std::ranges::all_of(entries, is_folder) && roles.contains(SplitRole::none));
}

bool starts_as_image(const std::filesystem::path& file) {
  return link_target_type(file) == io::FileType::regular &&
         image::is_jpeg_or_png(io::open_file_range(file).text(0, 16));
}

std::string name_left_out(const Entries& entries, const Split& predicted,
                          const std::function<std::string(const Entry&)>& key_of) {
  std::set<std::string> taken;
  for (const Entry& entry : predicted.files) taken.insert(key_of(entry));
  for (const Entry& entry : predicted.labels) taken.insert(key_of(entry));
  const Entries rest = filter(entries, [&](const Entry& entry) {
    const std::string key = key_of(entry);
    const auto next = taken.lower_bound(key);
    const bool has_taken = next != taken.end() && (*next == key || (is_folder(entry) && next->starts_with(key)));
    const bool is_inside =
        next != taken.begin() && std::prev(next)->ends_with('/') && key.starts_with(*std::prev(next));
    const bool is_labels = entry.kind == FileKind::array && content_hint_of(entry) == ContentHint::labels;
    return !has_taken && !is_inside && !is_labels;
  });
  return rest.empty() ? "" : names_of(rest);
}

}  // namespace ringfuse::data
