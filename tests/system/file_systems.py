"""Jobs on file systems that lack something, as BeeGFS, Lustre and NFS can."""
# test-once: yes

import errno
import os
import unittest

import harness
from harness.flaky_disk import FlakyDisk


@unittest.skipUnless(FlakyDisk.is_available(), "FUSE needs root")
class FileSystems(harness.TestCase):
    def on_disk(self, job, trait=""):
        disk = FlakyDisk(job, trait=trait)
        job.dir = disk.path / "ckpt"
        return disk

    def test_without_locks_nobody_waits_for_a_job_that_is_surely_gone(self):
        job = self.job()
        self.on_disk(job, "no-locks")
        job.run()
        job.stop()
        # The next allocation is on another host.
        owner = job.dir / "ckptpmpi-job" / "owner"
        stopped = owner.stat()
        token, _, *rest = owner.read_text().splitlines(keepends=True)
        owner.write_text("".join([token, "another boot\n", *rest]))
        job.spawn("touch", f"--date=@{stopped.st_mtime}", owner).expect_exit(0)
        job.resume()
        job.spawn(*job.launch_line()).expect_failure("in use by a job that is still running")
        job.kill()
        job.resume()
        job.finish()
        self.assertNotIn("to be sure that", job.output)

    def test_without_links_across_directories_images_and_removed_files_are_copied(self):
        job = self.job("worker", 8)
        self.on_disk(job, "near-links")
        job.run()
        job.checkpoint()
        job.stop()
        self.assertEqual({pack.stat().st_nlink for pack in job.dir.glob("*/*.pack")}, {1})
        job.resume()
        job.finish()

        job = self.job("file_remover", ranks=1)
        disk = self.on_disk(job, "near-links")
        victim = disk.path / "victim"
        victim.write_text("precious")
        job.line.append(str(victim))
        job.run()
        job.checkpoint()
        job.release()
        job.wait_at(2)
        self.assertFalse(victim.exists())
        job.kill()
        job.resume()
        job.finish(2)

    def test_a_full_quota_that_no_write_reports_costs_only_that_checkpoint(self):
        job = self.job()
        disk = self.on_disk(job)
        job.run()
        job.stop()
        holds = job.hold("writer.dumping")
        job.resume()
        request = job.command("checkpoint")
        holds.wait("writer.dumping", 1)
        disk.lose_writes(errno.EDQUOT)
        holds.release_all()
        request.expect_failure("quota")
        disk.lose_writes(0)
        self.assertEqual([checkpoint["id"] for checkpoint in job.checkpoints()], [1])
        job.kill()
        job.resume()
        job.finish()

    def test_a_job_whose_own_writes_were_lost_to_the_quota_goes_back_to_its_checkpoint(self):
        self.lose_the_jobs_writes(errno.EDQUOT)

    def test_and_so_does_one_whose_writes_were_lost_to_an_error(self):
        self.lose_the_jobs_writes(errno.EIO)

    def lose_the_jobs_writes(self, error):
        job = self.job("file_worker", ranks=1)
        disk = FlakyDisk(job)
        job.env["ALSO"] = str(disk.path / "results")
        job.run()
        job.checkpoint()
        job.release(1)
        job.wait_at(2)
        disk.lose_writes(error)
        job.command("checkpoint")
        job.launch.expect_failure(f"results: {os.strerror(error)}", "so the job ends")
        disk.lose_writes(0)
        job.resume()
        job.release(2)
        job.release(3)
        job.finish(4)
        self.assertEqual((disk.path / "results").read_text(), "123")


if __name__ == "__main__":
    harness.main()
