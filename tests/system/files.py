"""The job's files after restarts that are out of the ordinary. tests/mpi/files_* have the kinds of change."""
# test-once: yes

import os
import shutil
import stat
import tempfile
from pathlib import Path

import harness


class FileCase(harness.TestCase):
    def advance(self, job, *points):
        for point in points:
            job.release(point)
            job.wait_at(point + 1)

    def run_past_a_checkpoint(self, **options):
        """Leaves a dead job whose checkpoint is from before it wrote "2"."""
        job = self.job("file_worker", **options)
        (job.work / "input").write_text("first")
        (job.work / "deck").write_text("first")
        job.run()
        self.advance(job, 1)
        job.checkpoint()
        self.advance(job, 2, 3)
        job.kill()
        return job

    def expect_whole(self, job, work=None):
        job.finish(4)
        for name in ("held.0", "held.1", "closed.0", "closed.1"):
            self.assertEqual(((work or job.work) / name).read_text(), "123", name)


class Rollback(FileCase):
    def test_several_restarts_from_one_checkpoint(self):
        job = self.run_past_a_checkpoint(ordinary_user=True)
        job.resume()
        for name in ("closed.0", "closed.1"):
            job.wait_until(lambda: (job.work / name).read_text() == "123", "the job to write again")
        job.kill()
        job.start()
        self.expect_whole(job)
        self.assertIn("rolled 4 files back", job.launches[1].output)
        self.assertNotIn("warning", job.output)
        aside = [path.read_text() for path in (job.dir / "ckptpmpi-set-aside").rglob("held.0*")]
        self.assertIn("23", aside)

    def test_older_checkpoint_past_a_failed_one(self):
        job = self.job("file_worker")
        holds = job.hold("writer.syncing")
        job.run()
        for point in (1, 2, 3):
            command = job.command("checkpoint")
            writers = [holds.wait("writer.syncing", rank=rank) for rank in (0, 1)]
            if point == 2:
                writers[0].process.signal(9)
            for writer in writers:
                writer.release()
            self.assertEqual(command.wait() == 0, point != 2)
            self.advance(job, point)
        job.kill()
        job.restart("--id", 1)
        self.expect_whole(job)

    def test_crash_during_the_rollback(self):
        job = self.run_past_a_checkpoint()
        holds = job.hold("rollback.step")
        job.start()
        holds.wait("rollback.step", rank=0)
        job.kill()
        job.start(env={"CKPT_TEST_HOLD_AT": None})
        self.expect_whole(job)

    def test_file_on_a_hosts_own_disk(self):
        local = Path(tempfile.mkdtemp(dir="/dev/shm"))
        self.addCleanup(shutil.rmtree, local)
        job = self.run_past_a_checkpoint(env={"ALSO": str(local / "shared")})
        job.start()
        self.expect_whole(job)
        self.assertEqual(sorted((local / "shared").read_text()), sorted("112233"))

    def test_excluded_file_and_the_batch_scripts_output_are_left(self):
        job = self.run_past_a_checkpoint(env={"ALSO": "batch.out", "CKPT_FILES_EXCLUDE": "closed.*"})
        job.launch_with("sh", "-c", 'exec "$@" 2>> batch.out', "sh", *job.launch_line())
        job.finish(4)
        self.assertEqual((job.work / "held.0").read_text(), "123")
        self.assertEqual((job.work / "closed.0").read_text(), "12323")
        self.assertEqual(sorted((job.work / "batch.out").read_text()[:6]), sorted("112233"))


class Surroundings(FileCase):
    def test_moved_directories(self):
        job = self.run_past_a_checkpoint()
        old = job.work
        job.work = Path(shutil.copytree(old, job.root / "néw place", copy_function=shutil.copy))
        job.dir = job.dir.rename(job.root / "moved checkpoints")
        shutil.rmtree(old)
        job.start(env={"CKPT_PATH_MAP": f"{old}={job.work}"})
        self.expect_whole(job)
        self.assertNotIn("warning", job.output)

    def test_a_map_through_a_symbolic_link_after_a_launch_that_lacked_it(self):
        job = self.run_past_a_checkpoint()
        (job.root / "scratch").symlink_to(job.root)
        old = job.root / "scratch" / job.work.name
        job.work = job.work.rename(job.root / "new")
        job.start().expect_failure("CKPT_PATH_MAP")
        job.start(env={"CKPT_PATH_MAP": f"{old}={job.work}"})
        self.expect_whole(job)

    def test_a_copy_of_the_checkpoints_tells_of_files_that_it_cannot_take_back(self):
        job = self.job("file_worker")
        job.run()
        self.advance(job, 1)
        job.stop()
        backup = Path(shutil.copytree(job.dir, job.root / "backup"))
        job.resume()
        self.advance(job, 2)
        job.kill()
        job.dir = backup
        job.start().expect_failure("has grown from 1 to 2 bytes", "CKPT_ACCEPT=files")

    def test_a_mapped_file_that_is_rewritten_before_the_writer_copies_it(self):
        job = self.job("file_worker", env={"MAPPED": "1"}, ranks=1)
        (job.work / "table").write_text("0")
        holds = job.hold("writer.started")
        job.run()
        self.advance(job, 1)
        command = job.command("checkpoint")
        writer = holds.wait("writer.started")
        self.advance(job, 2, 3)
        writer.release()
        command.expect_exit(0)
        job.kill()
        job.start()
        job.finish(4)
        self.assertNotIn("warning", job.output)

    def test_standard_input_goes_on_where_it_was(self):
        job = self.job("file_worker", env={"ECHO": "1"})
        (job.work / "script").write_text("abc")
        line = ("sh", "-c", 'exec "$@" < script', "sh", *job.launch_line())
        job.launch_with(*line)
        job.wait_at(1)
        self.advance(job, 1)
        job.stop()
        job.launch_with(*line)
        for point in (2, 3):
            job.release(point)
        self.expect_whole(job)
        self.assertEqual((job.work / "echo").read_text(), "abc")


class Devices(FileCase):
    def test_a_gpu_refuses_the_checkpoint_and_the_job_runs_on(self):
        job = self.job("gpu_holder")
        node = job.root / "nvidia0"
        try:
            os.mknod(node, stat.S_IFCHR | 0o600, os.stat("/dev/zero").st_rdev)
            node.open("rb").close()
        except PermissionError:
            self.skipTest("needs root, and a scratch directory that may hold devices")
        job.env["GPU"] = str(node)
        job.run()
        for point in (1, 2, 3):
            job.command("checkpoint", "--stop").expect_failure("rank 1", f"a GPU ({node})")
            self.advance(job, point)
        job.stop()
        job.resume()
        job.finish(4)


if __name__ == "__main__":
    harness.main()
