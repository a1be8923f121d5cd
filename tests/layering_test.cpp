#include <algorithm>
#include <map>
#include <set>

#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

struct Include {
  std::string file;  ///< From the project's root.
  std::string header;
};

const std::map<std::string, std::set<std::string>>& may_include() {
  static const std::map<std::string, std::set<std::string>> layers{
      {"core", {"core"}},
      {"comm", {"comm", "core"}},
      {"optim", {"optim", "comm", "core"}},
      {"models", {"models", "core"}},
      {"launch", {"launch", "optim", "comm", "models", "core"}}};
  return layers;
}

std::vector<Include> all_includes() {
  const fs::path root = RINGFUSE_SOURCE_DIR;
  std::vector<Include> includes;
  for (const auto& [layer, allowed] : may_include()) {
    for (const fs::path& file : fs::recursive_directory_iterator(root / layer)) {
      if (!fs::is_regular_file(file)) continue;
      for (const std::string& line : lines_of(read_file(file))) {
        if (line.starts_with("#include ")) includes.push_back({file.lexically_relative(root), words(line).at(1)});
      }
    }
  }
  return includes;
}

std::string first_folder(const std::string& path) { return path.substr(0, path.find('/')); }

/// Each of these may include itself and those before it. A file belongs to the longest entry that its path starts with.
const std::map<std::string, std::vector<std::string>>& order_within() {
  static const std::map<std::string, std::vector<std::string>> folders{
      {"core/data/", {"", "discovery/", "formats/", "datasets/"}},
      {"comm/",
       {"", "negotiation/", "watchdog/", "profile/", "backends/", "backends/host/", "backends/mpi/", "backends/nccl/",
        "backends/set_backends", "groups/", "engine/", "buckets/", "recording/", "c/"}},
      {"launch/",
       {"program.hpp", "config/", "cli/", "checkpoint/", "output/", "setup/", "profile/", "train/", "tools/bench/",
        "tools/doctor/", "tools/run/", "tools/study/", "tools/report/", "tools/", ""}}};
  return folders;
}

std::size_t place_in(const std::vector<std::string>& order, const std::string& path) {
  const auto match = [&](const std::string& entry) { return path.starts_with(entry) ? entry.size() + 1 : 0; };
  return std::ranges::max_element(order, {}, match) - order.begin();
}

/// Our own headers, by their path from the project's root.
std::vector<Include> own_includes() {
  const std::string ours = "<ringfuse/";
  std::vector<Include> includes;
  for (const auto& [file, header] : all_includes()) {
    if (header.starts_with(ours))
      includes.push_back({file, header.substr(ours.size(), header.size() - ours.size() - 1)});
  }
  return includes;
}

TEST(Layering, IncludesRunOneWayBetweenLibraries) {
  for (const auto& [file, header] : all_includes())
    EXPECT_TRUE(header.starts_with('<')) << file << " reaches " << header << " by a relative path";
  const std::vector<Include> includes = own_includes();
  EXPECT_GT(includes.size(), 100);
  for (const auto& [file, header] : includes)
    EXPECT_TRUE(may_include().at(first_folder(file)).contains(first_folder(header))) << file << " includes " << header;
}

TEST(Layering, IncludesRunOneWayBetweenTheFoldersOfALibrary) {
  for (const auto& [file, header] : own_includes()) {
    for (const auto& [folder, order] : order_within()) {
      if (!file.starts_with(folder) || !header.starts_with(folder)) continue;
      EXPECT_LE(place_in(order, header.substr(folder.size())), place_in(order, file.substr(folder.size())))
          << file << " includes " << header;
    }
  }
}

TEST(Layering, NoFilesIncludeEachOtherInACircle) {
  // A source file and its header count as one, but for the installed header that all of launch/ builds on.
  const auto unit = [](const std::string& path) {
    return path == "launch/program.hpp" ? path : path.substr(0, path.rfind('.'));
  };
  std::map<std::string, std::set<std::string>> uses;
  for (const auto& [file, header] : own_includes()) {
    const bool is_checked = !file.starts_with("core/") || file.starts_with("core/data/");
    if (is_checked && unit(file) != unit(header)) uses[unit(file)].insert(unit(header));
  }
  // A file on a circle both uses one that is left, and is used by one.
  for (bool has_shrunk = true; has_shrunk;) {
    const auto left = uses;
    has_shrunk =
        0 < std::erase_if(uses, [&](const auto& entry) {
          return std::ranges::none_of(entry.second, [&](const std::string& used) { return left.contains(used); }) ||
                 std::ranges::none_of(left, [&](const auto& other) { return other.second.contains(entry.first); });
        });
  }
  for (const auto& [file, used] : uses) ADD_FAILURE() << file << " is in a circle of includes";
}

TEST(Layering, VendorHeadersStayInTheirFolders) {
  const std::map<std::string, std::string> homes{{"<mpi.h", "comm/backends/mpi/"},
                                                 {"<oneapi/", "core/cpu/"},
                                                 {"<omp.h", "core/cpu/"},
                                                 {"<immintrin.h", "core/cpu/"},
                                                 {"<zlib.h", "core/io/"},
                                                 {"<xxhash.h", "core/io/"},
                                                 {"<pcre2.h", "core/text/"},
                                                 {"<hdf5", "core/io/hdf5_module/"},
                                                 {"<cuda", "core/cuda/"},
                                                 {"<cublas", "core/cuda/cublas.cpp"},
                                                 {"<cudnn", "core/cuda/cudnn_"},
                                                 {"<nvtx", "core/cuda/"},
                                                 {"<jpeglib.h", "core/image/"},
                                                 {"<jerror.h", "core/image/"},
                                                 {"<png.h", "core/image/"},
                                                 {"<archive", "core/io/"},
                                                 {"<nccl.h", "comm/backends/nccl/"},
                                                 {"<boost/", "launch/cli/command_line.cpp"}};
  for (const auto& [file, header] : all_includes()) {
    for (const auto& [vendor, home] : homes) {
      EXPECT_TRUE(!header.starts_with(vendor) || file.starts_with(home)) << file << " includes " << header;
    }
    // The helpers for JSON stand in for the library, and so count as heavy themselves.
    if (file == "launch/output/versioned_json.hpp") continue;
    const bool is_heavy =
        header.ends_with("/versioned_json.hpp>") || header.starts_with("<nlohmann/") || header.starts_with("<fmt/");
    EXPECT_FALSE(is_heavy && file.ends_with(".hpp")) << file << " passes " << header << " on to all that include it";
  }
}

TEST(Layering, CodeAboveTheDeviceSeamKnowsNoBackEnd) {
  for (const auto& [file, header] : all_includes()) {
    const bool is_cpu = header.starts_with("<ringfuse/core/cpu/");
    if (!is_cpu && !header.starts_with("<ringfuse/core/cuda/")) continue;
    const bool is_at_home = file.starts_with(is_cpu ? "core/cpu/" : "core/cuda/") ||
                            file.starts_with(is_cpu ? "comm/backends/host/" : "comm/backends/nccl/") ||
                            file.starts_with("comm/c/context.") || (is_cpu && file == "comm/engine/engine.cpp");
    EXPECT_TRUE(is_at_home || file.starts_with("launch/")) << file << " includes " << header;
  }
}

}  // namespace
}  // namespace ringfuse::testing
