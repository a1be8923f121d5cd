#include <algorithm>
#include <exception>
#include <filesystem>

#include <fmt/format.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/setup/rank_group.hpp>

namespace ringfuse::launch {
namespace {

/// One path may lead to other files on another rank, from another working folder or through another mount. For a
/// pattern or a pipe, the folder around it counts.
std::size_t identity_of(const std::string& path) {
  std::error_code unknown;
  std::filesystem::path place = std::filesystem::absolute(path, unknown);
  io::FileStatus status;
  for (; place.has_relative_path(); place = place.parent_path()) {
    status = io::status_of(place);
    if (status.type == io::FileType::folder || status.type == io::FileType::regular) break;
  }
  return std::hash<std::string>()(fmt::format("{} {} {}", path, status.device, status.inode));
}

class WorldRankGroup final : public data::RankGroup {
 public:
  WorldRankGroup(comm::World& world, const std::string& path) : world_(world) {
    std::size_t own = 0;
    world.run_and_sync_errors([&] { own = identity_of(path); });
    const std::vector<std::size_t> paths = world.all_gather(own);
    leader_ = *std::ranges::find(world.local_ranks(), paths[world.rank()], [&](int other) { return paths[other]; });
  }

  int rank() const override { return world_.rank(); }
  int size() const override { return world_.size(); }
  int leader() const override { return leader_; }

  std::string broadcast(std::string text, int root) override {
    synchronize(root);
    return world_.broadcast(std::move(text), root);
  }

  std::vector<std::string> gather(const std::string& own) override {
    synchronize(to_gather);
    return world_.all_gather_texts(own);
  }

  void finish() { synchronize(to_finish); }

 private:
  static constexpr int to_gather = -1;
  static constexpr int to_finish = -2;

  /// Throws a failed rank's error on all, and checks that all are about to make the same call. A broadcast's `purpose`
  /// is its root.
  void synchronize(int purpose) {
    world_.run_and_sync_errors([] {});
    const std::vector<int> purposes = world_.all_gather(purpose);
    const auto other = std::ranges::find_if(purposes, [&](int each) { return each != purposes[0]; });
    if (other == purposes.end()) return;
    throw comm::JobError(
        fmt::format("{} and {} find their data stored in different ways. Give all ranks the same files",
                    world_.name_of(0), world_.name_of(static_cast<int>(other - purposes.begin()))),
        /*bad_input=*/true);
  }

  comm::World& world_;
  int leader_ = 0;
};

}  // namespace

void with_rank_group(comm::World& world, const std::string& path, const std::function<void(data::RankGroup&)>& work) {
  {
    const comm::Activity::Scope loading = world.activity().enter_long_phase("the loading of data");
    WorldRankGroup group(world, path);
    try {
      work(group);
    } catch (const comm::JobError&) {
      throw;
    } catch (const std::exception&) {
      world.run_and_sync_errors([error = std::current_exception()] { std::rethrow_exception(error); });
    }
    group.finish();
  }
  world.activity().enter("start-up");
}

}  // namespace ringfuse::launch
