#include "store/outage.hpp"

#include <sys/resource.h>

#include "fixture.hpp"
#include "job/launch.hpp"

namespace {

// No descriptor can be opened from now until the process first sleeps, as it does between two tries.
class Shortage {
 public:
  Shortage() {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const long sleeps = sleeps_so_far();
    const rlimit none{0, before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &none);
    relief_ = std::jthread([this, sleeps](const std::stop_token& stop) {
      while (!stop.stop_requested() && sleeps_so_far() == sleeps) std::this_thread::yield();
      ::setrlimit(RLIMIT_NOFILE, &before_);
    });
  }

 private:
  static long sleeps_so_far() {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
  }

  rlimit before_{};
  std::jthread relief_;
};

using OutageTest = RunningJobTest;

TEST_F(OutageTest, AShortageThatPassesIsNotDamage) {
  start();
  const store::Checkpoint saved = checkpoints()->describe(save());
  {
    const Shortage shortage;
    EXPECT_EQ(job::decide_launch(settings, identity, 1).action, job::Launch::Action::Resume);
  }
  {
    const Shortage shortage;
    EXPECT_EQ(checkpoints()->read_rank(manifest(1), 0)->get("pages"), "state");
  }
  const Shortage shortage;
  EXPECT_TRUE(checkpoints()->verify(saved, store::Repair::No, [](std::uint64_t) {}).damage.empty());
}

}  // namespace
