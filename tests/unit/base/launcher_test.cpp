#include "base/launcher.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <string>

#include "base/scope_exit.hpp"

namespace base {
namespace {

std::string place_with(const std::map<std::string, std::string>& variables) {
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  const ScopeExit clear([&] {
    for (const auto& variable : variables) ::unsetenv(variable.first.c_str());
  });
  const LaunchPlace place = launch_place();
  return std::to_string(place.rank) + " of " + (place.ranks ? std::to_string(*place.ranks) : "some");
}

TEST(Launcher, EachNamesTheRankInItsOwnWayAndTheInnermostCounts) {
  EXPECT_EQ(place_with({{"MV2_COMM_WORLD_RANK", "3"}, {"MV2_COMM_WORLD_SIZE", "8"}}), "3 of 8");
  EXPECT_EQ(place_with({{"PALS_RANKID", "5"}}), "5 of some");
  EXPECT_EQ(place_with({{"FLUX_TASK_RANK", "1"}, {"FLUX_JOB_SIZE", "2"}}), "1 of 2");
  EXPECT_EQ(place_with({{"PMI_ID", "2"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}}), "2 of some");
}

}  // namespace
}  // namespace base
