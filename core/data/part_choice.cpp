#include <map>

#include <fmt/format.h>

#include <ringfuse/core/data/part_choice.hpp>
#include <ringfuse/core/io/gzip.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

namespace fs = std::filesystem;
using Kind = Entry::Kind;

/// MNIST's and nanoGPT's own names, which win over what was made from them, or they from.
bool is_classic(const Entry& entry) {
  const std::string family = family_of(fs::path(entry.path).filename().string());
  return entry.kind != Kind::folder &&
         io::is_among(family, {"train images idx # ubyte ", "train labels idx # ubyte ", "t10k images idx # ubyte ",
                               "t10k labels idx # ubyte ", "train bin ", "val bin "});
}

/// A plain file wins over its gzipped twin.
Entries in_order(const Entries& entries) {
  std::multimap<std::string, Entry> sorted;
  const auto is_packed = [](const Entry& entry) { return io::lower_case(entry.path).ends_with(".gz"); };
  for (const Entry& entry : those(entries, std::not_fn(is_packed))) sorted.emplace(sort_key(entry.name()), entry);
  for (const Entry& entry : those(entries, is_packed)) {
    if (!sorted.contains(sort_key(entry.name()))) sorted.emplace(sort_key(entry.name()), entry);
  }
  Entries ordered;
  for (auto each = sorted.begin(); each != sorted.end(); ++each) {
    // Some unpackers leave train-images.idx3-ubyte beside train-images-idx3-ubyte.
    const bool is_twin = each != sorted.begin() && std::prev(each)->first == each->first && is_classic(each->second);
    if (!is_twin) ordered.push_back(each->second);
  }
  return ordered;
}

void require_one_family(const Entries& entries, const fs::path& folder, std::string_view flag) {
  const std::string family = family_of(entries[0].name());
  for (const Entry& entry : entries) {
    if (entry == entries[0]) continue;
    const bool follows = entry.kind == entries[0].kind && entry.kind != Kind::folder &&
                         family_of(entry.name()) == family && !entry.member.starts_with("arr_");
    const bool is_next_archive =
        entry.member == entries[0].member && entry.member.starts_with("arr_") && family_of(entry.name()) == family;
    if (follows || is_next_archive) continue;
    throw InputError(fmt::format("in {}, either {} or {} could be meant. Name one with {}", folder.string(),
                                 entries[0].name(), entry.name(), flag));
  }
}

Part pair_arrays(const Entries& entries, const fs::path& folder, std::string_view flag) {
  const auto holding = [&](Content content) {
    return those(entries, [content](const Entry& entry) { return content_of(entry) == content; });
  };
  const auto called = [&](std::string_view member) {
    return those(entries, [member](const Entry& entry) { return entry.member == member; });
  };
  Part part{holding(Content::inputs), holding(Content::labels)};
  if (part.files.empty()) part.files = holding(Content::unknown);
  if (part.labels.empty() && 2 * called("arr_1").size() == entries.size()) part = {called("arr_0"), called("arr_1")};
  if (part.files.empty() || part.labels.empty()) {
    throw InputError(
        fmt::format("in {}, the {} for {} are missing, or their names do not tell. Name a folder or a .npz file that "
                    "has both, as x_train and y_train or as "
                    "train-images-idx3-ubyte and train-labels-idx1-ubyte",
                    folder.string(), part.files.empty() ? "images" : "labels", names_of(entries)));
  }
  require_one_family(part.files, folder, flag);
  require_one_family(part.labels, folder, flag);
  if (part.files.size() == part.labels.size()) return part;
  throw InputError(fmt::format("{} has {} arrays of images ({}) but {} of labels ({}). Give each its labels",
                               folder.string(), part.files.size(), names_of(part.files), part.labels.size(),
                               names_of(part.labels)));
}

}  // namespace

std::string names_of(const Entries& entries) {
  constexpr std::size_t most = 4;
  std::string names = entries.empty() ? "none" : entries[0].name();
  for (std::size_t index = 1; index < std::min(entries.size(), most); ++index) names += ", " + entries[index].name();
  return entries.size() > most ? fmt::format("{} and {} more", names, entries.size() - most) : names;
}

Part choose_part(Entries entries, const fs::path& folder, std::string_view flag) {
  if (std::ranges::any_of(entries, is_classic)) entries = those(entries, is_classic);
  entries = in_order(entries);
  if (std::ranges::count(entries, Kind::array, &Entry::kind) == std::ssize(entries))
    return pair_arrays(entries, folder, flag);
  const auto tables_of = [&](Content content) {
    return those(entries,
                 [&](const Entry& entry) { return entry.kind == Kind::table && content_of(entry) == content; });
  };
  if (const Entries labels = tables_of(Content::labels); !labels.empty() && !tables_of(Content::inputs).empty()) {
    throw InputError(fmt::format("in {}, the labels are apart in {}. Join them to their rows, as paste -d, does",
                                 folder.string(), names_of(labels)));
  }
  // Shards are often named after the machine or the moment that wrote them.
  if (std::ranges::count(entries, Kind::shard, &Entry::kind) < std::ssize(entries))
    require_one_family(entries, folder, flag);
  return {entries};
}

Kind kind_by_contents(const fs::path& file) {
  const std::string start = io::take(io::unpacked(io::open_extent(file).source(), file), 512);
  if (start.starts_with("PK\x03\x04") && !io::lower_case(file.string()).ends_with(".npz")) {
    io::refuse(file.string(), "is a zip archive or a workbook. Unpack it, or save it as CSV");
  }
  if (start.size() == 512 && start.substr(257, 5) == "ustar") return Kind::shard;
  const bool is_text = start.find('\0') == std::string::npos || start.starts_with("\xFF\xFE");
  return is_text ? Kind::table : Kind::other;
}

void refuse_unknown(const fs::path& path, Modality modality) {
  std::error_code unknown;
  if (modality == Modality::images && fs::exists(path / "data_batch_1", unknown))
    io::refuse(path.string(), "is CIFAR-10's Python version, which is pickled. Download its binary version");
  io::refuse(path.string(),
             modality == Modality::tokens
                 ? "holds no tokens. A language model needs a text file, or a folder with train.bin or llm.c's shards"
                 : "holds no data that ringfuse knows. It reads IDX, NumPy and CSV files, CIFAR's binary batches, "
                   "folders of JPEG and PNG images for each class, and WebDataset shards");
}

}  // namespace ringfuse::data
