"""Real programs from Debian. Each runs for about 10 s on two ranks and gives the same result every time."""

import hashlib
import json
import random
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from .build import SOURCE, Build
from .job import Job
from .waiting import require

INPUTS = SOURCE / "tests" / "workloads"
LONGEST_RUN = 400  # seconds, on a machine that is busy with other tests


def _lines(path: Path, without: str = r"(?!)") -> list[str]:
    return [line for line in path.read_text().splitlines() if not re.search(without, line)]


def _digests(work: Path, *patterns: str) -> list[str]:
    paths = [path for pattern in patterns for path in sorted(work.glob(pattern)) or [work / pattern]]
    return [f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in paths]


def _lammps_result(work: Path) -> list[str]:
    times = r"CPU|^Loop time|^Performance|^Total wall|^(Pair|Bond|Kspace|Neigh|Comm|Output|Modify|Other) +\|"
    return (_lines(work / "log.lammps", times) + _lines(work / "energy.txt")
            + _digests(work, "traj.dump", "state.a", "state.b", "final.data"))


def _scalapack_result(work: Path) -> list[str]:
    rows = [line.split() for line in _lines(work / "inv.out")]
    return [" ".join(row[:5] + row[8:] if row[:1] in (["WALL"], ["CPU"]) else row) for row in rows]


def _espresso_result(work: Path) -> list[str]:
    saved = work / "scratch" / "si.save"
    steps = (saved / "data-file-schema.xml").read_text()
    steps = re.sub(r"(?s:<timing_info>.*</timing_info>)|<(created|closed) .*", "", steps)
    return steps.splitlines() + _digests(saved, "*.dat")


def _mpi4py_result(work: Path) -> list[str]:
    return _lines(work / "rank0.log") + _lines(work / "rank1.log") + _digests(work, "field.bin")


def _size_of(name: str) -> Callable[[Job], int]:
    return lambda job: (job.work / name).stat().st_size if (job.work / name).exists() else 0


@dataclass(frozen=True)
class Workload:
    line: tuple[str, ...]
    input: str
    result: Callable[[Path], list[str]]  # from the working directory, less what depends on time
    progress: Callable[[Job], int]  # grows steadily during a run

    def job(self, build: Build, **options: Any) -> Job:
        program = shutil.which(self.line[0])
        require(program, f"{self.line[0]} is not installed. Run ci/setup.")
        job = Job(Path(str(program)), *self.line[1:], ranks=2, build=build, stock=True, **options)
        job.env["OMP_NUM_THREADS"] = "1"
        shutil.copy(INPUTS / self.input, job.work)
        return job

    def plain(self, build: Build) -> dict[str, Any]:
        """The result, output and progress of a run without the library. Kept in the build for later tests."""
        with self.job(build, preload=False) as job:
            identity = f"{job.line} {Path(job.line[0]).stat().st_mtime}".encode()
            key = hashlib.sha256(identity + (INPUTS / self.input).read_bytes()).hexdigest()[:16]
            kept = build.directory / "tests" / f"plain-{self.input}-{key}.json"
            if not kept.exists():
                output = job.start().expect_exit(0, LONGEST_RUN)
                run = {"result": self.result(job.work), "output": output, "progress": self.progress(job)}
                draft = kept.with_name(f"{kept.name}.{job.root.name}")
                draft.write_text(json.dumps(run))
                draft.replace(kept)
        return dict(json.loads(kept.read_text()))

    def run_until(self, job: Job, plain: dict[str, Any], least: float, most: float, floor: int = 0) -> int:
        """Waits for a random share of the work to be done. Progress below `floor` means a rerun."""
        goal = random.uniform(least, most) * plain["progress"]

        def reached() -> int:
            progress = self.progress(job)
            require(progress >= floor, f"progress fell from {floor} to {progress}: the job began again")
            return progress if progress >= goal else 0

        return int(job.wait_until(reached, f"progress to reach {goal:.0f}", LONGEST_RUN))


LAMMPS = Workload(("lmp", "-in", "in.salt", "-log", "log.lammps"), "in.salt", _lammps_result,
                  _size_of("energy.txt"))
SCALAPACK = Workload(("/usr/lib/x86_64-linux-gnu/scalapack/mpich-tests/xdinv",), "INV.dat", _scalapack_result,
                     _size_of("inv.out"))
ESPRESSO = Workload(("pw.x", "-in", "si.in"), "si.in", _espresso_result,
                    lambda job: job.output.count("Entering Dynamics"))
MPI4PY = Workload(("/usr/bin/python3", "heat.py"), "heat.py", _mpi4py_result, _size_of("rank0.log"))
