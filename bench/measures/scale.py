"""Whether the cost of a checkpoint grows faster than the number of things that are open at it."""

import time
from typing import Iterator

from harness import Build, Job

from .checkpoints import PATIENCE
from .rows import Row, figures

MPICH_COMMUNICATORS = 2000  # it cannot make more than 2048
LINEAR = 11.0  # ten times as many may cost this much


def _costs(build: Build, kind: str, count: int) -> list[float]:
    with Job("bench_scale", kind, count, build=build, dedicated=True) as job:
        job.start()
        job.wait_at(1, PATIENCE)
        job.command("checkpoint").expect_exit(0, PATIENCE)
        paused = float(job.checkpoints()[-1]["pause_seconds"])
        job.kill()
        job.release(1)
        start = time.time()
        job.start().expect_exit(0, PATIENCE)
        job.expect_one_life()
        return [paused, figures(job, "stamp")[0] - start, figures(job, "finish")[0]]


def scale(build: Build, repeats: int) -> Iterator[Row]:
    for kind, count, name in [
        ("requests", 100_000, "100,000 open requests"),
        ("communicators", MPICH_COMMUNICATORS if build.mpi == "mpich" else 10_000,
         f"10,000 communicators (MPICH: {MPICH_COMMUNICATORS:,})"),
        ("messages", 1_000_000, "1,000,000 messages in flight"),
    ]:
        runs = [(_costs(build, kind, count), _costs(build, kind, count // 10)) for _ in range(repeats)]
        for index, what in enumerate(("pause", "restart", "finishing them afterwards")):
            large, small = (min(run[side][index] for run in runs) for side in (0, 1))
            target = LINEAR if kind == "messages" and what != "pause" else None
            yield Row(f"{name}: {what}", "a tenth as many", large, small, target)
