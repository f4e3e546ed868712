"""What the undo journal adds to ordinary file I/O after a checkpoint."""

from typing import Iterator

from harness import Build, Job

from .checkpoints import PATIENCE
from .rows import Row, figures

NAMES = {
    "append": "200,000 flushed lines to an open log",
    "replace": "500 times writing a file and renaming it over the last",
    "create": "500 new files of 4 KiB",
    "overwrite": "overwriting 64 MiB in place, the first time after a checkpoint",
    "overwrite_again": "overwriting it again",
}
TARGETS = {"create": 1.5}


def _times(build: Build, library: bool) -> list[float]:
    with Job("bench_files", ranks=1, build=build, preload=library, dedicated=True) as job:
        job.run()
        if library:
            job.checkpoint()
        job.release(1)
        job.launch.expect_exit(0, PATIENCE)
        return [figures(job, name)[0] for name in NAMES]


def files(build: Build, repeats: int) -> Iterator[Row]:
    runs = [(_times(build, True), _times(build, False)) for _ in range(repeats)]
    for index, (key, name) in enumerate(NAMES.items()):
        ours, plain = (min(run[side][index] for run in runs) for side in (0, 1))
        yield Row(name, "no library", ours, plain, TARGETS.get(key))
