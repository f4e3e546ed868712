"""What a checkpoint and a restart cost, for two ranks that hold incompressible memory."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import Iterator, Sequence

from harness import Build, Job, wait_until

from .rows import MIB, Row, figures

USUAL_MIB = 512
PATIENCE = 900  # seconds


def _job(build: Build, mib: int, *steps: str, preload: bool = True) -> Job:
    return Job("bench_memory", mib, *steps, build=build, dedicated=True, preload=preload)


def _seconds_together(lines: Sequence[Sequence[str]]) -> float:
    start = time.monotonic()
    for process in [subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                    for line in lines]:
        if process.wait(PATIENCE) != 0:
            raise SystemExit(f"{process.args!r} failed")
    return time.monotonic() - start


def _checkpoint_seconds(job: Job) -> float:
    os.sync()  # the removal of an earlier file is not this checkpoint's cost
    return _seconds_together([[str(job.build.command), "checkpoint", str(job.dir), "--json"]])


def _size(mib: int) -> str:
    return f"2 x {mib} MiB"


def _bare_fork(build: Build, mib: int) -> tuple[float, float]:
    """The time of a fork, and the time lost if a rewrite of all memory follows it."""
    with _job(build, mib, "fill", "fork", preload=False) as job:
        job.start().expect_exit(0, PATIENCE)
        return figures(job, "fork")[0], figures(job, "lost")[0]


def pause(build: Build, repeats: int, mib: int = USUAL_MIB) -> Iterator[Row]:
    gaps, stalls, forks = [], [], []
    for _ in range(repeats):
        forks.append(_bare_fork(build, mib)[0])
        with _job(build, mib, "fill", "idle", "spin") as job:
            job.start()
            job.wait_at(1, PATIENCE)
            os.sync()
            job.release(1)
            wait_until(lambda: "is durable" in job.output, "the checkpoint", PATIENCE, longest_pause=0.2)
            job.finish(2)
            gaps += figures(job, "gap")
            stalls += figures(job, "stall")
    yield Row(f"pause that the program sees, {_size(mib)}", "a bare `fork`", min(gaps), min(forks), 2.5)
    yield Row(f"its longest stall while {_size(mib)} are written", "a bare `fork`", min(stalls), min(forks))


def busy(build: Build, repeats: int) -> Iterator[Row]:
    def longest(way: str) -> float:
        with Job("bench_busy", way, build=build, dedicated=True) as job:
            job.run()
            job.checkpoint()  # the first also stores the libraries
            return max(_checkpoint_seconds(job) for _ in range(repeats))

    baseline = longest("mpi")
    for way, words in (("compute", "computes"), ("malloc", "sits in `malloc`"), ("sleep", "sleeps"),
                       ("join", "waits in `pthread_join`")):
        yield Row(f"request to durable, small job, while a rank {words}", "while it calls MPI", longest(way),
                  baseline)


def _dd_seconds(source: Path, ranks: int) -> float:
    copies = [source.with_suffix(f".{rank}") for rank in range(ranks)]
    os.sync()
    seconds = _seconds_together([["dd", f"if={source}", f"of={copy}", "bs=1M", "conv=fsync", "status=none"]
                                 for copy in copies])
    for copy in copies:
        copy.unlink()
    return seconds


def durable(build: Build, repeats: int, mib: int = USUAL_MIB) -> Iterator[Row]:
    ours, plain = [], []
    with _job(build, mib, *["fill", "idle"] * repeats) as job:
        job.env["CKPT_KEEP"] = str(repeats)
        source = job.root / "random"
        with source.open("wb") as file:
            file.writelines(os.urandom(MIB) for _ in range(mib))
        job.start()
        for point in range(1, repeats + 1):
            job.wait_at(point, PATIENCE)
            plain.append(_dd_seconds(source, job.ranks))
            ours.append(_checkpoint_seconds(job))
            job.release(point)
    yield Row(f"request to durable, {_size(mib)}", "`dd conv=fsync`", min(ours), min(plain), 1.3)


def _image_files(job: Job, cached: bool) -> list[str]:
    """The files of the checkpoint, largest first, after putting them in the page cache or taking them out."""
    files = sorted((p for p in job.dir.rglob("*") if p.is_file()), key=lambda p: -p.stat().st_size)
    for path in files:
        with path.open("rb") as file:
            while cached and file.read(MIB):
                pass
            if not cached:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return [str(path) for path in files]


def _seconds_to_stamp(job: Job, *line: str) -> float:
    start = time.time()
    job.start(*line).expect_exit(0, PATIENCE)
    return figures(job, "stamp")[-1] - start


def restart(build: Build, repeats: int, mib: int = USUAL_MIB) -> Iterator[Row]:
    with _job(build, mib, "fill", "idle", "stamp") as job, _job(build, 0, "stamp", preload=False) as plain:
        job.start()
        job.wait_at(1, PATIENCE)
        job.command("checkpoint", "--stop").expect_exit(0, PATIENCE)
        job.launch.wait()
        job.release(1)
        job.preload = False
        for cached in (False, True):
            ours, baseline = [], []
            for _ in range(repeats):
                files = _image_files(job, cached)
                reading = _seconds_together([["cat", *files[rank::job.ranks]] for rank in range(job.ranks)])
                baseline.append(reading + _seconds_to_stamp(plain))
                _image_files(job, cached)
                ours.append(_seconds_to_stamp(job, str(build.command), "restart", str(job.dir), "--id", "1"))
            place = "the page cache" if cached else "disk"
            yield Row(f"restart to first iteration, {_size(mib)}, from {place}",
                      "a plain launch + reading the image", min(ours), min(baseline), None if cached else 1.3)


def second_checkpoint(build: Build, _repeats: int) -> Iterator[Row]:
    with _job(build, USUAL_MIB, "fill", "idle", "stretch", "idle", "pages", "idle") as job:
        job.env["CKPT_KEEP"] = "3"
        job.start()
        for point in (1, 2, 3):
            job.wait_at(point)
            _checkpoint_seconds(job)
            job.release(point)
        first, *later = (checkpoint["stored_bytes"] for checkpoint in job.checkpoints())
    for stored, how in zip(later, ("in one stretch", "as every 20th page")):
        yield Row(f"bytes written after 5% of memory changed {how}", "the first checkpoint", stored, first,
                  0.10, "share")


def _anonymous_bytes() -> int:
    return int(re.findall(r"AnonPages: *(\d+)", Path("/proc/meminfo").read_text())[0]) * 1024


def copy_on_write(build: Build, repeats: int) -> Iterator[Row]:
    lost, bare, peaks = [], [], []
    for _ in range(repeats):
        bare.append(_bare_fork(build, USUAL_MIB)[1])
        others = _anonymous_bytes()
        with _job(build, USUAL_MIB, "fill", "rewrite") as job:
            job.run()
            samples = [_anonymous_bytes() - others]
            command = job.command("checkpoint")
            while command.status is None:
                samples.append(_anonymous_bytes() - others)
                time.sleep(0.02)
            command.expect_exit(0)
            job.finish()
            lost += figures(job, "lost")
            peaks.append((max(samples), samples[0]))
    yield Row(f"time lost per checkpoint by a job that rewrites all of {_size(USUAL_MIB)}",
              "a bare `fork` + its page faults", min(lost), min(bare))
    peak, usual = max(peaks)
    yield Row("peak memory of that job", "between checkpoints", peak, usual, kind="size")


def tenfold_memory(build: Build, _repeats: int) -> Iterator[Row]:
    for measure in (pause, durable, restart):
        yield from measure(build, 1, 10 * USUAL_MIB)
