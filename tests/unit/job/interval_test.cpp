#include "job/interval.hpp"

#include <cmath>

#include "fixture.hpp"
#include "store/disk.hpp"

namespace {

using base::Seconds;
using namespace std::chrono_literals;

// Daly's model of how long a second of work takes, under failures that come at random.
double time_per_work(Seconds interval, Seconds cost, Seconds mtbf) {
  return mtbf / (interval - cost) * std::expm1(interval / mtbf);
}

TEST(BestInterval, NoOtherLosesNoticeablyLessTime) {
  for (const Seconds cost : {Seconds(0.05), Seconds(10), Seconds(600)}) {
    for (const Seconds mtbf : {Seconds(400), Seconds(86400), Seconds(3e7)}) {
      const Seconds best = job::best_interval(cost, mtbf);
      const double loss = time_per_work(best, cost, mtbf) - 1;
      for (const double factor : {0.3, 0.7, 0.9, 1.1, 1.5, 3.0}) {
        EXPECT_LT(loss, 1.002 * (time_per_work(cost + (best - cost) * factor, cost, mtbf) - 1))
            << cost.count() << ' ' << mtbf.count() << ' ' << factor;
      }
    }
  }
  EXPECT_EQ(job::best_interval(100s, 10s), 110s);
}

TEST(IntervalBasis, TheShorterOfTheExpectedAndTheObservedTimeBetweenFailuresCounts) {
  job::IntervalBasis basis{.cost = 2s, .host_mtbf = 1000h, .hosts = 10, .failures = 0, .time_run = 6h};
  EXPECT_EQ(basis.mtbf(), 100h);
  EXPECT_EQ(basis.describe(),
            "every 20.0 min: a checkpoint takes 2 s, and the job is expected to fail every 4.2 days "
            "(CKPT_MTBF of 41.7 days, on 10 hosts)");
  basis.failures = 3;
  EXPECT_EQ(basis.mtbf(), 2h);
  EXPECT_TRUE(basis.describe().ends_with("(3 failures in 6.0 h of running)"));
  basis.time_run = 600h;
  EXPECT_EQ(basis.mtbf(), 100h);
  basis.cost.reset();
  EXPECT_EQ(basis.interval(), 10min);
  EXPECT_EQ((job::IntervalBasis{.cost = 1ms, .host_mtbf = 1h, .failures = 1}).interval(), 1s);
}

class AutoIntervalTest : public RunningJobTest {
 protected:
  job::AutoInterval chooser(Seconds running_for = {}) {
    return {settings.dir, {10000h, 1, base::deadline_in(-running_for), std::nullopt}};
  }
  job::AutoInterval launch(Seconds running_for = {}) {
    start();
    return chooser(running_for);
  }
};

TEST_F(AutoIntervalTest, OnlyALaunchThatEndsUnsavedHasFailed) {
  launch(1h).note_checkpoint(4s, true);
  job::AutoInterval second = launch(2h);
  EXPECT_EQ(second.basis().failures, 0U);
  second.note_checkpoint(2s, false);
  EXPECT_EQ(chooser(2h).basis().failures, 0U);
  const job::IntervalBasis third = launch().basis();
  EXPECT_EQ(third.failures, 1U);
  EXPECT_EQ(third.cost, 3s);
  EXPECT_NEAR(third.mtbf() / 1h, 3, 0.1);
  EXPECT_EQ(job::present_interval(settings.dir).value_or(job::IntervalBasis{}).failures, 1U);
}

TEST_F(AutoIntervalTest, AnotherJobOrADamagedRecordStartsWithNoFailures) {
  launch();
  EXPECT_TRUE(job::record_success(settings.dir, job->launch(), 0, 1));
  EXPECT_EQ(launch().basis().failures, 0U);
  store::replace_file(job::Place(settings.dir).file("interval"), "{");
  EXPECT_EQ(launch().basis().failures, 0U);
  start();
  EXPECT_FALSE(job::present_interval(settings.dir));
  settings.restart = base::RestartPolicy::Never;
  EXPECT_EQ(launch().basis().failures, 0U);
}

}  // namespace
