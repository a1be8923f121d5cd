#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

// The `main` of all GoogleTest programs. It records each skip for tests/report_skips.py, as skips.py does for pytest.

namespace {

/// Each record is a file of its own, so that parallel tests need no lock.
void record_skip(const std::string& name, const std::string& reason) {
  const char* folder = std::getenv("RINGFUSE_TEST_SKIPS");
  if (folder == nullptr || *folder == '\0') return;
  std::filesystem::create_directories(folder);
  std::string path = std::filesystem::path(folder) / "skip-XXXXXX";
  const std::string line = name + ": " + (reason.empty() ? "no reason given" : reason) + '\n';
  const int file = mkstemp(path.data());
  // Another user may write the report.
  if (file < 0 || fchmod(file, 0644) != 0 || write(file, line.data(), line.size()) != std::ssize(line) ||
      close(file) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot record a skip in " + path);
  }
}

class SkipRecorder : public ::testing::EmptyTestEventListener {
  void OnTestEnd(const ::testing::TestInfo& test) override {
    const ::testing::TestResult& result = *test.result();
    if (!result.Skipped()) return;
    std::string reason;
    for (int part = 0; part < result.total_part_count(); ++part) {
      if (result.GetTestPartResult(part).skipped()) reason = result.GetTestPartResult(part).message();
    }
    record_skip(std::string(test.test_suite_name()) + '.' + test.name(), reason);
  }
};

}  // namespace

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  ::testing::UnitTest::GetInstance()->listeners().Append(new SkipRecorder);  // GoogleTest owns it.
  return RUN_ALL_TESTS();
}
