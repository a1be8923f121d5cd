#include <ringfuse/core/io/encoding.hpp>
#include <ringfuse/launch/checkpoint/parallel_checksums.hpp>

namespace ringfuse::launch {
namespace {

using Texts = std::vector<std::string>;

/// Collective. Rank r reads every file r modulo the rank count. A checksum is empty if its file could not be read.
Texts checksums_by_all(comm::World& world, const Texts& paths) {
  Texts own;
  for (std::size_t index = world.rank(); index < paths.size(); index += world.size()) {
    const comm::Activity::Scope reading = world.activity().enter_long_phase("the opening of --out");
    try {
      own.push_back(checksums_of_files({paths[index]}).front());
    } catch (const Error&) {
      own.emplace_back();
    }
  }
  Texts all(paths.size());
  const Texts by_rank = world.all_gather_texts(io::encode(own));
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    const auto found = io::decode<Texts>(by_rank[rank]);
    for (std::size_t turn = 0; turn < found.size(); ++turn) all[turn * by_rank.size() + rank] = found[turn];
  }
  return all;
}

}  // namespace

void with_parallel_checksums(comm::World& world, ComputeChecksums& checksums, const std::function<void()>& work) {
  Texts found;
  const auto lead = [&](const comm::World::Ask& ask) {
    checksums = [&](const std::vector<std::filesystem::path>& paths) {
      ask(io::encode(Texts(paths.begin(), paths.end())));
      // Rank 0 tries what another has failed at, so that the error is its own, and no failure counts as damage.
      for (std::size_t index = 0; index < paths.size(); ++index) {
        if (found[index].empty()) found[index] = checksums_of_files({paths[index]}).front();
      }
      return found;
    };
    work();
  };
  world.serve_rank_0(lead,
                     [&](const std::string& request) { found = checksums_by_all(world, io::decode<Texts>(request)); });
  checksums = checksums_of_files;
}

}  // namespace ringfuse::launch
