"""How many requests a checkpoint and a restart make of the file server, and how many files they leave."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Iterator

from harness import Build, Job
from harness.flaky_disk import FlakyDisk
from harness.waiting import require

from .checkpoints import PATIENCE
from .rows import Row

# When every rank did all for itself: the lower of two counts, by this method (11,719 and 33,765) and by
# another (15,461 and 20,685).
EARLIER_CHECKPOINT = 11_719
EARLIER_RESTART = 20_685

Requests = list[tuple[str, str]]
# Whose a path in CKPT_DIR is. The first that matches counts.
OWNERS = {
    "CRIU's sockets": r"/launches/.*/ckptpmpi-|\.partial/ckptpmpi-",
    "the store": r"/ckptpmpi-\d+|/ckptpmpi-job/(files|sums|hosts)",
    "the meeting": r"/ckptpmpi-job/launches",
    "the journal and System V objects": r"/ckptpmpi-job/(journal|start|leftovers|rollback-lock|system-v)",
    "steps and transcripts": r"/ckptpmpi-job/(steps|step-files|progress|lent)",
    "the job's lock and record, and the directory itself": r"",
}


@dataclass(frozen=True)
class Counts:
    checkpoint: Requests
    restart: Requests
    files: list[str]


def owner_of(path: str) -> str:
    return next(owner for owner, pattern in OWNERS.items() if re.search(pattern, path))


def count(build: Build, ranks: int) -> Counts:
    with Job("bench_memory", 0, "idle", "idle", build=build, ranks=ranks) as job:
        disk = FlakyDisk(job, build, "logged")
        job.dir = disk.path / "ckpt"
        job.start()
        job.wait_at(1, PATIENCE)
        job.command("checkpoint").expect_exit(0, PATIENCE)
        before = len(disk.requests())
        job.command("checkpoint").expect_exit(0, PATIENCE)
        checkpoint = disk.requests()[before:]
        job.kill()
        job.release(1)
        before = len(disk.requests())
        job.start()
        job.wait_at(2, PATIENCE)
        counts = Counts(checkpoint, disk.requests()[before:], [str(path) for path in job.dir.rglob("*")])
        job.release(2)
        job.launch.expect_exit(0, PATIENCE)
        job.expect_one_life()
        return counts


def _by_owner(name: str, paths: list[str]) -> Iterator[Row]:
    for owner, number in Counter(map(owner_of, paths)).most_common():
        yield Row(f"{name}: those of {owner}", "all of them", number, len(paths), kind="count")


def _made_to_meet(counts: Counts) -> int:
    return sum(operation in ("create", "mkdir") and owner_of(path) == "the meeting"
               for operation, path in counts.restart)


def operations(build: Build, _repeats: int) -> Iterator[Row]:
    require(FlakyDisk.is_available(), "counting requests needs root and FUSE")
    counts = count(build, 64)
    for what, requests, earlier in (("a later checkpoint", counts.checkpoint, EARLIER_CHECKPOINT),
                                    ("a restart", counts.restart, EARLIER_RESTART)):
        name = f"requests to `CKPT_DIR` for {what} of 64 ranks"
        yield Row(name, "every rank for itself", len(requests), earlier, 0.1, "count")
        yield from _by_owner(name, [path for _, path in requests])


def file_counts(build: Build, _repeats: int) -> Iterator[Row]:
    require(FlakyDisk.is_available(), "counting requests needs root and FUSE")
    few = count(build, 16)
    for ranks in (64, 256):
        many = count(build, ranks)
        yield Row(f"files made for the meeting of {ranks} ranks", "16 ranks", _made_to_meet(many),
                  _made_to_meet(few), 1.0, "count")
        name = f"files in `CKPT_DIR` for {ranks} ranks"
        yield Row(name, "16 ranks", len(many.files), len(few.files), 1.0, "count")
    yield from _by_owner(name, many.files)
