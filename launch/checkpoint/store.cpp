#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* manifest_name = "manifest.json";
constexpr const char* checksums_name = "checksums.xxh64";  // In the format of `xxhsum`.
constexpr std::string_view step_prefix = "step-";
constexpr std::string_view partial_prefix = "partial-";

std::vector<io::FolderEntry> entries_of(const fs::path& folder) {
  return io::status_of(folder).type == io::FileType::folder ? io::list_folder(folder) : std::vector<io::FolderEntry>();
}

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  for (io::FolderEntry& entry : entries_of(folder)) names.insert(std::move(entry.name));
  return names;
}

/// N if the name is exactly the prefix and a number N; else 0, as for a user's `step-100-best`.
std::int64_t number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return 0;
  std::int64_t number = 0;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  return number > 0 && name == fmt::format("{}{}", prefix, number) ? number : 0;
}

/// The checksums or the manifest identify a checkpoint, since either may be damaged.
bool is_checkpoint(const fs::path& folder) {
  return io::path_exists(folder / checksums_name) ||
         (io::status_of(folder / manifest_name).type == io::FileType::regular &&
          is_own_json(io::read_start(folder / manifest_name, 256)));
}

struct ChecksumEntry {
  std::string checksum;
  std::string name;
};

std::vector<ChecksumEntry> read_checksums(const fs::path& folder) {
  std::istringstream lines(io::read_start(folder / checksums_name, 1U << 24U));
  std::vector<ChecksumEntry> files;
  for (ChecksumEntry file; lines >> file.checksum >> file.name && file.name.find('/') == std::string::npos;)
    files.push_back(file);
  return files;
}

std::string checksum_of(std::span<const std::byte> bytes) { return io::Fingerprint().add(bytes).text(); }

void remove_own_files(const fs::path& partial) {
  if (io::path_exists(partial / checksums_name)) {
    for (const ChecksumEntry& file : read_checksums(partial)) io::remove_file(partial / file.name);
    io::remove_file(partial / checksums_name);
  }
  io::remove_folder_if_empty(partial);
}

/// A checkpoint's contents differ from what was written. A failed read is a StorageError instead.
class DamagedCheckpoint : public Error {
 public:
  using Error::Error;
};

/// Without `checksums` it reads the manifest alone.
Checkpoint read_checkpoint(const fs::path& path, std::int64_t step, const ComputeChecksums& checksums) {
  Checkpoint checkpoint{path};
  const std::set<std::string> names = names_in(checkpoint.path);
  const auto require = [&](const std::string& name) {
    if (!names.contains(name)) throw DamagedCheckpoint(fmt::format("{} is missing", name));
  };
  require(checksums_name);
  const auto require_match = [](const ChecksumEntry& listed, const std::string& found) {
    if (!found.empty() && found != listed.checksum)
      throw DamagedCheckpoint(fmt::format("{} does not match its checksum", listed.name));
  };
  const std::vector<ChecksumEntry> listed = read_checksums(checkpoint.path);
  std::vector<ChecksumEntry> tensor_files;
  std::vector<fs::path> paths;
  for (const ChecksumEntry& file : listed) {
    if (file.name == manifest_name || !checksums) continue;
    require(file.name);
    checkpoint.files.insert(file.name);
    tensor_files.push_back(file);
    paths.push_back(checkpoint.path / file.name);
  }
  const std::vector<std::string> found = checksums ? checksums(paths) : std::vector<std::string>();
  for (std::size_t index = 0; index < found.size(); ++index) require_match(tensor_files[index], found[index]);

  // The manifest is listed last, so a truncated list lacks it.
  const auto manifest = std::ranges::find(listed, manifest_name, &ChecksumEntry::name);
  if (manifest == listed.end()) throw DamagedCheckpoint(fmt::format("{} is incomplete", checksums_name));
  require(manifest_name);
  const io::Bytes contents = io::read_whole(checkpoint.path / manifest_name);
  require_match(*manifest, checksum_of(contents.view));
  try {
    checkpoint.manifest = parse_manifest(contents.text(), checkpoint.path.string());
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw DamagedCheckpoint(error.what());
  }
  if (checkpoint.manifest.step() != step)
    throw DamagedCheckpoint(fmt::format("it holds step {}", checkpoint.manifest.step()));
  return checkpoint;
}

std::optional<Manifest> manifest_of(const fs::path& path, std::int64_t step) {
  try {
    return read_checkpoint(path, step, nullptr).manifest;
  } catch (const io::StorageError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // `find_newest` reports it.
  }
}

}  // namespace

std::int64_t CheckpointFiles::bytes() const {
  std::int64_t sum = shard_bytes;
  for (const auto& [name, contents] : own) sum += std::ssize(contents.view);
  return sum;
}

std::vector<std::string> checksums_of_files(const std::vector<fs::path>& paths) {
  std::vector<std::string> checksums;
  checksums.reserve(paths.size());
  for (const fs::path& path : paths)
    checksums.push_back(io::Fingerprint().add_all(io::open_file_range(path).source()).text());
  return checksums;
}

std::vector<std::string> checksums_without_shards(const std::vector<fs::path>& paths) {
  std::vector<std::string> checksums;
  checksums.reserve(paths.size());
  for (const fs::path& path : paths)
    checksums.push_back(path.filename().string().starts_with("shard-") ? "" : checksums_of_files({path}).front());
  return checksums;
}

fs::path CheckpointStore::path_of(std::int64_t step) const { return folder_ / fmt::format("{}{}", step_prefix, step); }

fs::path CheckpointStore::unused_partial_path(std::int64_t step) const {
  return io::unused_path(folder_ / fmt::format("{}{}", partial_prefix, step));
}

std::vector<std::int64_t> CheckpointStore::steps() const {
  std::vector<std::int64_t> steps;
  for (const io::FolderEntry& entry : entries_of(folder_)) {
    const std::int64_t step = number_after(step_prefix, entry.name);
    if (step > 0 && is_checkpoint(path_of(step))) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

CheckpointStore::SearchResult CheckpointStore::find_newest(std::int64_t before) const {
  SearchResult search;
  for (const std::int64_t step : steps()) {
    if (step >= before) continue;
    try {
      search.intact = read_checkpoint(path_of(step), step, checksums_);
      break;
    } catch (const DamagedCheckpoint& error) {
      search.damaged.push_back({path_of(step), error.what()});
    }
  }
  return search;
}

std::optional<Manifest> CheckpointStore::newest_manifest(std::int64_t before) const {
  for (const std::int64_t step : steps()) {
    if (step >= before) continue;
    if (std::optional<Manifest> manifest = manifest_of(path_of(step), step)) return manifest;
  }
  return std::nullopt;
}

fs::path CheckpointStore::rename_with_prefix(const fs::path& checkpoint, std::string_view prefix) const {
  fs::path renamed = io::unused_path(folder_ / fmt::format("{}-{}", prefix, checkpoint.filename().string()));
  io::rename_path(checkpoint, renamed);
  return renamed;
}

void CheckpointStore::write(const Manifest& manifest, const CheckpointFiles& files,
                            const std::function<void()>& before_commit) const {
  const fs::path target = path_of(manifest.step());
  if (io::link_status_of(target).type != io::FileType::none)
    throw Error(fmt::format("{} is not from this run, and will not be overwritten. Move it away", target.string()));
  const std::string text = to_json(manifest);
  std::vector<std::pair<std::string, io::Bytes>> all(files.own.begin(), files.own.end());
  all.emplace_back(manifest_name, io::Bytes{nullptr, std::as_bytes(std::span(text))});
  std::string checksums;
  for (const auto& [name, checksum] : files.shards) checksums += fmt::format("{}  {}\n", checksum, name);
  for (const auto& [name, contents] : all) checksums += fmt::format("{}  {}\n", checksum_of(contents.view), name);
  all.emplace(all.begin(), checksums_name, io::Bytes{nullptr, std::as_bytes(std::span(checksums))});

  const fs::path partial = unused_partial_path(manifest.step());
  try {
    io::create_folders(partial);
    for (const auto& file : all)
      io::write_file(partial / file.first, [&](io::File& empty) { empty.write_direct(file.second.view); });
    if (files.write_shards) files.write_shards(partial);
    io::sync_folder(partial);
    before_commit();
    io::rename_path(partial, target);
  } catch (const std::exception&) {
    try {
      remove_own_files(partial);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `remove_partial` gets it later.
    }
    throw;
  }
  io::sync_folder(folder_);
  io::sync_folder(folder_.parent_path());
}

bool CheckpointStore::remove_if_own(const fs::path& path, std::int64_t step, const comm::Settings& settings) const {
  const std::optional<Manifest> manifest = manifest_of(path, step);
  if (!manifest || !SettingsChange(manifest->settings, settings).is_within_one_run()) return false;
  std::set<std::string> others = names_in(path);
  others.erase(checksums_name);
  for (const ChecksumEntry& file : read_checksums(path)) others.erase(file.name);
  if (!others.empty() || io::link_status_of(path).type != io::FileType::folder) return false;
  const fs::path partial = unused_partial_path(step);
  io::rename_path(path, partial);
  remove_own_files(partial);
  return true;
}

std::int64_t CheckpointStore::last_healthy_step(const Retention& retention) const {
  const std::optional<Manifest> manifest = newest_manifest(retention.healthy_until);
  return manifest ? manifest->step() : 0;
}

void CheckpointStore::prune(const Retention& retention, std::int64_t keep) const {
  const std::vector<std::int64_t> all = steps();
  if (std::ssize(all) <= keep) return;
  const std::int64_t healthy = last_healthy_step(retention);
  for (const std::int64_t step : std::span(all).subspan(keep)) {
    if (step != healthy) remove_if_own(path_of(step), step, retention.settings);
  }
}

bool CheckpointStore::remove_oldest(const Retention& retention) const {
  for (const io::FolderEntry& entry : entries_of(folder_)) {
    const std::int64_t step = number_after(fmt::format("{}-{}", diverged, step_prefix), entry.name);
    if (step > 0 && remove_if_own(folder_ / entry.name, step, retention.settings)) return true;
  }
  std::vector<std::int64_t> all = steps();
  if (all.empty()) return false;
  const std::int64_t healthy = last_healthy_step(retention);
  if (healthy == 0 || retention.keeps_newest) all.erase(all.begin());
  std::erase(all, healthy);
  return std::any_of(all.rbegin(), all.rend(),
                     [&](std::int64_t step) { return remove_if_own(path_of(step), step, retention.settings); });
}

void CheckpointStore::remove_partial() const {
  for (const auto& [name, type] : entries_of(folder_)) {
    const std::string_view stem = std::string_view(name).substr(0, name.find('.'));
    const bool is_numbered = stem == name || number_after(".", std::string_view(name).substr(stem.size())) > 0;
    if (type == io::FileType::folder && is_numbered && number_after(partial_prefix, stem) > 0)
      remove_own_files(folder_ / name);
  }
}

}  // namespace ringfuse::launch
