"""A job outlives changes to its program, its libraries and its directories."""

# test-mpi: openmpi

import os
import re
import shutil
from pathlib import Path

import harness
from harness.victims import with_role


def rebuild(path, contents):
    """As a linker or a package manager does."""
    path.unlink()
    path.write_bytes(contents)
    path.chmod(0o755)


class ChangedCode(harness.TestCase):
    def job_with_own_code(self):
        job = self.job("worker", ordinary_user=True)
        if job.build.directory == self.build.directory:
            job.build = self.build.copy_to(job.root / "build", "worker")
            job.line = [str(job.build.program("worker"))]
        return job

    def give_own_mpi_library(self, job):
        """The system's stands in once this copy is deleted, as an upgrade would."""
        listing = job.spawn("ldd", job.line[0]).expect_exit()
        name, path = re.search(r"(libmpi(?:ch)?\.so\.\d+) => (\S+)", listing).groups()
        job.env["LD_LIBRARY_PATH"] = str(job.root)
        return Path(shutil.copy(path, job.root / name))

    def test_a_program_recompiled_and_then_deleted_in_a_directory_that_moves(self):
        job = self.job_with_own_code()
        program = job.build.program("worker")
        mpi = self.give_own_mpi_library(job)
        job.run()
        job.stop()
        rebuild(program, Path("/bin/false").read_bytes())
        mpi.unlink()
        job.resume()
        self.assertIn(f"goes on with the stored copy: {program}, {mpi}", job.launch.output)
        job.stop()
        program.unlink()
        job.dir = job.dir.rename(job.root / "moved here")
        job.restart()
        job.wait_until_running()
        job.finish()

    def test_another_build_with_the_same_size_and_time(self):
        job = self.job_with_own_code()
        program = job.build.program("worker")
        job.run()
        job.stop()
        before = program.stat()
        rebuild(program, program.read_bytes().replace(b"GNU\0", b"GNU\1", 2))
        os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
        job.resume()
        job.launch.wait_for("goes on with the stored copy")
        job.finish()

    def test_code_replaced_under_the_running_job(self):
        job = self.job_with_own_code()
        mpi = self.give_own_mpi_library(job)
        job.run()
        mpi.unlink()
        for path in (job.build.program("worker"), job.build.program("yield.so"), job.build.library):
            rebuild(path, path.read_bytes() + b"another build")
        for _ in range(2):
            job.stop()
            job.resume()
        job.finish()

    def test_a_whole_tree_that_moves(self):
        job = self.job_with_own_code()
        job.run()
        job.stop()
        old_build, old_work = job.build.directory, job.work
        job.build = harness.Build(old_build.rename(job.root / "new build"), self.build.mpi, self.build.mpirun,
                                  self.build.mpicc)
        (job.root / "build-without-spaces").symlink_to(job.build.directory)  # LD_PRELOAD splits at them
        job.env["LD_PRELOAD"] = ":".join(str(job.root / "build-without-spaces" / part)
                                         for part in ("lib/libckptpmpi.so", "tests/bin/yield.so"))
        job.work = old_work.rename(job.root / "new work")
        job.line = [str(job.build.program("worker"))]
        job.resume({"CKPT_PATH_MAP": f"{old_build}={job.build.directory},{old_work}={job.work}"})
        self.assertNotIn("warning", job.launch.output)
        for rank in with_role(job.launch, "rank"):
            self.assertEqual(os.readlink(f"/proc/{rank.pid}/cwd"), str(job.work))
            self.assertEqual(os.readlink(f"/proc/{rank.pid}/exe"), job.line[0])
        job.checkpoint()
        job.finish()


if __name__ == "__main__":
    harness.main()
