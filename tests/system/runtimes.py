"""Java, R and Python jobs are checkpointed by a signal, stopped and resumed, twice."""

import subprocess
from pathlib import Path

import harness

TESTS = Path(__file__).resolve().parent.parent
WORKLOADS = TESTS / "workloads"

GLUE = """
#include "mpitest.h"
void Java_Ring_begin(void) { test_init_thread(MPI_THREAD_SERIALIZED); }
void Java_Ring_point(void) { test_checkpoint(); }
void Java_Ring_exercise(void) { test_exercise(MPI_COMM_WORLD); }
void Java_Ring_end(void) { test_finalize(); }
void begin_from_r(const int* rank, const int* size) { test_begin(*rank, *size); }
"""


class Runtimes(harness.TestCase):
    def stop_twice(self, *line, **options):
        job = self.job(Path(line[0]), *line[1:], "./glue.so", **options)
        job.line[-1] = str(job.work / "glue.so")
        subprocess.run([self.build.mpicc, "-shared", "-fPIC", f"-I{TESTS / 'support'}", "-x", "c", "-",
                        "-x", "none", self.build.directory / "tests" / "libmpitest.a", "-o", job.line[-1]],
                       input=GLUE, text=True, check=True, timeout=120)
        job.start()
        for point in (1, 2):
            job.wait_at(point)
            job.signal()  # both the JVM and R have a use of their own for SIGUSR2
            job.wait_for_checkpoint(newer_than=2 * point - 2)
            job.stop()
            job.resume()
            job.release(point)
        job.finish(2)

    def require_open_mpi(self):
        if self.build.mpi != "openmpi":
            self.skipTest("Debian builds the module for Open MPI")

    def test_java(self):
        classes = self.job().work
        subprocess.run(["javac", "-d", classes, WORKLOADS / "Ring.java"], check=True, timeout=120)
        # UCX would take SIGSEGV from the JVM as it loads, with or without the library.
        self.stop_twice("java", "-cp", classes, "Ring", env={"UCX_ERROR_SIGNALS": ""})

    def test_rmpi(self):
        self.require_open_mpi()
        self.stop_twice("Rscript", WORKLOADS / "ring.R")

    def test_mpi4py(self):
        self.require_open_mpi()
        self.stop_twice("/usr/bin/python3", WORKLOADS / "calls.py")


if __name__ == "__main__":
    harness.main()
