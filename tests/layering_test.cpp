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

TEST(Layering, IncludesRunOneWay) {
  const std::string ours = "<ringfuse/";
  int checked = 0;
  for (const auto& [file, header] : all_includes()) {
    EXPECT_TRUE(header.starts_with('<')) << file << " reaches " << header << " by a relative path";
    if (!header.starts_with(ours)) continue;
    EXPECT_TRUE(may_include().at(first_folder(file)).contains(first_folder(header.substr(ours.size()))))
        << file << " includes " << header;
    ++checked;
  }
  EXPECT_GT(checked, 100);
}

TEST(Layering, VendorHeadersStayInTheirFolders) {
  const std::map<std::string, std::string> homes{
      {"<mpi.h", "comm/mpi/"},        {"<oneapi/", "core/cpu/"},
      {"<omp.h", "core/cpu/"},        {"<immintrin.h", "core/cpu/"},
      {"<zlib.h", "core/io/"},        {"<xxhash.h", "core/io/"},
      {"<cuda", "core/cuda/"},        {"<cublas", "core/cuda/cublas.cpp"},
      {"<cudnn", "core/cuda/cudnn_"}, {"<nvtx", "core/cuda/"},
      {"<jpeglib.h", "core/image/"},  {"<jerror.h", "core/image/"},
      {"<png.h", "core/image/"},      {"<archive", "core/io/"},
      {"<nccl.h", "comm/nccl/"},      {"<boost/", "launch/command_line.cpp"}};
  for (const auto& [file, header] : all_includes()) {
    for (const auto& [vendor, home] : homes) {
      EXPECT_TRUE(!header.starts_with(vendor) || file.starts_with(home)) << file << " includes " << header;
    }
    // The helpers for JSON stand in for the library, and so count as heavy themselves.
    if (file == "launch/versioned_json.hpp") continue;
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
                            file.starts_with(is_cpu ? "comm/host/" : "comm/nccl/") || file.starts_with("comm/c/job.") ||
                            (is_cpu && file == "comm/engine.cpp");
    EXPECT_TRUE(is_at_home || file.starts_with("launch/")) << file << " includes " << header;
  }
}

}  // namespace
}  // namespace ringfuse::testing
