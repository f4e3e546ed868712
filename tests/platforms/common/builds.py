"""The installation under test, dressed as a build tree for the harness."""

import json
import os
from pathlib import Path
from typing import Callable, Iterable, Sequence

import harness
from harness import Build, Job
from harness.build import SOURCE
from harness.options import read_options
from run_program import is_linked, run_once

from .provide import HOME, PREFIX, do

TESTS = SOURCE / "tests"
SUPPORT = [TESTS / "support" / f"{name}.c" for name in ("checks", "collectives", "points", "world")]


def source_of(program: str) -> Path:
    source, = (path for folder in ("mpi", "programs") for path in (TESTS / folder).glob(f"{program}.c*"))
    return source


def is_stale(target: Path, *sources: Path) -> bool:
    return not target.exists() or any(path.stat().st_mtime > target.stat().st_mtime for path in sources)


def installed_build(name: str, mpi: str, mpirun: object, mpicc: object, programs: Iterable[str] = ("worker",),
                    enter: Sequence[str] = (), flags: Sequence[object] = ()) -> Build:
    """A Build of PREFIX for one MPI, with these C and C++ programs of tests/mpi/ and tests/programs/.

    mpi:   the family whose options `mpirun` takes, "mpich" or "openmpi".
    mpicc: its wrapper, or a plain compiler if `flags` lead to MPI.
    enter: goes before each call of the compiler: System.enter(), or ["env", "MPICH_CC=gcc"].
    """
    directory = HOME / "builds" / name
    programs_dir = directory / "tests" / "bin"
    programs_dir.mkdir(parents=True, exist_ok=True)
    for part in ("bin", "lib", "libexec"):
        (directory / part).unlink(missing_ok=True)
        (directory / part).symlink_to(PREFIX / part)
    (directory / "tests" / "build.json").write_text(
        json.dumps({"mpi": mpi, "mpirun": str(mpirun), "mpicc": str(mpicc)}))

    def make(target, source, *more, needs=(), compiler=(*enter, mpicc), last=flags):
        if is_stale(target, source, *needs, *(TESTS / "support").glob("*.h")):
            do(*compiler, "-O1", "-g1", "-w", "-pthread", "-D_GNU_SOURCE", f"-I{TESTS / 'support'}",
               "-o", target, source, *needs, *more, *last)
        return target

    make(programs_dir / "keeper", TESTS / "support" / "keeper.c", compiler=["cc"], last=[])  # runs outside
    make(programs_dir / "yield.so", TESTS / "support" / "yield.c", "-shared", "-fPIC",
         "-Wl,--as-needed", "-ldl")
    support = [make(directory / "tests" / f"{path.stem}.o", path, "-c", "-fPIC") for path in SUPPORT]
    for program in programs:
        source = source_of(program)
        more = [*read_options(source).get("flags", "").split(), "-lm", "-ldl", "-lrt"]
        if source.suffix == ".cpp":
            more += ["-std=c++2a", "-DMPICH_SKIP_MPICXX", "-DOMPI_SKIP_MPICXX", "-lstdc++"]
        if is_linked(source):
            more += [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", "-lckptpmpi", "-Wl,-rpath,$ORIGIN/../../lib"]
        make(programs_dir / program, source, *more, needs=support)
    return Build.at(directory)


def run_program(build: Build, program: str, mode: str = "restart", new_job: Callable[..., Job] = Job) -> None:
    """Runs a program of tests/mpi/ as tests/run_program.py does, on its first number of ranks."""
    source = source_of(program)
    run_once(build, source, mode, int(read_options(source).get("ranks", "3").split()[0]), new_job=new_job)


def main() -> None:
    """harness.main(), in which a test's own `build` is PREFIX with this machine's MPICH."""
    os.environ["TEST_BUILD"] = str(installed_build("host", "mpich", "mpirun.mpich", "mpicc.mpich").directory)
    harness.main()
