#include <ringfuse/launch/tools/run/restart_policy.hpp>

#include "support/errors.hpp"

namespace ringfuse::testing {
namespace {

/// Each letter is a failed start: k for a kill, h for a lost host, e for an error, b for bad input and d for a
/// divergence. A capital has saved a checkpoint. After +, the hosts would change; after -, the job has shrunk. Returns
/// the status with which the last start ends the job, or -1 for a restart.
int status_after(std::string_view starts, int max_restarts = 100) {
  using Kind = launch::supervisor::Failure::Kind;
  launch::supervisor::RestartPolicy policy(max_restarts, 2);
  int status = -1;
  char before = ' ';
  for (const char letter : starts) {
    const int kind = std::tolower(letter);
    if (std::isalpha(letter) != 0) {
      EXPECT_EQ(status, -1) << starts << " has ended early";
      const auto end = policy.after({.kind = kind == 'k'   ? Kind::rank_lost
                                             : kind == 'h' ? Kind::host_lost
                                                           : Kind::error,
                                     .status = kind == 'b' ? 2 : 9},
                                    {kind != 'd', kind != letter, before == '+', before == '-'});
      status = end ? end->status : -1;
    }
    before = letter;
  }
  return status;
}

TEST(RestartPolicy, RestartsOnlyWhatMayEndOtherwise) {
  for (const auto& [starts, status] : std::vector<std::pair<std::string, int>>{{"kk", -1},
                                                                               {"kkk", 1},
                                                                               {"kkKkKKKK", -1},
                                                                               {"Kkk", 1},
                                                                               {"hhhhkhkh", -1},
                                                                               {"kkHkk", -1},
                                                                               {"e", 9},
                                                                               {"EEEE", -1},
                                                                               {"Ee", 9},
                                                                               {"E+e", -1},
                                                                               {"E+e+e", 1},
                                                                               {"B", 2},
                                                                               {"+b", 2},
                                                                               {"D", 9},
                                                                               {"H-d", 9},
                                                                               {"H-b", 75},
                                                                               {"H-e", 75},
                                                                               {"H-k-k-k", 75},
                                                                               {"H-B", 2}})
    EXPECT_EQ(status_after(starts), status) << starts;
  EXPECT_EQ(status_after("KHE", 3), -1);
  EXPECT_EQ(status_after("KHEK", 3), 1);
  EXPECT_EQ(status_after("K", 0), 9);
}

}  // namespace
}  // namespace ringfuse::testing
