"""The generator of the entry points, on a header that declares a function which the table does not know."""
# test-mpi: mpich

import sys

import harness
from harness.build import SOURCE


class ApiTable(harness.TestCase):
    def test_an_unclassified_function_fails_the_build(self):
        job = self.job()
        header = job.work / "mpi.i"
        line = [sys.executable, "-B", SOURCE / "pmpi" / "generator" / "entry_points.py", header, job.work]
        variables = {"PYTHONPATH": str(SOURCE / "backend"), "PYTHONSAFEPATH": None}
        family = self.build.directory / "families" / self.build.mpi
        header.write_text((family / "backend" / "mpi.i").read_text())
        job.spawn(*line, env=variables).expect_exit(0)
        header.write_text(header.read_text() + "int MPI_Teleport(MPI_Comm comm);\n")
        job.spawn(*line, env=variables).expect_failure("MPI_Teleport", "does not classify")


if __name__ == "__main__":
    harness.main()
