"""The library binds to the MPI that the program loads, and `run` gets it to the ranks."""

import re
import shlex

import harness
from harness.hosts import Cluster

HELLO = """
#include <mpi.h>
#include <stdio.h>
int main(int count, char** words) {
  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Init(&count, &words);
  MPI_Get_library_version(version, &length);
  puts(version);
  return MPI_Finalize();
}
"""
# An MPI that is nobody's, with a function of its own.
STRANGER = """
#include <stdio.h>
int PMPI_Init(void) { return puts("the stranger has started") < 0; }
int MPI_Init(void) { return PMPI_Init(); }
"""


class Binding(harness.TestCase):
    def compile(self, job, name, text, *options, compiler=None):
        (job.work / f"{name}.c").write_text(text)
        job.spawn(compiler or self.build.mpicc, f"{name}.c", "-o", name, *options).expect_exit(0)
        return f"./{name}"

    def linked(self):
        return [f"-L{self.build.library.parent}", f"-Wl,-rpath,{self.build.library.parent}", "-lckptpmpi"]

    def test_it_needs_no_mpi_and_serves_the_other_one(self):
        job = self.job(build=self.build.other())
        self.assertNotIn("libmpi", job.spawn("readelf", "--dynamic", self.build.library).expect_exit(0))
        preload = job.rank_variables()["LD_PRELOAD"]
        job.env["LD_PRELOAD"] = preload.replace(str(job.build.library), str(self.build.library))
        job.run()
        job.stop()
        job.resume()
        job.finish()

    def test_a_linker_keeps_the_programs_mpi(self):
        job = self.job(ranks=1, preload=False)
        program = self.compile(job, "hello", HELLO, "-Wl,--as-needed", *self.linked())
        needed = job.spawn("readelf", "--dynamic", program).expect_exit(0)
        self.assertRegex(needed, r"(?s)libckptpmpi.*libmpi")
        job.start(program).expect_exit(0)
        self.assertIn("finished", job.command("status").expect_exit(0))
        if self.build.mpi == "mpich":  # as other linkers leave it
            job.spawn("patchelf", "--remove-needed", "libmpich.so.12", program).expect_exit(0)
            self.assertIn("MPICH Version", job.start(program).expect_exit(0))

    def test_an_mpi_of_no_known_family_runs_but_is_not_trusted_with_checkpoints(self):
        job = self.job()
        self.compile(job, "libstranger.so", STRANGER, "-shared", "-fPIC", compiler="cc")
        program = self.compile(job, "user", "int MPI_Init(void); int main(void) { return MPI_Init(); }",
                               "./libstranger.so", compiler="cc")
        preload = {"LD_PRELOAD": str(self.build.library)}
        self.assertIn("the stranger has started", job.spawn(program, env=preload).expect_exit(0))
        refused = job.spawn(program, env={**preload, "CKPT_DIR": str(job.dir)})
        self.assertNotIn("has started", refused.expect_failure("libstranger.so", "no family"))

    def test_a_function_that_is_newer_than_the_library_is_refused_by_name(self):
        job = self.job(ranks=1)
        # It stands for a later release of the same MPI.
        mark = "ompi_mpi_comm_world[1024]" if self.build.mpi == "openmpi" else "MPIR_Dup_fn"
        later = f"char {mark}; int PMPI_Init(void) {{ return 0; }} int PMPIX_Later(void) {{ return 0; }}" \
                "int MPIX_Later(void) { return 0; }"
        self.compile(job, "liblater.so", later, "-shared", "-fPIC", compiler="cc")
        program = self.compile(
            job, "user",
            "int MPI_Wtick(void), MPIX_Later(void); int main(void) { MPI_Wtick(); return MPIX_Later(); }",
            "./liblater.so", *self.linked(), "-Wl,--allow-shlib-undefined", compiler="cc")
        job.spawn(program, env={"LD_PRELOAD": str(self.build.library)}).expect_failure("called MPIX_Later")

    def bare_line(self, job, *line):
        """Neither the library nor a setting is on it."""
        variables = {"TEST_BOARD": job.rank_variables()["TEST_BOARD"],
                     "LD_PRELOAD": str(self.build.program("yield.so")), "OMPI_MCA_mpi_yield_when_idle": "1"}
        return [*self.build.launch_line(job.ranks, variables), *job.launcher_options, *(line or job.line)]

    def stop_and_finish(self, job, line, between=lambda: None):
        supervised = [self.build.command, "run", "--dir", job.dir, "--"]
        job.launch_with(*supervised, *line(), env={"CKPT_LOG": "debug"})
        job.wait_at(1)
        job.stop()
        between()
        job.launch_with(*supervised, *line())
        job.wait_until_running()
        for process in job.launch.processes():
            if process.rank is None and re.match(rb"mpirun|orte|hydra", process.read("comm")):
                self.assertNotIn(b"libckptpmpi", process.read("maps"))
        job.finish()

    def test_run_supplies_the_library_through_a_script(self):
        job = self.job()
        self.stop_and_finish(job, lambda: ["sh", "-c", f"cd . && {shlex.join(self.bare_line(job))}; exit $?"])

    def test_run_supplies_the_library_to_each_program_on_each_host(self):
        cluster = Cluster(self.build)
        self.addCleanup(cluster.close)
        job = self.job()
        cluster.place(job, 1)

        def line():
            rank = ["env", f"TEST_BOARD={job.rank_variables()['TEST_BOARD']}", *job.line]
            return [self.build.mpirun, *job.launcher_options, "--bind-to", "none", "-n", "1", *rank, ":",
                    "-n", "1", *rank]

        # Plain MPICH often hangs in MPI_Finalize over TCP.
        self.stop_and_finish(job, line, between=lambda: cluster.place(job, 2))

    def test_run_says_that_no_rank_has_joined(self):
        job = self.job()
        supervised = [self.build.command, "run", "--mpi-only", "--dir", job.dir, "--"]
        self.assertIn("no rank had joined", job.spawn(*supervised, "true").expect_exit(0))
        if self.build.mpi == "mpich":
            job.spawn(*supervised, "sleep", "600").wait_for("no rank has joined after 5 s")


if __name__ == "__main__":
    harness.main()
