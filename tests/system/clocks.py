"""A job moves to a host that has been up for less time, and then to one that has been up for longer."""
# test-mpi: mpich

import os
import unittest

import harness

A_MONTH = str(30 * 24 * 3600)
LONG_UPTIME = ["unshare", "--time", "--fork", "--monotonic", A_MONTH, "--boottime", A_MONTH]


@unittest.skipUnless(os.geteuid() == 0, "only root can make a time namespace")
class Clocks(harness.TestCase):
    def move_between_hosts(self, program, env=None):
        # As root, CRIU would set the clocks itself.
        job = self.job(program, env=env, ordinary_user=True)
        short_uptime = job.prefix
        job.prefix = LONG_UPTIME + short_uptime
        job.run()
        job.stop()

        job.prefix = short_uptime
        job.resume()
        job.release(1, "restarted")
        job.wait_at(2)
        job.stop()

        job.prefix = LONG_UPTIME + short_uptime
        job.resume()
        job.finish(2)

    def test_clocks_never_run_backwards_and_timers_tick_on(self):
        self.move_between_hosts("process_identity",
                                dict.fromkeys(("CHANGED", "REMOVED", "KEPT"), "by-the-launcher"))

    def test_waits_end_neither_early_nor_a_month_late(self):
        self.move_between_hosts("threads_waiting")


if __name__ == "__main__":
    harness.main()
