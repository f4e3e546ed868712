"""Hosts that differ from this one: in their kernel, their devices, and what else runs or is preloaded."""
# test-once: yes

import glob
import os
import re
import shutil
import unittest

import harness
from harness.victims import with_role


class Hosts(harness.TestCase):
    def preload(self, job, library, first=False):
        ours = job.rank_variables()["LD_PRELOAD"]
        job.env["LD_PRELOAD"] = f"{library}:{ours}" if first else f"{ours}:{library}"

    def installed(self, pattern):
        found = glob.glob(f"/usr/lib/*/{pattern}")
        self.assertTrue(found, f"{pattern} is not installed. Run ci/setup.")
        return found[0]

    def stop_and_finish(self, job):
        job.run()
        job.stop()
        job.resume()
        job.finish()

    def test_an_old_kernel_stops_a_job_at_its_start_and_at_its_restart(self):
        job = self.job()
        old = self.build.program("old_kernel")
        cause = "lacks close_range, pidfd_open"
        job.spawn(old, self.build.command, "doctor").expect_failure(cause)
        job.launch_with(old, *job.launch_line()).expect_failure(cause, "Linux 5.9")
        self.assertEqual(job.announcements(), [])
        job.run()
        job.stop()
        job.launch_with(old, *job.launch_line()).expect_failure(cause)
        job.resume()
        job.finish()

    def test_data_sets_need_no_new_kernel(self):
        job = self.job("data_script")
        line = ["sh", "-c", 'echo input | "$@"', "sh", self.build.program("old_kernel"), self.build.command,
                "run", "--max-restarts=0", "--", *job.launch_line()]
        (job.work / "script").write_text("open=a protect=8 fill=5 commit wait exit=3")
        job.launch_with(*line).expect_exit(3)
        (job.work / "script").write_text("open=a protect=8 restore close")
        self.assertRegex(job.launch_with(*line).expect_exit(0), r"(?m)^restore: 5$")

    def test_mpi_does_not_find_knem_in_a_job_that_forks(self):
        job = self.job()
        self.preload(job, self.build.program("devices.so"))
        self.stop_and_finish(job)
        for launch in job.launches:
            self.assertEqual(set(re.findall(r"KNEM is (\w+)", launch.output)), {"absent"})
        job.start(env={"CKPT_DIR": None})
        self.assertIn("KNEM is there", job.launch.expect_exit(0))

    def test_pinned_memory_is_refused_where_a_fork_would_share_it(self):
        # The kernel does not count what root pins in this way.
        job = self.job(env={"RELEASE": "4.18.0-553.el8_10.x86_64"}, ordinary_user=True)
        self.preload(job, shutil.copy(self.build.program("devices.so"), job.root))
        if job.start().wait_for("cannot pin|memory is pinned|@test storm")[0] == "cannot pin":
            self.skipTest("io_uring is off on this machine")
        job.launch.expect_failure("Linux 4.18.0-553.el8_10.x86_64 would leave the device with stale pages")
        self.assertEqual(job.announcements(), [])
        job.run({"RELEASE": "5.10.0"})
        job.stop()
        job.resume()
        job.command("checkpoint").expect_failure("memory is pinned")
        job.finish()

    def test_resumed_jobs_on_one_host_have_different_pids(self):
        jobs = [self.job(ordinary_user=True) for _ in range(2)]
        for job in jobs:
            job.run()
            job.stop()
            job.resume()
        for job in jobs:
            seen = {int(re.search(rb"NSpid:.*\b(\d+)\n", rank.read("status"))[1])
                    for rank in with_role(job.launch, "rank")}
            self.assertEqual(len(seen), job.ranks)
            self.assertLessEqual(seen, {process.pid for process in job.launch.processes()})
            job.finish()

    def test_llvms_openmp_gets_the_new_launchers_cpus(self):
        first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
        job = self.job("bound_threads", "late", ranks=1, env={"KMP_AFFINITY": "compact"})
        self.preload(job, self.installed("libomp.so.5"))
        # It reads its CPUs in the second launch, and starts its threads in the third.
        for point, cpu in ((1, first), (2, last)):
            job.launch_with("taskset", "-c", cpu, *job.launch_line())
            job.wait_at(point)
            job.stop()
            job.release(1)
        job.launch_with("taskset", "-c", first, *job.launch_line())
        job.finish(2)
        self.assertEqual(sorted(re.findall(r"thread (\d) may use CPU (\d+)", job.output)),
                         [("0", str(first)), ("1", str(first))])

    @unittest.skipUnless(os.geteuid() == 0, "it mounts a /dev/shm for what libfaketime leaves behind")
    def test_libfaketime_before_and_behind_the_library(self):
        for first in (True, False):
            job = self.job(env={"FAKETIME": "+1d", "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
            job.prefix = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs shm /dev/shm && exec "$@"', "sh"]
            self.preload(job, self.installed("faketime/libfaketimeMT.so.1"), first)
            self.stop_and_finish(job)


if __name__ == "__main__":
    harness.main()
