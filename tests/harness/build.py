"""One build tree, and how its MPI launches a job."""

import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Mapping

SOURCE = Path(__file__).resolve().parents[2]

# Without these Open MPI spends 0.2 s looking for networks, and 2 s ending a job that exits with 75.
QUICK_OPEN_MPI = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_odls_base_sigkill_timeout": "0",
                  "OMPI_MCA_btl": "^openib,ofi,uct,usnic", "OMPI_MCA_mtl": "^ofi,psm,psm2"}
# hwloc's plugins bring libraries for graphics and XML, which every launch loads and every job stores.
QUICK = {"HWLOC_PLUGINS_PATH": "/dev/null"}


@dataclass(frozen=True)
class Build:
    directory: Path
    mpi: str  # "mpich" or "openmpi"
    mpirun: str
    mpicc: str

    @staticmethod
    def at(directory: Path) -> "Build":
        description = directory / "tests" / "build.json"
        if not description.exists():
            raise SystemExit(f"{directory} is not a build with tests. Make one with `cmake --preset mpich`.")
        return Build(directory.resolve(), **json.loads(description.read_text()))

    @staticmethod
    def current() -> "Build":
        return Build.at(Path(os.environ.get("TEST_BUILD", SOURCE / "build" / "mpich")))

    def other(self) -> "Build":
        """The build for the other MPI, which the presets put beside this one."""
        return Build.at(self.directory.parent / ("mpich" if self.mpi == "openmpi" else "openmpi"))

    @property
    def library(self) -> Path:
        return self.directory / "lib" / "libckptpmpi.so"

    @property
    def command(self) -> Path:
        return self.directory / "bin" / "ckptpmpi"

    def program(self, name: str) -> Path:
        """What was built from tests/mpi/NAME.*, tests/programs/NAME.* or tests/support/."""
        return self.directory / "tests" / "bin" / name

    def copy_to(self, directory: Path, *programs: str) -> "Build":
        """A copy for a user who may not be able to enter the build tree."""
        for part in ("bin", "lib", "libexec"):
            if (self.directory / part).exists():
                shutil.copytree(self.directory / part, directory / part, symlinks=True)
        copy = replace(self, directory=directory)
        copy.program("").mkdir(parents=True)
        for name in ("keeper", "yield.so", *programs):
            shutil.copy(self.program(name), copy.program(name))
        return copy

    def launcher_environment(self, stock: bool = False) -> dict[str, str]:
        """Lets root start more ranks than there are cores. `stock` keeps the MPI's slow defaults."""
        if self.mpi != "openmpi":
            return {} if stock else QUICK
        return {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
            **({} if stock else QUICK | QUICK_OPEN_MPI),
        }

    def launch_line(self, ranks: object, variables: Mapping[str, str], bind: str = "none") -> list[str]:
        """The launcher and its options. `variables` reach the ranks only."""
        line = [self.mpirun, "-n", str(ranks), "--bind-to", bind]
        for name, value in variables.items():
            line += ["-x", f"{name}={value}"] if self.mpi == "openmpi" else ["-genv", name, value]
        return line
