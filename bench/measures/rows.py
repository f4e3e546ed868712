"""One measured figure, and the table of them."""

import re
from dataclasses import dataclass
from typing import Optional

from harness import Job

MPI_NAMES = {"mpich": "MPICH", "openmpi": "Open MPI"}
MIB = 1 << 20


@dataclass(frozen=True)
class Row:
    name: str
    baseline_name: str
    value: float
    baseline: float
    target: Optional[float] = None  # of value / baseline, or for "growth" of value - baseline
    # Or "time share"; "count"; "share" and "size", of bytes as a ratio; "growth", of bytes as a difference.
    kind: str = "time"

    @property
    def figure(self) -> float:
        return self.value - self.baseline if self.kind == "growth" else self.value / self.baseline

    def show(self, figure: float) -> str:
        if self.kind == "growth":
            return f"{figure / MIB:+.1f} MiB"
        return f"{figure:.1%}" if "share" in self.kind else f"{figure:.2f}x"

    def cell(self) -> str:
        missed = " **missed**" if self.target is not None and self.figure > self.target else ""
        if self.kind == "count":
            return f"{self.show(self.figure)} ({self.value:,.0f} / {self.baseline:,.0f}){missed}"
        units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")] if "time" in self.kind else [(float(MIB), "MiB")]
        scale, unit = next((each for each in units if self.baseline >= each[0]), units[-1])
        value, baseline = (f"{x / scale:.{0 if x / scale >= 100 else 3}{'f' if x / scale >= 100 else 'g'}}"
                           for x in (self.value, self.baseline))
        return f"{self.show(self.figure)} ({value} / {baseline} {unit}){missed}"


Results = dict[str, dict[str, Row]]  # by the row's name, then by MPI


def table(results: Results) -> str:
    mpis = [mpi for mpi in MPI_NAMES if any(mpi in rows for rows in results.values())]
    lines = [["measure", "baseline", "target", *(MPI_NAMES[mpi] for mpi in mpis)], ["---"] * (3 + len(mpis))]
    for name, rows in results.items():
        row = next(iter(rows.values()))
        target = "" if row.target is None else row.show(row.target)
        lines.append([name, row.baseline_name, target, *(rows[m].cell() if m in rows else "" for m in mpis)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def figures(job: Job, name: str) -> list[float]:
    """What the job's program has reported under a name: see bench/figure.h."""
    return [float(text) for text in re.findall(rf"@figure {name} (\S+)\n", job.output)]
