"""<ckptpmpi/data.h>: how long a commit blocks, and what restoring on another number of ranks costs."""

from typing import Iterator

from harness import Build, Job

from .checkpoints import PATIENCE
from .rows import Row, figures

RANKS = 2
OTHER_RANKS = 3


def _save_and_restore(build: Build, layout: str, mib: int, savers: int, repeats: int) -> dict[str, float]:
    """Both restores that are compared run on RANKS ranks, so they have the same cores and the same shares."""
    with Job("bench_data", "commit", layout, RANKS * mib, build=build, dedicated=savers == RANKS) as job:
        job.start(ranks=savers).expect_exit(0, PATIENCE)
        job.dedicated = True
        for _ in range(repeats):
            job.start(job.line[0], "restore", layout, RANKS * mib, ranks=RANKS).expect_exit(0, PATIENCE)
        return {name: min(figures(job, name)) for name in ("memcpy", "commit", "restore")}


def data_sets(build: Build, repeats: int) -> Iterator[Row]:
    for mib in (512, 51):
        for layout in ("block", "cyclic"):
            same = _save_and_restore(build, layout, mib, RANKS, repeats)
            other = _save_and_restore(build, layout, mib, OTHER_RANKS, repeats)
            if layout == "block":
                yield Row(f"ckpt_data_commit, {RANKS} x {mib} MiB", "memcpy",
                          same["commit"], same["memcpy"], 1.5)
            yield Row(f"{layout} restore of {OTHER_RANKS} ranks' data on {RANKS} x {mib} MiB",
                      f"of {RANKS} ranks' data", other["restore"], same["restore"], 1.5)
