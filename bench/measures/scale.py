"""Whether the cost of a checkpoint grows faster than the number of things that are open at it."""

import time
from typing import Iterator

from harness import Build, Job

from .checkpoints import PATIENCE
from .rows import Row, figures

MPICH_COMMUNICATORS = 2000  # it cannot make more than 2048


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


def scale(build: Build, _repeats: int) -> Iterator[Row]:
    for kind, count, name in [
        ("requests", 100_000, "100,000 open requests"),
        ("communicators", MPICH_COMMUNICATORS if build.mpi == "mpich" else 10_000,
         f"10,000 communicators (MPICH: {MPICH_COMMUNICATORS:,})"),
        ("messages", 1_000_000, "1,000,000 messages in flight"),
    ]:
        costs = zip(_costs(build, kind, count), _costs(build, kind, count // 10))
        for what, (large, small) in zip(("pause", "restart", "finishing them afterwards"), costs):
            yield Row(f"{name}: {what}", "a tenth as many", large, small)
