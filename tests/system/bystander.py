"""The library does no harm beside other allocators, symbols, transports and limits of the program's."""
# test-once: yes

import ctypes.util
import stat
import subprocess
from pathlib import Path

import harness

SUPPORT = Path(__file__).resolve().parent.parent / "support"

OWN_NAMES = """
int mpi_wait(int value) { return value + 1; }
int mpi_init(int value) { return value + 2; }
int mpi_finalize_(int value) { return value + 3; }
int ckpt_checkpoint(int value) { return value + 4; }
static int (*volatile table[])(int) = {mpi_init};
int ENTRY(void) { return mpi_wait(0) + mpi_init(0) + mpi_finalize_(0) + ckpt_checkpoint(0) + table[0](0); }
"""
NAMES_OF_LIBC = """
double times[4];
double splice(double value) { return 2 * value; }
int linked_entry(void) { return (times[1] = splice(6.0)); }
"""
USES_OWN_NAMES = """
#include <dlfcn.h>
#include "mpitest.h"
int linked_entry(void);
int main(void) {
  test_init();
  int (*entry)(void) = dlsym(dlopen("./plugin.so", RTLD_LAZY), "ENTRY");
  test_checkpoint();
  CHECK_EQ(entry(), 12);
  CHECK_EQ(linked_entry(), 12);
  return test_finalize();
}
"""
USES_TRANSPORT = """
#include <stddef.h>
#include "mpitest.h"
int FUNCTION(void*);
int main(void) {
  test_init();
  test_checkpoint();
  FUNCTION(NULL);
  test_checkpoint();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}
"""


class Bystander(harness.TestCase):
    def compile(self, job, name, source, *flags):
        tests = self.build.directory / "tests"
        subprocess.run([self.build.mpicc, f"-I{SUPPORT}", "-x", "c", "-", "-x", "none",
                        tests / "libmpitest.a", "-o", job.work / name, *flags],
                       input=source, text=True, check=True, timeout=120)
        job.line = [str(job.work / name)]

    def library(self, name):
        return ctypes.util.find_library(name) or self.skipTest(f"lib{name} is not installed")

    def preloading(self, *libraries):
        paths = ":".join(map(str, [*libraries, self.build.program("yield.so")]))
        return self.job("worker", env={"LD_PRELOAD": paths, "ASAN_OPTIONS": "detect_leaks=0"})

    def stop_and_resume(self, job):
        job.run()
        job.stop()
        job.resume()
        job.finish()

    def test_jemalloc_ahead(self):
        self.stop_and_resume(self.preloading(self.library("jemalloc"), self.build.library))

    def test_tcmalloc_ahead(self):
        self.stop_and_resume(self.preloading(self.library("tcmalloc_minimal"), self.build.library))

    def test_the_address_sanitizer_is_named_and_the_job_runs_on(self):
        job = self.preloading(self.library("asan"), self.build.library)
        job.run()
        job.command("checkpoint", "--stop").expect_failure("address sanitizer")
        job.finish()

    def test_the_programs_own_symbols_stay_its_own(self):
        job = self.job()
        self.compile(job, "plugin.so", OWN_NAMES, "-shared", "-fPIC")
        self.compile(job, "linked.so", NAMES_OF_LIBC, "-shared", "-fPIC")
        self.compile(job, "program", USES_OWN_NAMES, job.work / "linked.so")
        self.stop_and_resume(job)

    def test_an_imported_transport_resumes_and_a_called_one_is_named(self):
        name, function = {"mpich": ("ucs", "ucs_get_page_size"),
                          "openmpi": ("pmix", "PMIx_Initialized")}[self.build.mpi]
        job = self.job()
        self.compile(job, "program", USES_TRANSPORT, f"-DFUNCTION={function}",
                     f"-l:{self.library(name)}", "-Wl,-z,now")
        job.run()
        job.stop()
        job.resume()
        job.release(1)
        job.wait_at(2)
        job.command("checkpoint", "--stop").expect_failure(f"called {function}")
        job.finish(2)

    def test_a_umask_and_limits_that_leave_nothing(self):
        job = self.job("restricted", "0777", ordinary_user=True)
        job.run()
        job.checkpoint()
        job.stop()
        job.resume()
        job.stop()
        for path in job.dir.rglob("*"):
            self.assertIn(stat.S_IMODE(path.stat().st_mode), (0o400, 0o600, 0o700), path)
        job.resume()
        job.finish()


if __name__ == "__main__":
    harness.main()
