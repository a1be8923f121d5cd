#include <algorithm>
#include <charconv>
#include <sstream>

#include <fcntl.h>
#include <fmt/format.h>

#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* manifest_name = "manifest.json";
constexpr const char* checksums_name = "checksums.xxh64";  // As `xxhsum` writes and checks it.
constexpr std::string_view whole_prefix = "step-";
constexpr std::string_view partial_prefix = "partial-";

/// The numbers of the entries that are called a prefix and a number. A user's `step-100-best` is none of them.
std::vector<std::int64_t> numbers_in(const fs::path& folder, std::string_view prefix) {
  std::vector<std::int64_t> numbers;
  std::error_code error;
  for (const fs::path& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.filename();
    if (!name.starts_with(prefix)) continue;
    std::int64_t number = 0;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    if (number > 0 && name == fmt::format("{}{}", prefix, number)) numbers.push_back(number);
  }
  // A folder that cannot be listed must not pass for an empty one.
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw InputError(fmt::format("cannot read {}: {}. Check its permissions", folder.string(), error.message()));
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

fs::path partial_path(const fs::path& folder, std::int64_t step) {
  return folder / fmt::format("{}{}", partial_prefix, step);
}

std::string checksum_of(std::span<const std::byte> bytes) { return io::Fingerprint().add(bytes).text(); }

void write_synced(const fs::path& path, std::span<const std::byte> bytes) {
  const io::File file(path, O_WRONLY | O_CREAT | O_EXCL);
  file.write_past_cache(bytes);
  file.sync();
}

void require_success(const std::error_code& error, const fs::path& path) {
  if (error) throw Error(fmt::format("cannot write {}: {}", path.string(), error.message()));
}

void rename_or_throw(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  require_success(error, to);
}

}  // namespace

fs::path CheckpointStore::path_of(std::int64_t step) const { return folder_ / fmt::format("{}{}", whole_prefix, step); }

std::vector<std::int64_t> CheckpointStore::steps() const { return numbers_in(folder_, whole_prefix); }

Checkpoint CheckpointStore::read(std::int64_t step, bool with_tensors) const {
  Checkpoint checkpoint{path_of(step)};
  std::istringstream lines{std::string(io::read_whole(checkpoint.path / checksums_name).text())};
  bool has_manifest = false;
  for (std::string checksum, name; lines >> checksum >> name;) {
    if (name.find('/') != std::string::npos) break;
    if (name != manifest_name && !with_tensors) continue;
    const io::Bytes contents = io::read_whole(checkpoint.path / name);
    if (checksum_of(contents.view) != checksum) throw Error(fmt::format("{} does not match its checksum", name));
    if (name != manifest_name) {
      checkpoint.files[name] = contents;
      continue;
    }
    checkpoint.manifest = parse_manifest(contents.text(), checkpoint.path.string());
    has_manifest = true;
  }
  // The manifest is listed last, so that a list which is cut short shows.
  if (!has_manifest) throw Error(fmt::format("{} is incomplete", checksums_name));
  if (checkpoint.manifest.step() != step) throw Error(fmt::format("it holds step {}", checkpoint.manifest.step()));
  return checkpoint;
}

CheckpointStore::Search CheckpointStore::find_newest() const {
  Search search;
  for (const std::int64_t step : steps()) {
    try {
      search.intact = read(step, /*with_tensors=*/true);
      break;
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      search.passed_over.push_back({path_of(step), error.what()});
    }
  }
  return search;
}

std::optional<Manifest> CheckpointStore::newest_manifest() const {
  for (const std::int64_t step : steps()) {
    try {
      return read(step, /*with_tensors=*/false).manifest;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `find_newest` reports it.
    }
  }
  return std::nullopt;
}

fs::path CheckpointStore::set_aside(const fs::path& damaged) const {
  const std::string name = "damaged-" + damaged.filename().string();
  fs::path place = folder_ / name;
  std::error_code unknown;
  for (int copy = 2; fs::exists(place, unknown); ++copy) place = folder_ / fmt::format("{}.{}", name, copy);
  rename_or_throw(damaged, place);
  return place;
}

void CheckpointStore::write(const Manifest& manifest, const CheckpointFiles& files,
                            const std::function<void()>& before_commit) const {
  const fs::path partial = partial_path(folder_, manifest.step());
  std::error_code error;
  try {
    fs::create_directories(partial, error);
    require_success(error, partial);
    std::string checksums;
    const auto add = [&](const std::string& name, std::span<const std::byte> bytes) {
      checksums += fmt::format("{}  {}\n", checksum_of(bytes), name);
      write_synced(partial / name, bytes);
    };
    for (const auto& [name, contents] : files) add(name, contents.view);
    const std::string text = to_json(manifest);
    add(manifest_name, std::as_bytes(std::span(text)));
    write_synced(partial / checksums_name, std::as_bytes(std::span(checksums)));
    io::sync_folder(partial);
    before_commit();
    rename_or_throw(partial, path_of(manifest.step()));
  } catch (const std::exception&) {
    fs::remove_all(partial, error);
    throw;
  }
  io::sync_folder(folder_);
  io::sync_folder(folder_.parent_path());
}

void CheckpointStore::prune(std::int64_t keep) const {
  const std::vector<std::int64_t> all = steps();
  for (std::size_t old = keep; old < all.size(); ++old) {
    std::error_code stays;
    fs::rename(path_of(all[old]), partial_path(folder_, all[old]), stays);
  }
  sweep();
}

void CheckpointStore::sweep() const {
  for (const std::int64_t step : numbers_in(folder_, partial_prefix)) {
    std::error_code stays;
    fs::remove_all(partial_path(folder_, step), stays);
  }
}

}  // namespace ringfuse::launch
