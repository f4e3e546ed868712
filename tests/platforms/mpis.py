"""The archive on the MPIs that Debian lacks: the C and C++ programs of tests/mpi/, and `run` on each."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import harness
from common import conda, installed_build, main, run_program
from common.builds import TESTS, source_of
from common.provide import do
from harness.options import read_options

CONDA_COMPILERS = ["env", "MPICH_CC=gcc", "OMPI_CC=gcc"]


@dataclass
class Mpi:
    name: str
    family: str  # whose launcher it has
    mpirun: object
    mpicc: object
    version: float  # of the standard, by its mpi.h
    flags: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    unsupported: tuple = ()  # programs for what the manual says is refused or waited for on it

    def build(self, *programs):
        return installed_build(self.name, self.family, self.mpirun, self.mpicc, programs, CONDA_COMPILERS,
                               self.flags)

    def job(self, *arguments, **options):
        job = harness.Job(*arguments, **options)
        job.prefix = ["env", *(f"{name}={value}" for name, value in self.env.items())]
        return job

    def programs(self):
        """With the mode that shows the most."""
        for source in sorted((TESTS / "mpi").glob("*.c*")):
            options = read_options(source)
            modes = options.get("modes", "restart").split()
            family = "abi" if "abi" in self.name else self.family
            if (family in options.get("mpi", family).split() and "bindings" not in options
                    and float(options.get("mpi-version", 0)) <= self.version
                    and source.stem not in self.unsupported):
                yield source.stem, "restart" if "restart" in modes else "continue"


def is_alone(program):
    return "alone" in read_options(source_of(program))


def intel_variables(prefix):
    return {"I_MPI_ROOT": prefix, "FI_PROVIDER_PATH": prefix / "lib", "LD_LIBRARY_PATH": prefix / "lib",
            "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "I_MPI_WAIT_MODE": "0",
            "I_MPI_THREAD_YIELD": "2", "I_MPI_FABRICS": "shm"}


STRAGGLERS = ("straggler_collectives", "straggler_messages", "straggler_other_calls", "straggler_threads")


def intel():
    """Its package has no headers, and MPICH's have the same binary interface."""
    prefix = conda("intel-mpi", "impi_rt=2021")
    headers = [word for word in do("mpicc.mpich", "-show").split() if word.startswith("-I")]
    return Mpi("intel", "mpich", prefix / "bin/mpiexec.hydra", "cc", 4.0,
               [*headers, f"-L{prefix}/lib", "-lmpi"], intel_variables(prefix), STRAGGLERS)


def mvapich():
    prefix = conda("mvapich", "mvapich=4")
    return Mpi("mvapich", "mpich", prefix / "bin/mpirun", prefix / "bin/mpicc", 4.1)


def mpich_5():
    prefix = conda("mpich-5", "mpich=5")
    return Mpi("mpich-5", "mpich", prefix / "bin/mpirun", prefix / "bin/mpicc", 5.0,
               [f"-Wl,-rpath,{prefix}/lib"])


def openmpi_5():
    prefix = conda("openmpi-5", "openmpi=5")
    return Mpi("openmpi-5", "openmpi", prefix / "bin/mpirun", prefix / "bin/mpicc", 3.1,
               unsupported=("spawned",))


def standard_abi():
    prefix = conda("mpich-5", "mpich=5")
    return Mpi("abi", "mpich", prefix / "bin/mpirun", "cc", 5.0,
               ["-DMPI_ABI", f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi_abi"],
               {"LD_LIBRARY_PATH": prefix / "lib"}, STRAGGLERS)


class Mpis(harness.TestCase):
    def expect_programs_to_pass(self, mpi):
        wanted = os.environ.get("TEST_PROGRAMS", "").split()
        programs = {name: mode for name, mode in mpi.programs() if not wanted or name in wanted}
        self.assertTrue(programs)
        build = mpi.build()

        def run(name):
            mpi.build(name)
            run_program(build, name, os.environ.get("TEST_MODE", programs[name]), mpi.job)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            runs = {name: pool.submit(run, name) for name in programs if not is_alone(name)}
        with ThreadPoolExecutor(1) as pool:
            runs |= {name: pool.submit(run, name) for name in programs if is_alone(name)}
        failures = [f"{name}: {done.exception()}" for name, done in runs.items() if done.exception()]
        print(f"{mpi.name}: {len(runs) - len(failures)} of {len(runs)} programs pass", flush=True)
        self.assertFalse(failures, "\n".join(["", *failures]))

    def supervised(self, job, mpi):
        """An unmodified program, and a line that has nothing of ours."""
        job.prefix = ["env", *(f"{name}={value}" for name, value in mpi.env.items())]
        job.launch_with(job.build.command, "run", "--dir", job.dir, "--max-restarts", 0, "--",
                        mpi.mpirun, "-n", job.ranks,
                        "env", f"TEST_BOARD={job.rank_variables()['TEST_BOARD']}", *job.line)
        job.wait_at(1)
        job.wait_until_running()

    def test_run_stops_and_resumes_an_unmodified_program(self):
        for mpi in (intel(), mvapich(), mpich_5(), openmpi_5(), standard_abi()):
            with self.subTest(mpi.name), harness.Job(build=mpi.build("worker")) as job:
                self.supervised(job, mpi)
                job.stop()
                self.supervised(job, mpi)
                job.finish()

    def test_a_job_of_the_standard_abi_goes_to_another_implementation_and_back(self):
        with harness.Job(build=standard_abi().build("worker")) as job:
            self.supervised(job, standard_abi())
            for mpi, is_away in ((intel(), True), (intel(), True), (standard_abi(), False), (intel(), True)):
                job.stop()
                self.supervised(job, mpi)
                self.assertEqual("goes on under" in job.launch.output, is_away)
            job.finish()

    def test_programs_on_intel_mpi(self):
        self.expect_programs_to_pass(intel())

    def test_programs_on_mvapich(self):
        self.expect_programs_to_pass(mvapich())

    def test_programs_on_the_standard_abi(self):
        self.expect_programs_to_pass(standard_abi())

    def test_programs_on_mpich_5(self):
        self.expect_programs_to_pass(mpich_5())

    def test_programs_on_openmpi_5(self):
        self.expect_programs_to_pass(openmpi_5())


if __name__ == "__main__":
    main()
