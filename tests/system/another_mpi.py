"""A job goes on under the other MPI, and comes back. Needs the builds with the tests of both."""
# test-alone: yes

import re
import shutil
from dataclasses import replace
from pathlib import Path

import harness
from harness.workloads import LAMMPS, LONGEST_RUN, SCALAPACK


class AnotherMpi(harness.TestCase):
    def test_a_live_object_that_the_new_mpi_cannot_make_refuses_the_restart(self):
        if self.build.mpi != "mpich":
            self.skipTest("MPICH has all that Open MPI has")
        job = self.job("large_datatype")
        job.run()
        job.stop()
        job.build = self.build.other()
        job.restart().expect_failure("MPI_Type_contiguous_c", "untouched")
        job.build = self.build
        job.resume()
        job.finish()

    def test_a_missing_guest_library_is_named_and_costs_nothing(self):
        job = self.job()
        job.run()
        job.stop()
        job.build = self.build.other().copy_to(job.root / "other")
        guest = job.build.directory / "lib" / "ckptpmpi" / f"guest-{job.build.mpi}.so"
        guest.unlink()
        job.restart().expect_failure(str(guest), "Install")
        job.build = self.build
        job.resume()
        job.finish()

    def test_the_same_command_under_the_other_launcher(self):
        job = self.job()
        job.run()
        job.stop()
        job.build = replace(self.build, mpi=self.build.other().mpi, mpirun=self.build.other().mpirun)
        self.assertIn("the job goes on under", job.resume().output)
        job.stop()
        job.build = self.build
        self.assertNotIn("the job goes on under", job.resume().output)
        job.finish()

    def test_a_library_that_is_named_must_be_one(self):
        job = self.job()
        job.run()
        job.stop()
        job.restart("--mpi", "/bin/sh").expect_failure("--mpi must name an MPI's library")
        job.build = self.build.other()
        linked = job.spawn("ldd", job.build.program("worker")).expect_exit(0)
        library = Path(re.search(r"libmpi(?:ch)?\.so\S* => (\S+)", linked)[1]).resolve()
        moved = Path(shutil.copy(library, job.root))
        job.restart("--mpi", moved).wait_for(f"the job goes on under {moved}")
        job.finish()

    def test_a_call_that_the_new_mpi_cannot_serve_is_an_error_by_name(self):
        job = self.job("lacking")
        job.run()
        job.stop()
        job.release(outcome="restarted")
        job.build = self.build.other()
        job.restart().expect_failure("MPI_Register_datarep")

    # With two ranks every order of a sum gives the same bits.
    def test_a_real_program(self):
        workload = LAMMPS if self.build.mpi == "openmpi" else SCALAPACK
        plain = workload.plain(self.build)
        with workload.job(self.build) as job:
            job.start()
            done = workload.run_until(job, plain, 0.1, 0.3)
            job.stop()
            job.build = self.build.other()
            job.restart()
            job.wait_until_running()
            workload.run_until(job, plain, 0.8, 0.8, floor=done)
            job.launch.expect_exit(0, LONGEST_RUN)
            self.assertEqual(workload.result(job.work), plain["result"])


if __name__ == "__main__":
    harness.main()
