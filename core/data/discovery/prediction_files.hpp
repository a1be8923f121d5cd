#pragma once

#include <functional>

#include <ringfuse/core/data/discovery/split_files.hpp>

// The rules for finding files that only prediction needs, since its images have no class folders.

namespace ringfuse::data {

/// Whether the entries are images, folders, and files that describe the images: tables, and files with an image's name.
/// Those are data instead if the model `takes_rows`.
bool has_only_images(const Entries& entries, bool takes_rows);

/// Whether images and folders are one collection, and not the splits of a data set.
bool are_undivided_images(const Entries& entries);

/// Whether a file is a JPEG or a PNG, whatever its name.
bool starts_as_image(const std::filesystem::path& file);

/// Names the entries that `predicted` has no part of, other than labels; empty if there are none. `key_of` gives an
/// entry's absolute path with a slash, and then its member.
std::string name_left_out(const Entries& entries, const Split& predicted,
                          const std::function<std::string(const Entry&)>& key_of);

}  // namespace ringfuse::data
