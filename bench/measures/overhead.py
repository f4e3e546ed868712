"""What the library costs between checkpoints.

The jobs that are compared are alive together and take turns on the same cores, by SIGSTOP and SIGCONT, so
whatever else slows the machine slows them alike.
"""

import bisect
import math
import re
import signal
import time
from collections import defaultdict
from contextlib import contextmanager
from statistics import median
from typing import Iterator

from harness import Build, Job
from harness.workloads import LAMMPS

from .rows import MIB, Row

TURN = 0.03
TURNS = 12
LAMMPS_STEPS = 1000

# The name in bench/latency.c, the name in the table, and the target.
OPERATIONS = [
    ("ping-pong", "8-byte ping-pong", 1.03),
    ("allreduce", "8-byte allreduce", 1.03),
    ("in-place", "8-byte allreduce in place", 1.03),
    ("broadcast", "8-byte broadcast", 1.03),
    ("barrier", "barrier", 1.03),
    ("window", "64 nonblocking messages + Waitall, each", 1.10),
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


def _best_of_each_turn(job: Job, operation: str, starts: list[float]) -> dict[int, float]:
    best: dict[int, float] = {}
    for start, each in re.findall(rf"@batch {operation} (\S+) (\S+)\n", job.output):
        turn = bisect.bisect(starts, float(start)) - 1
        if turn >= 0 and float(start) < starts[turn] + TURN:
            best[turn] = min(best.get(turn, math.inf), float(each))
    return best


def _compare(build: Build, variant: str, launches: int) -> dict[str, tuple[float, float]]:
    """For each operation, the variant's time and plain MPI's.

    A virtual machine's cores move closer and apart, so only neighbouring turns can be compared: the ratio is
    the median of theirs. Where a launch puts its buffers matters too, so there are several launches.
    """
    pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    home = build.other() if variant == "crossed" else build
    for _ in range(launches):
        with Job("bench_latency", build=home, dedicated=True) as ours, \
                Job("bench_latency", build=build, dedicated=True) as plain:
            _prepare(ours, variant)
            _prepare(plain, "plain")
            starts: dict[Job, list[float]] = {ours: [], plain: []}
            for job in [ours, plain] * TURNS:
                with _turn(job):
                    starts[job].append(time.time())
                    time.sleep(TURN)
            for job in starts:
                job.release(2)
                _signal_ranks(job, signal.SIGCONT)
                job.finish(2)
            for operation, _, _ in OPERATIONS:
                first, second = (_best_of_each_turn(job, operation, starts[job]) for job in starts)
                pairs[operation] += [(first[turn], second[turn]) for turn in first.keys() & second.keys()]
    baselines = {operation: median(b for _, b in found) for operation, found in pairs.items()}
    return {operation: (baseline * median(a / b for a, b in pairs[operation]), baseline)
            for operation, baseline in baselines.items()}


def latency(build: Build, repeats: int) -> Iterator[Row]:
    times = _compare(build, "hybrid", 3 * repeats)
    for operation, name, target in OPERATIONS:
        yield Row(name, "plain MPI", *times[operation], target)


def restarted(build: Build, repeats: int) -> Iterator[Row]:
    times = _compare(build, "restarted", 2 * repeats)
    for operation, name, target in (OPERATIONS[0], OPERATIONS[-1]):
        yield Row(f"{name} after a restart", "plain MPI", *times[operation], target)


def crossed(build: Build, repeats: int) -> Iterator[Row]:
    times = _compare(build, "crossed", 2 * repeats)
    yield Row("8-byte ping-pong after a restart from the other MPI", "plain MPI", *times["ping-pong"], 1.15)


def two_phase(build: Build, repeats: int) -> Iterator[Row]:
    times = _compare(build, "two-phase", repeats)
    for operation, name, _ in OPERATIONS[1:5]:
        yield Row(f"{name}, two-phase", "plain MPI", *times[operation])


def idle_memory(build: Build, repeats: int) -> Iterator[Row]:
    def resident(preload: bool) -> float:
        with Job("bench_latency", build=build, dedicated=True, preload=preload, stock=True) as job:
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
