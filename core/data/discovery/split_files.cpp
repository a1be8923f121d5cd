#include <map>
#include <span>

#include <fmt/format.h>

#include <ringfuse/core/data/discovery/split_files.hpp>
#include <ringfuse/core/image/decoder.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/hdf5_file.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;

/// Matches MNIST's and nanoGPT's standard names. These win over files of another format, which hold the same data
/// converted.
bool has_standard_name(const Entry& entry) {
  const std::string name_pattern = name_template(fs::path(entry.path).filename().string());
  return entry.kind != FileKind::folder &&
         io::is_among(name_pattern, {"train images idx # ubyte ", "train labels idx # ubyte ",
                                     "t10k images idx # ubyte ", "t10k labels idx # ubyte ", "train bin ", "val bin "});
}

/// Sorts by `sort_key`. A plain file wins over its gzipped copy.
Entries sorted_without_copies(const Entries& entries) {
  std::multimap<std::string, Entry> sorted;
  const auto is_compressed = [](const Entry& entry) { return io::lower_case(entry.path).ends_with(".gz"); };
  for (const Entry& entry : filter(entries, std::not_fn(is_compressed))) sorted.emplace(sort_key(entry.name()), entry);
  for (const Entry& entry : filter(entries, is_compressed)) {
    if (!sorted.contains(sort_key(entry.name()))) sorted.emplace(sort_key(entry.name()), entry);
  }
  Entries ordered;
  for (auto each = sorted.begin(); each != sorted.end(); ++each) {
    // Some unpackers leave train-images.idx3-ubyte beside train-images-idx3-ubyte.
    const bool is_copy =
        each != sorted.begin() && std::prev(each)->first == each->first && has_standard_name(each->second);
    if (!is_copy) ordered.push_back(each->second);
  }
  return ordered;
}

void require_one_series(const Entries& entries, const fs::path& folder, std::string_view flag, bool are_listed) {
  const Entry& first = entries[0];
  const std::string set = series_key(first.name());
  for (const Entry& entry : std::span(entries).subspan(1)) {
    const bool is_alike = entry.kind == first.kind && entry.kind != FileKind::folder &&
                          (entry.member.starts_with("arr_") ? entry.member == first.member
                                                            : series_key(entry.member) == series_key(first.member));
    if (is_alike && (are_listed || series_key(entry.name()) == set)) continue;
    throw InputError(fmt::format("in {}, either {} or {} could be meant. Name one with {}{}", folder.string(),
                                 first.name(), entry.name(), flag,
                                 is_alike ? ", or give it a pattern that matches all that belong together" : ""));
  }
  const std::vector<std::string> words = words_of(first.name());
  const auto of = std::ranges::find(words, "of");
  const double announced = of == words.end() || of + 1 == words.end() ? 0 : io::to_number(of[1]).value_or(0);
  if (are_listed || static_cast<double>(entries.size()) >= announced) return;
  throw InputError(
      fmt::format("in {}, {} is one of {:g} files, but only {} are there. Copy the rest, or give {} a pattern that "
                  "matches these",
                  folder.string(), first.name(), announced, entries.size(), flag));
}

/// For each name, the words that are not common to all names.
std::vector<std::vector<std::string>> distinguishing_words(const Entries& entries) {
  std::vector<std::vector<std::string>> all;
  for (const Entry& entry : entries) all.push_back(io::split(sort_key(entry.name()), ' '));
  const std::vector<std::string> first = all[0];
  for (std::size_t word = first.size(); word-- > 0;) {
    if (std::ranges::any_of(all, [&](const auto& words) { return word >= words.size() || words[word] != first[word]; }))
      continue;
    for (auto& words : all) words.erase(words.begin() + static_cast<std::ptrdiff_t>(word));
  }
  return all;
}

void require_pairs(const Split& split, const fs::path& folder) {
  if (split.files.size() != split.labels.size()) {
    throw InputError(fmt::format("{} has {} arrays of images ({}) but {} of labels ({}). Give each its labels",
                                 folder.string(), split.files.size(), names_of(split.files), split.labels.size(),
                                 names_of(split.labels)));
  }
  const auto reject = [&](std::size_t index) {
    throw InputError(
        fmt::format("in {}, {} would get the labels of {}. Name the two of a pair alike, as x_train_1 and y_train_1",
                    folder.string(), split.files[index].name(), split.labels[index].name()));
  };
  const auto of_files = distinguishing_words(split.files);
  const auto other = std::ranges::mismatch(of_files, distinguishing_words(split.labels)).in1;
  if (other != of_files.end()) reject(other - of_files.begin());
  // A single pair has no distinguishing words, so compare its numbers.
  const auto counters = [](const Entry& entry) {
    const std::vector<std::string> set = io::split(series_key(entry.name()), ' ');
    const std::vector<std::string> words = io::split(sort_key(entry.name()), ' ');
    std::vector<std::string> found;
    for (std::size_t word = 0; word < set.size(); ++word) {
      if (set[word] == "#") found.push_back(words[word]);
    }
    return found;
  };
  const auto of_file = counters(split.files[0]);
  const auto of_labels = counters(split.labels[0]);
  if (split.files[0].member != "arr_0" && of_file.size() == of_labels.size() && of_file != of_labels) reject(0);
}

Split pair_arrays(const Entries& entries, const fs::path& folder, std::string_view flag, bool are_listed,
                  bool needs_labels) {
  const auto holding = [&](ContentHint content) {
    return filter(entries, [content](const Entry& entry) { return content_hint_of(entry) == content; });
  };
  const auto called = [&](std::string_view member) {
    return filter(entries, [member](const Entry& entry) { return entry.member == member; });
  };
  Split split{holding(ContentHint::inputs), holding(ContentHint::labels)};
  if (split.files.empty()) split.files = holding(ContentHint::unknown);
  if (split.labels.empty() && 2 * called("arr_1").size() == entries.size()) split = {called("arr_0"), called("arr_1")};
  // Files that do not pair up, as site_x, site_y and site_z, are all inputs.
  const bool are_paired = split.files.size() == split.labels.size() && 2 * split.files.size() == entries.size();
  if (!needs_labels && are_listed && !are_paired && !split.files.empty() && called("").size() == entries.size() &&
      !holding(ContentHint::unknown).empty())
    split = {entries};
  if (!needs_labels && !split.files.empty()) {
    require_one_series(split.files, folder, flag, are_listed);
    if (split.labels.size() != split.files.size()) split.labels.clear();
    return split;
  }
  if (split.files.empty() || split.labels.empty()) {
    throw InputError(
        fmt::format("in {}, the {} for {} are missing, or have unknown names. Name a folder or a .npz file that "
                    "has both, as x_train and y_train or as "
                    "train-images-idx3-ubyte and train-labels-idx1-ubyte",
                    folder.string(), split.files.empty() ? "images" : "labels", names_of(entries)));
  }
  require_one_series(split.files, folder, flag, are_listed);
  require_one_series(split.labels, folder, flag, are_listed);
  require_pairs(split, folder);
  return split;
}

}  // namespace

std::string Split::describe() const {
  std::string first = files[0].path.empty() ? "its folders" : files[0].name();
  if (files.size() == 1) return first;
  return files.size() == 2 ? fmt::format("{} and {}", first, files[1].name())
                           : fmt::format("{} files, {} to {}", files.size(), first, files.back().name());
}

std::string Split::names_fingerprint() const {
  const std::string names = describe();
  return io::Fingerprint().add(std::as_bytes(std::span(names))).text();
}

std::string names_of(const Entries& entries) {
  constexpr std::size_t max_count = 4;
  std::string names = entries.empty() ? "none" : entries[0].name();
  for (std::size_t index = 1; index < std::min(entries.size(), max_count); ++index)
    names += ", " + entries[index].name();
  return entries.size() > max_count ? fmt::format("{} and {} more", names, entries.size() - max_count) : names;
}

Split choose_split(Entries entries, const fs::path& folder, std::string_view flag, bool are_listed, bool needs_labels) {
  if (const Entries standard = filter(entries, has_standard_name); !standard.empty()) {
    const auto ending = [](const Entry& entry) { return io::split(sort_key(entry.name()), ' ').rbegin()[1]; };
    entries = filter(entries, [&](const Entry& entry) {
      return entry.kind == standard[0].kind && (entry.kind == FileKind::binary || ending(entry) == ending(standard[0]));
    });
  }
  entries = sorted_without_copies(entries);
  if (std::ranges::count(entries, FileKind::array, &Entry::kind) == std::ssize(entries))
    return pair_arrays(entries, folder, flag, are_listed, needs_labels);
  const auto tables_of = [&](ContentHint content) {
    return filter(entries, [&](const Entry& entry) {
      return entry.kind == FileKind::table && content_hint_of(entry) == content;
    });
  };
  if (const Entries labels = tables_of(ContentHint::labels);
      !labels.empty() && !tables_of(ContentHint::inputs).empty() && (needs_labels || !are_listed)) {
    if (!needs_labels) return choose_split(tables_of(ContentHint::inputs), folder, flag, are_listed, needs_labels);
    throw InputError(
        fmt::format("in {}, the labels are in a separate file, {}. Join them to their rows, as paste -d, does",
                    folder.string(), names_of(labels)));
  }
  require_one_series(entries, folder, flag, are_listed);
  return {entries};
}

FileKind kind_by_contents(const fs::path& file) {
  const std::string start = io::read_up_to(io::decompressed(io::open_file_range(file).source(), file), 1024);
  if (io::starts_as_hdf5(start)) return FileKind::hdf5;
  if (start.starts_with("PK\x03\x04") && !io::lower_case(file.string()).ends_with(".npz")) {
    io::reject(file.string(), "is a zip archive or a workbook. Unpack it, or save it as CSV");
  }
  if (start.size() >= 512 && start.substr(257, 5) == "ustar") return FileKind::tar;
  if (image::is_jpeg_or_png(start)) return FileKind::image;
  const bool is_text = start.find('\0') >= 512 || start.starts_with("\xFF\xFE");
  return is_text ? FileKind::table : FileKind::other;
}

void reject_unknown_data(const fs::path& path, Modality modality) {
  if (modality == Modality::images && io::path_exists(path / "data_batch_1"))
    io::reject(path.string(), "is CIFAR-10's Python version, which is pickled. Download its binary version");
  io::reject(path.string(),
             modality == Modality::tokens
                 ? "holds no tokens. A language model needs a text file, or a folder with train.bin or llm.c's shards"
             : modality == Modality::fields
                 ? "holds no fields, which the model needs. Give it HDF5, NetCDF-4 or NumPy files"
                 : "holds no data that ringfuse knows. It reads IDX, NumPy, CSV, HDF5 and NetCDF-4 files, CIFAR's "
                   "binary batches, folders of JPEG and PNG images for each class, and WebDataset shards");
}

}  // namespace ringfuse::data
