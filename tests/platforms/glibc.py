"""The one archive, for an ordinary user on glibc 2.28, 2.31 (Debian 11) and 2.41 (Debian 13)."""

import json
import shutil

import common
import harness
from common.builds import TESTS
from common.provide import do

PROGRAMS = sorted(path.stem for kind in ("threads", "process", "files", "cxx_program", "flat_memory")
                  for path in (TESTS / "mpi").glob(f"{kind}*.c*"))
FLAGS = ["-include", TESTS / "platforms/common/newer_functions.h"]
DEBIAN = ("g++", "libc6-dev", "libmpich-dev", "mpich", "libopenmpi-dev", "openmpi-bin", "libhwloc-dev",
          "libjemalloc-dev")


class OnAnotherGlibc:
    """A class gives `glibc`, and provide(), which returns the root, and each MPI's launcher and compiler."""

    @classmethod
    def setUpClass(cls):
        root, mpis = cls.provide()
        cls.system = common.System(root)
        cls.addClassCleanup(cls.system.close)
        # The programs are about libc, so the first MPI is enough for them.
        cls.builds = [common.installed_build(f"glibc-{cls.glibc}-{mpi}", mpi, mpirun, mpicc,
                                             ["worker", *(PROGRAMS if index == 0 else [])],
                                             cls.system.enter(), FLAGS)
                      for index, (mpi, mpirun, mpicc) in enumerate(mpis)]

    def unpack(self, job):
        do("tar", "-cf", job.root / "archive.tar", "-C", common.PREFIX.parent, common.PREFIX.name)
        job.spawn("tar", "-xf", job.root / "archive.tar", "-C", job.root).expect_exit(0)
        return job.root / common.PREFIX.name / "bin/ckptpmpi"

    def test_doctor_passes(self):
        job = self.adopt(self.system.job("worker", build=self.builds[0]))
        report = job.spawn(self.unpack(job), "doctor", "--json", job.line[0]).expect_exit(0)
        details = [finding["detail"] for finding in json.loads(report)]
        self.assertIn(f"glibc {self.glibc} is built as ckptpmpi expects", details)
        self.assertIn(f"{job.root}/{common.PREFIX.name}/libexec/", " ".join(details))

    def run_app(self, job, command):
        job.dir = job.work / "ckpt"
        job.launch_with(command, "run", "--dir", "ckpt", "--", job.build.mpirun, "-n", 2, "./app", 16,
                        env={"TEST_BOARD": job.rank_variables()["TEST_BOARD"]})
        job.wait_until_running()

    def test_a_user_unpacks_runs_stops_and_resumes(self):
        for build in self.builds:
            with self.subTest(build.mpi), self.system.job("worker", build=build) as job:
                command = self.unpack(job)
                shutil.copy(job.line[0], job.work / "app")
                self.run_app(job, command)
                job.wait_at(1)
                job.stop()
                self.run_app(job, command)
                job.checkpoint()
                job.kill()
                self.run_app(job, command)
                job.finish()

    def test_the_installation_moves_while_a_job_is_stopped(self):
        job = self.adopt(self.system.job("worker", build=self.builds[0]))
        command = self.unpack(job)
        shutil.copy(job.line[0], job.work / "app")
        self.run_app(job, command)
        job.wait_at(1)
        job.stop()
        self.run_app(job, command.parents[1].rename(job.root / "moved") / "bin/ckptpmpi")
        job.checkpoint()
        job.finish()

    def test_the_programs_that_exercise_libc(self):
        for program in PROGRAMS:
            with self.subTest(program):
                common.run_program(self.builds[0], program, "restart", self.system.job)


class Sysroot(OnAnotherGlibc, harness.TestCase):
    """AlmaLinux 8's glibc, with everything else from conda-forge."""

    glibc = "2.28"

    @classmethod
    def provide(cls):
        tools = common.conda("conda-2.28", "sysroot_linux-64=2.28", "gxx_linux-64", "mpich", "libhwloc",
                             "jemalloc", "bash", "coreutils", "grep", "sed", "tar", glibc=cls.glibc)

        def make(root):
            shutil.rmtree(root, ignore_errors=True)
            sysroot = tools / "x86_64-conda-linux-gnu/sysroot"
            shutil.copytree(sysroot / "lib64", root / "lib64")
            shutil.copytree(sysroot / "usr/lib64/gconv", root / "usr/lib64/gconv")
            shutil.copy(tools / "lib/libgcc_s.so.1", root / "lib64")  # glibc needs it to cancel a thread
            (root / "etc").mkdir()
            for name in ("passwd", "group"):
                shutil.copy(f"/etc/{name}", root / "etc")
            (root / "bin").mkdir()
            (root / "bin/sh").symlink_to(tools / "bin/bash")
            for program in (tools / "bin").iterdir():
                if program.name != "sh":
                    (root / "bin" / program.name).symlink_to(program)
            (root / "usr/bin").symlink_to("../bin")

        root = common.provided("glibc-2.28", str(tools), make)
        return root, [("mpich", tools / "bin/mpirun", tools / "bin/mpicc")]


class Debian(OnAnotherGlibc):
    @classmethod
    def provide(cls):
        return common.debian(cls.suite, *DEBIAN), [(mpi, f"mpirun.{mpi}", f"mpicc.{mpi}") for mpi in cls.mpis]


class Bullseye(Debian, harness.TestCase):
    glibc, suite, mpis = "2.31", "bullseye", ("openmpi", "mpich")


class Trixie(Debian, harness.TestCase):
    glibc, suite, mpis = "2.41", "trixie", ("openmpi", "mpich")


if __name__ == "__main__":
    common.main()
