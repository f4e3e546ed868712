"""What child processes cost."""

from typing import Iterator

from harness import Build, Job

from .checkpoints import PATIENCE
from .rows import Row, figures

WAYS = {"fork": "`fork` and `_exit`", "spawn": "`posix_spawn` of `true`", "shell": "`system` of `date`"}
IDLE_CHILDREN = 16


def _times(build: Build, library: bool) -> list[float]:
    with Job("bench_children", "start", ranks=1, build=build, preload=library, dedicated=True) as job:
        job.start().expect_exit(0, PATIENCE)
        return [figures(job, name)[0] for name in WAYS]


def _pause(build: Build, children: int, repeats: int) -> float:
    with Job("bench_children", "idle", children, ranks=1, build=build) as job:
        job.run()
        return min(float(job.report_of("checkpoint")["pause_seconds"]) for _ in range(repeats + 1))


def children(build: Build, repeats: int) -> Iterator[Row]:
    runs = [(_times(build, True), _times(build, False)) for _ in range(repeats)]
    for index, way in enumerate(WAYS.values()):
        ours, plain = (min(run[side][index] for run in runs) for side in (0, 1))
        yield Row(f"a short child, by {way}", "no library", ours, plain, 1.5)
    yield Row(f"pause of a rank of 512 MiB with {IDLE_CHILDREN} idle children", "with none",
              _pause(build, IDLE_CHILDREN, repeats), _pause(build, 0, repeats), 2)
