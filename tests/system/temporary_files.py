"""What a job makes in temporary directories and on a host's own disks is part of its image."""
# test-once: yes

import shutil
import tempfile
from pathlib import Path

import harness
from harness.hosts import Cluster


class TemporaryDirectories(harness.TestCase):
    def new_tmpdir(self, job, name):
        """As a batch system does between two allocations."""
        old = Path(job.env.get("TMPDIR") or job.root / "tmp")
        if old != Path("/tmp"):
            shutil.rmtree(old, ignore_errors=True)
        new = job.root / name
        new.mkdir()
        shutil.chown(new, job.work.owner())
        job.env["TMPDIR"] = str(new)
        return new

    def test_a_tree_comes_along_to_each_new_tmpdir(self):
        tree = ("expect @/%/data 1", "expect @/%/hard 1", "expect @/%/soft 1", "is-sparse @/%/holes end",
                "has-mode @/%/sealed 400", "has-mode @/%/empty 510", "absent @/%/later", "is-open ~/held.%")
        job = self.job(
            "file_steps", "mkdtemp ~", "mkdir @/%", "put @/%/data 1", "link @/%/data @/%/hard",
            "symlink @/%/data @/%/soft", "sparse @/%/holes end", "put @/%/sealed x", "mode @/%/sealed 400",
            "mkdir @/%/empty", "mode @/%/empty 510", "open ~/held.% w", "write - 1", "point",
            *tree, "add @/%/data 2", "write - 2", "put @/%/later 2", "remove @/%/sealed", "point",
            "expect @/%/hard 12", "write - 3", "expect ^/held.% 123", "shell cp @/%/later @/%/copy",
            "expect @/%/copy 2", ordinary_user=True)
        holds = job.hold("writer.started")
        job.run()
        command = job.command("checkpoint")
        writers = [holds.wait("writer.started", rank=rank) for rank in (0, 1)]
        job.release(1)
        job.wait_at(2)
        for writer in writers:
            writer.release()
        command.expect_exit(0)
        job.env["CKPT_TEST_HOLD_AT"] = None
        for name in (None, "second"):
            job.kill()
            if name:
                self.new_tmpdir(job, name)
            job.start().wait_for("@test meet 2 0")
            job.launch.wait_for("@test meet 2 1")
        job.stop()
        self.new_tmpdir(job, "third")
        job.command("verify").expect_exit(0)
        job.start()
        job.finish(2)
        self.assertNotIn("warning", job.output)

    def test_a_table_that_has_survived_keeps_the_lines_of_others(self):
        job = self.job("file_steps", "0:add ~/table one,", "point", "0:add ~/table two,", "point")
        table = job.root / "tmp" / "table"
        table.write_text("old,")
        job.run()
        job.checkpoint()
        job.release(1)
        job.wait_at(2)
        job.kill()
        with table.open("a") as other:
            other.write("other,")
        job.start()
        job.finish(2)
        self.assertEqual(table.read_text(), "old,one,other,two,")

    def test_tmpdir_is_unset_before_or_after(self):
        name = Path(tempfile.mkdtemp(prefix="ckpt-test-", dir="/tmp"))
        name.rmdir()
        self.addCleanup(shutil.rmtree, name, ignore_errors=True)
        job = self.job("file_steps", f"0:mkdir ~/{name.name}", "barrier", f"add ~/{name.name}/% 1",
                       "add log 1", "point", f"add ^/{name.name}/% 2", "point",
                       f"expect ^/{name.name}/% 12", f"expect ~/{name.name}/% 12")
        unset = ("env", "-u", "TMPDIR")
        job.launch_with(*unset, *job.launch_line())
        job.wait_at(1)
        job.stop()
        shutil.rmtree(name)
        job.resume()
        job.release(1)
        job.wait_at(2)
        job.stop()
        self.assertFalse(name.exists())
        job.launch_with(*unset, *job.launch_line())
        job.finish(2)

    def test_a_large_file_that_a_child_has_made(self):
        """It is copied aside on a disk. In memory there is no room for that, so the job waits."""
        memory = Path(tempfile.mkdtemp(prefix="ckpt-test-", dir="/dev/shm"))
        self.addCleanup(shutil.rmtree, memory)
        for place in ("~", memory):
            job = self.job("file_steps", f"shell yes | head -c 40M > {place}/big", "point",
                           f"shell yes | head -c 40M | cmp - {place}/big", f"remove {place}/big", "point",
                           ranks=1)
            job.run()
            job.checkpoint()
            job.release(1)
            job.wait_at(2)
            job.kill()
            self.assertEqual("so it waits" in job.output, place == memory)
            self.new_tmpdir(job, "next")
            job.start()
            job.finish(2)

    def test_other_jobs_files_are_left_alone(self):
        job = self.job("file_steps", "0:mkdir ~/common", "0:put ~/common/ours 1", "0:put ~/fixed 1", "point",
                       "expect ~/common/ours 1", "expect ~/fixed 1")
        job.run()
        job.stop()
        tmp = job.root / "tmp"
        (tmp / "common/ours").unlink()
        (tmp / "common/theirs").write_text("theirs")
        (tmp / "next").write_text("theirs")
        (tmp / "next").replace(tmp / "fixed")
        job.start().expect_failure("fixed", "may be another job's")
        self.assertFalse((tmp / "common/ours").exists())
        (tmp / "fixed").rename(tmp / "moved")
        job.start()
        job.finish()
        self.assertEqual((tmp / "common/theirs").read_text(), "theirs")


class Hosts(harness.TestCase):
    def setUp(self):
        self.cluster = Cluster(self.build)
        self.addCleanup(self.cluster.close)

    def test_ranks_are_parted_and_joined(self):
        job = self.job("file_steps", "mkdtemp /dev/shm", "0:put @/table t", "open @/held.% w", "write - 1",
                       "point", "expect @/table t", "is-open @/held.%", "write - 2", "point",
                       "expect @/table t", "write - 3", "expect @/held.% 123")
        self.cluster.place(job, 2)
        job.run()
        job.stop()
        self.cluster.place(job, 1)
        job.resume()
        job.release(1)
        job.wait_at(2)
        job.stop()
        self.cluster.place(job, 2)
        job.start()
        job.finish(2)

    def test_a_placement_that_changes_who_shares_a_file_is_refused(self):
        for before, after, cause in ((2, 1, "are now on different hosts"),
                                     (1, 2, "each had a file of their own")):
            job = self.job("file_steps", f"add /dev/shm/log.{before} %", "point")
            self.cluster.place(job, before)
            job.run()
            job.stop()
            self.cluster.place(job, after)
            job.start().expect_failure(f"/dev/shm/log.{before}", cause)


if __name__ == "__main__":
    harness.main()
