"""What the library costs between checkpoints.

The jobs that are compared are alive together and take turns on the same cores, by SIGSTOP and SIGCONT, so
whatever else slows the machine slows them alike.
"""

import re
import signal
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from typing import Iterator

from harness import Build, Job
from harness.workloads import LAMMPS

from .rows import MIB, Row, figures

TURN = 0.05
TURNS = 8
LAMMPS_STEPS = 1000

# The name in bench/latency.c, the name in the table, and the target.
OPERATIONS = [
    ("ping-pong", "8-byte ping-pong", 1.05),
    ("allreduce", "8-byte allreduce", 1.04),
    ("broadcast", "8-byte broadcast", 1.04),
    ("barrier", "barrier", 1.04),
    ("window", "64 nonblocking messages + Waitall, each", 1.20),
    ("large", "1 MiB ping-pong", 1.03),
]


def _signal_ranks(job: Job, number: int) -> None:
    for process in job.launch.processes():
        if process.rank is not None:
            process.signal(number)


@contextmanager
def _turn(job: Job) -> Iterator[None]:
    _signal_ranks(job, signal.SIGCONT)
    yield
    _signal_ranks(job, signal.SIGSTOP)


def _prepare(job: Job, variant: str) -> None:
    """Leaves the job stopped at the start of its timing loop."""
    job.preload = variant != "plain"
    job.env["CKPT_PROTOCOL"] = "two-phase" if variant == "two-phase" else None
    job.run()
    if variant in ("restarted", "crossed"):
        job.stop()
        job.build = job.build.other() if variant == "crossed" else job.build
        job.restart()
    job.release(1)
    job.wait_at(2)
    _signal_ranks(job, signal.SIGSTOP)


def _best_batches(build: Build, variants: list[str], launches: int) -> dict[tuple[str, str], float]:
    """By variant and operation. Where a launch puts its buffers matters, so there are several."""
    best: dict[tuple[str, str], float] = defaultdict(lambda: float("inf"))
    for _ in range(launches):
        with ExitStack() as stack:
            homes = {variant: build.other() if variant == "crossed" else build for variant in variants}
            jobs = {variant: stack.enter_context(Job("bench_latency", build=homes[variant], dedicated=True))
                    for variant in variants}
            for variant, job in jobs.items():
                _prepare(job, variant)
            for job in list(jobs.values()) * TURNS:
                with _turn(job):
                    time.sleep(TURN)
            for variant, job in jobs.items():
                job.release(2)
                _signal_ranks(job, signal.SIGCONT)
                job.finish(2)
                for operation, _, _ in OPERATIONS:
                    best[variant, operation] = min(best[variant, operation], *figures(job, operation))
    return best


def latency(build: Build, repeats: int) -> Iterator[Row]:
    best = _best_batches(build, ["plain", "hybrid"], 2 * repeats)
    for operation, name, target in OPERATIONS:
        yield Row(name, "plain MPI", best["hybrid", operation], best["plain", operation], target)


def restarted(build: Build, repeats: int) -> Iterator[Row]:
    best = _best_batches(build, ["plain", "restarted"], repeats)
    for operation, name, target in (OPERATIONS[0], OPERATIONS[-1]):
        yield Row(f"{name} after a restart", "plain MPI", best["restarted", operation],
                  best["plain", operation], target)


def crossed(build: Build, repeats: int) -> Iterator[Row]:
    best = _best_batches(build, ["plain", "crossed"], repeats)
    yield Row("8-byte ping-pong after a restart from the other MPI", "plain MPI",
              best["crossed", "ping-pong"], best["plain", "ping-pong"], 1.15)


def two_phase(build: Build, repeats: int) -> Iterator[Row]:
    best = _best_batches(build, ["plain", "two-phase"], repeats)
    for operation, name, _ in OPERATIONS[1:4]:
        yield Row(f"{name}, two-phase", "plain MPI", best["two-phase", operation], best["plain", operation])


def idle_memory(build: Build, repeats: int) -> Iterator[Row]:
    def resident(preload: bool) -> float:
        with Job("bench_latency", build=build, dedicated=True, preload=preload) as job:
            job.run()
            texts = [job.launch.rank(rank).read("smaps_rollup") for rank in range(job.ranks)]
            return max(int(re.findall(rb"^Rss: *(\d+)", text, re.MULTILINE)[0]) for text in texts) * 1024.0

    ours, plain = (min(resident(preload) for _ in range(repeats)) for preload in (True, False))
    yield Row("resident memory of an idle rank", "plain MPI", ours, plain, 4 * MIB, "growth")


def _lammps_seconds(build: Build) -> list[float]:
    """The time that each of the two jobs ran between the first and the last line of its energies."""
    def lines(job: Job) -> int:
        return (job.work / "energy.txt").read_text().count("\n") if LAMMPS.progress(job) else 0

    with LAMMPS.job(build, dedicated=True) as ours, LAMMPS.job(build, dedicated=True, preload=False) as plain:
        seconds = {ours: 0.0, plain: 0.0}
        for job in seconds:
            job.start()
            job.wait_until(lambda: lines(job) > 1, "LAMMPS to start")
            _signal_ranks(job, signal.SIGSTOP)
        last = max(map(lines, seconds)) + 1 + LAMMPS_STEPS // 10
        for job in seconds:
            with _turn(job):
                while lines(job) < last - LAMMPS_STEPS // 10:
                    time.sleep(0.002)
        while running := [job for job in seconds if lines(job) < last and job.launch.status is None]:
            for job in running:
                with _turn(job):
                    start = time.monotonic()
                    while time.monotonic() < start + 2 * TURN and (near := last - lines(job)) > 0:
                        time.sleep(0.002 if near <= 3 else 2 * TURN)
                    seconds[job] += time.monotonic() - start
        return list(seconds.values())


def lammps(build: Build, repeats: int) -> Iterator[Row]:
    if build.mpi == "openmpi":  # as Debian builds it
        ours, plain = map(sum, zip(*(_lammps_seconds(build) for _ in range((repeats + 1) // 2))))
        yield Row("LAMMPS, no checkpoint taken", "plain MPI", ours, plain, 1.01)
