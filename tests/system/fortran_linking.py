"""A Fortran program that is only relinked keeps the library, even under --as-needed."""

import subprocess
import tempfile
from pathlib import Path

import harness

SOURCE = Path(__file__).resolve().parent.parent / "mpi" / "fortran_storm.F90"


class FortranLinking(harness.TestCase):
    def link_and_restart(self, *flags):
        mpicc, support = Path(self.build.mpicc), self.build.directory / "tests"
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder) / "storm"
            libraries = self.build.library.parent
            subprocess.run([mpicc.with_name(mpicc.name.replace("mpicc", "mpif90")), *flags, "-Wl,--as-needed",
                            f"-I{support}", SOURCE, support / "mpitest_module.o", support / "libmpitest.a",
                            f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lckptpmpi", "-o", program],
                           check=True, timeout=120)
            job = self.job(program, preload=False)
            job.run()
            job.stop()
            job.resume()
            job.finish()

    def test_use_mpi(self):
        self.link_and_restart("-fallow-argument-mismatch", "-w")

    def test_use_mpi_f08(self):
        self.link_and_restart("-DWITH_F08")


if __name__ == "__main__":
    harness.main()
